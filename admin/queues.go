package admin

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/admin/internal/nodestats"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
)

// queueHandlers serve queues and their diagnoses.
type queueHandlers struct {
	stats    clusterStats
	sessions callerSessions
	router   *router.Router
	leaders  *quorum.Leaders
	reviver  *quorum.Reviver
	alarms   *alarm.Monitor
	now      func() time.Time
}

// How long a list, and a request for one queue, wait for a queue that is electing its leader.
const (
	listLeaderTimeout  = time.Second
	queueLeaderTimeout = 5 * time.Second
)

// wantsStats is false if the caller can do with what is in the metadata.
func wantsStats(c *call) bool { return !c.flag("disable_stats") || c.flag("enable_queue_totals") }

func (h queueHandlers) describe(c *call, queues []*queue) {
	if len(queues) == 0 {
		return
	}
	if !wantsStats(c) {
		h.locate(queues...)
		return
	}
	question := nodestats.Question{QueueDetails: c.wants("memory", "message_stats") || c.query.Has("sort")}
	if c.flag("diagnose") || c.wants(holderFields...) {
		question.Clients, question.Holders = &connstats.Query{Vhost: c.param("vhost"), Consumers: true}, !c.flag("diagnose")
	}
	answers, leaders := h.stats.collectQueues(c, question, listLeaderTimeout, each(queues, func(q *queue) *router.Queue { return q.record })...)
	for _, q := range queues {
		q.describe(answers, leaders)
	}
	h.stats.markStopped(answers, queues...)
	nameHolders(answers, leaders, queues...)
	if c.flag("diagnose") {
		h.diagnose(c, answers, leaders, queues...)
	}
}

// locate says where queues are, by what this node has heard and without asking another.
func (h queueHandlers) locate(queues ...*queue) {
	members := h.stats.collector.Presence()
	for _, q := range queues {
		leader := h.leaders.Of(q.record.ID)
		if len(q.record.Replicas) == 0 {
			leader = q.record.Home
		}
		if !members.Up(leader) || !nodestats.HasMajority(q.record, members.Up) {
			leader = 0
		}
		if _, stopped := h.stats.availability().StoppedSince(q.record.ID); stopped {
			leader = 0
		}
		q.locate(members, leader)
	}
	h.stats.markStopped(members, queues...)
}

// visibleQueues returns those of the path's vhost, or all that the caller can see.
func visibleQueues(c *call) (records []*router.Queue) {
	for _, vhost := range c.vhosts(contentsScope) {
		records = slices.AppendSeq(records, c.view.QueuesIn(vhost.Name))
	}
	return records
}

// listStuck has to diagnose every queue before it can cut a page.
func (h queueHandlers) listStuck(c *call) error {
	queues := each(visibleQueues(c), newQueue)
	h.describe(c, queues)
	return sendList(c, slices.DeleteFunc(queues, func(q *queue) bool { return !q.Diagnosis.Stuck }))
}

func (h queueHandlers) list(c *call) error {
	if c.flag("stuck") {
		if !c.flag("diagnose") || !wantsStats(c) {
			return badRequest("stuck=true needs diagnose=true, and cannot go with disable_stats")
		}
		return h.listStuck(c)
	}
	page, err := selectPage(c, each(visibleQueues(c), newQueue), func(queues []*queue) { h.describe(c, queues) })
	if err != nil {
		return err
	}
	// Only KEDA sends this parameter. It would count an unknown depth as 0, and scale its workers down.
	if c.query.Get("pagination") == "false" && c.query.Has("page") && wantsStats(c) {
		for _, q := range page.Items {
			if err := q.needDepth(); err != nil {
				return err
			}
		}
	}
	return sendPage(c, page)
}

func findQueue(c *call) (*router.Queue, error) {
	return c.view.Queue(c.vhost(), c.name(), router.Owner{})
}

func (h queueHandlers) get(c *call) error {
	record, err := findQueue(c)
	if err != nil {
		return err
	}
	q := newQueue(record)
	if !wantsStats(c) {
		h.locate(q)
		return send(c, q)
	}
	question, err := h.stats.withHistory(c, consumersOf(q.Vhost, q.Name))
	if err != nil {
		return err
	}
	question.QueueDetails = true
	answers, leaders := h.stats.collectQueues(c, question, queueLeaderTimeout, record)
	q.describe(answers, leaders)
	h.stats.markStopped(answers, q)
	nameHolders(answers, leaders, q)
	q.Incoming, q.Deliveries = notKept{}, notKept{}
	q.ConsumerDetails = describeConsumers(c, clientsOf(answers), leaders)
	if c.flag("diagnose") {
		h.diagnose(c, answers, leaders, q)
	}
	if h.router.View().Removed(record.ID) {
		return notFound("no %s", record)
	}
	if err := q.needDepth(); err != nil && !c.flag("allow_unknown") {
		return err
	}
	return send(c, q)
}

func (h queueHandlers) put(c *call) error {
	spec, err := read[struct {
		Durable    boolean     `json:"durable"`
		AutoDelete boolean     `json:"auto_delete"`
		Arguments  field.Table `json:"arguments"`
	}](c)
	if err != nil {
		return err
	}
	if c.name() == "" {
		return badRequest("a queue needs a name")
	}
	return h.sessions.with(c, func(s *session.Session) error {
		status, err := s.Declare(c.ctx, router.QueueDeclaration{
			Name: c.name(), Durable: bool(spec.Durable), AutoDelete: bool(spec.AutoDelete), Arguments: spec.Arguments,
		})
		return c.put(status.Created, err)
	})
}

func (h queueHandlers) delete(c *call) error {
	if _, err := findQueue(c); err != nil {
		return err
	}
	return c.done(h.sessions.with(c, func(s *session.Session) error {
		_, err := s.Delete(c.ctx, c.name(), c.flag("if-unused"), c.flag("if-empty"))
		return err
	}))
}

func (h queueHandlers) purge(c *call) error {
	return c.done(h.sessions.with(c, func(s *session.Session) error {
		_, err := s.Purge(c.ctx, c.name())
		return err
	}))
}
