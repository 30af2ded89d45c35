package workload

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	// pollPause is how long a poller waits after it has found nothing.
	pollPause = 10 * time.Millisecond
	// A quickJob lets a node read ahead, and lasts so that faults often find it doing that.
	quickJob = 500 * time.Microsecond
	// slowJob is long enough for a node to give back what it has read ahead.
	slowJob = 40 * time.Millisecond
)

// takeJobs takes one message at a time, and settles each at once. Mostly it does not wait for the queue to commit that.
func (c *consumer) takeJobs(s *session) error {
	next, err := c.jobSource(s)
	var acked []taken
	for err == nil {
		var d amqp.Delivery
		if d, err = next(); err != nil {
			break
		}
		job := []taken{c.receive(s, &d)}
		if !c.loyal && c.restless(s.transport) {
			return []error{nil, errCrash}[c.IntN(2)]
		}
		pause(c.working, quickJob)
		if c.oneIn(200) {
			pause(c.working, slowJob)
		}
		if c.oneIn(200) {
			c.note(job, func(d *history.Delivery) { d.Nacked = true })
			err = d.Nack(false, true)
			continue
		}
		c.note(job, func(d *history.Delivery) { d.AckSent = c.Now() })
		err, acked = d.Ack(false), append(acked, job...)
		if err == nil && c.oneIn(100) {
			err, acked = c.awaitCommit(s, acked), nil
		}
	}
	return err
}

func (c *consumer) awaitCommit(s *session, acked []taken) error {
	if _, err := s.QueueDeclarePassive(c.flow.queue, true, false, false, false, nil); err != nil {
		return err
	}
	c.note(acked, func(d *history.Delivery) { d.Committed = c.Now() })
	return nil
}

// jobSource returns a function that waits for the next message.
func (c *consumer) jobSource(s *session) (func() (amqp.Delivery, error), error) {
	if c.flow.habit == history.Polling {
		return func() (amqp.Delivery, error) {
			for {
				if d, ok, err := s.Get(c.flow.queue, false); ok || err != nil {
					return d, err
				}
				pause(c.consuming, pollPause)
			}
		}, nil
	}
	if err := s.Qos(1, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := s.Consume(c.flow.queue, "", false, false, false, false, nil)
	return func() (amqp.Delivery, error) {
		d, open := <-deliveries
		if !open {
			return d, errCancelled
		}
		return d, nil
	}, err
}
