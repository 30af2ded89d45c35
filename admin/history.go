package admin

import (
	"cmp"
	"strconv"
	"time"

	"github.com/warrenmq/warren/admin/internal/rate"
	"github.com/warrenmq/warren/admin/internal/survey"
)

// withHistory adds to a question the past that the query asks for.
func (c *call) withHistory(q survey.Question) (_ survey.Question, err error) {
	if q.Lengths, err = c.window("lengths"); err == nil {
		q.Rates, err = c.window("msg_rates")
	}
	return q, err
}

// window reads RabbitMQ's pair of parameters, which are in seconds.
func (c *call) window(name string) (rate.Window, error) {
	most := uint64(rate.MaxAge.Seconds())
	age, ageErr := c.number(name+"_age", 0, most)
	step, stepErr := c.number(name+"_incr", 0, most)
	if err := cmp.Or(ageErr, stepErr); err != nil || age == 0 {
		return rate.Window{}, err
	}
	return rate.Last(time.Duration(age)*time.Second, time.Duration(step)*time.Second, c.Node.Peers.Now()), nil
}

// number reads a parameter of the query.
func (c *call) number(name string, usual, most uint64) (uint64, error) {
	if !c.query.Has(name) {
		return usual, nil
	}
	n, err := strconv.ParseUint(c.query.Get(name), 10, 64)
	if err != nil || n > most {
		return 0, badRequest("%s must be a number from 0 to %d, not %.40q", name, most, c.query.Get(name))
	}
	return n, nil
}

type sample struct {
	Timestamp int64  `json:"timestamp"`
	Sample    uint64 `json:"sample"`
}

func newSamples(past []rate.Sample) (samples []sample) {
	for _, s := range past {
		samples = append(samples, sample{s.At, s.Count})
	}
	return samples
}

// milliseconds is 0 for the zero time, which omitempty then leaves out.
func milliseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
