package admin

import (
	"cmp"
	"net/url"
	"time"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/router"
)

// clusterStats collects statistics from every node on behalf of a call.
type clusterStats struct {
	collector *nodestats.Collector
	now       func() time.Time // the cluster's clock
}

// collect asks every node.
func (s clusterStats) collect(c *call, q nodestats.Question) nodestats.Answers {
	answers := s.collector.Collect(c.ctx, q)
	reportMissingNodes(c, answers)
	return answers
}

// collectQueues is collect within the path's vhost. It also waits up to timeout for the leaders of some queues.
func (s clusterStats) collectQueues(
	c *call, q nodestats.Question, timeout time.Duration, queues ...*router.Queue,
) (nodestats.Answers, nodestats.LeaderReports) {
	q.Vhost = c.param("vhost")
	answers, leaders := s.collector.CollectQueues(c.ctx, q, queues, timeout)
	reportMissingNodes(c, answers)
	return answers, leaders
}

// reportMissingNodes tells the caller whose clients and counts the answer lacks.
func reportMissingNodes(c *call, answers nodestats.Answers) {
	for _, name := range answers.Missing() {
		c.w.Header().Add("Warren-Missing-Nodes", url.PathEscape(name))
	}
}

// withHistory makes q ask for the past samples that the request's parameters name.
func (s clusterStats) withHistory(c *call, q nodestats.Question) (nodestats.Question, error) {
	var lengthsErr, ratesErr error
	q.Lengths, lengthsErr = s.window(c, "lengths")
	q.Rates, ratesErr = s.window(c, "msg_rates")
	return q, cmp.Or(lengthsErr, ratesErr)
}

// window reads RabbitMQ's pair of parameters, which are in seconds.
func (s clusterStats) window(c *call, name string) (rate.Window, error) {
	limit := uint64(rate.MaxAge.Seconds())
	age, ageErr := c.number(name+"_age", 0, limit)
	step, stepErr := c.number(name+"_incr", 0, limit)
	if err := cmp.Or(ageErr, stepErr); err != nil || age == 0 {
		return rate.Window{}, err
	}
	return rate.Last(time.Duration(age)*time.Second, time.Duration(step)*time.Second, s.now()), nil
}
