package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/chaos/internal/history"
)

const (
	prefetch = 200
	// gathering is how long a consumer takes deliveries before it settles them.
	gathering = 20 * time.Millisecond
)

type consumer struct {
	client
	flow flow
	// A loyal consumer never leaves by choice, so a window that its queue has lost track of stays stuck.
	loyal  bool
	offset int64 // the next of a stream
	// worker publishes the outputs, if the flow has any.
	worker *transactor
}

func (w *Workload) startConsumer(f flow, i int) {
	c := &consumer{client: w.newClient(fmt.Sprintf("consumer %d of %s", i, f.queue)), flow: f, loyal: i%2 == 0}
	if f.outputs != nil {
		c.worker = &transactor{w.newAuthor("for " + c.name)}
	}
	if f.amqp10 {
		w.consumers.Go(func() { c.keepConnectedAMQP10(w.consuming, c.workAMQP10) })
		return
	}
	w.consumers.Go(func() { c.keepConnected(w.consuming, c.work) })
}

func (c *consumer) work(s *session) error {
	defer context.AfterFunc(c.consuming, func() { _ = s.socket.Close() })()
	closure := s.closure()
	err := c.consume(s)
	if errors.Is(err, errRefused) {
		return err
	}
	if errors.Is(err, errCancelled) {
		return cmp.Or[error](closure(), breach{err})
	}
	return cmp.Or(closure(), err)
}

var errCancelled = errors.New("the broker cancelled the consumer")

func (c *consumer) consume(s *session) error {
	if c.flow.habit != "" {
		return c.takeJobs(s)
	}
	// An ack has no answer of its own. It is known to be committed when its transaction is, or when a later
	// call to the same queue has returned.
	commit := func() error {
		_, err := s.QueueDeclarePassive(c.flow.queue, true, false, false, false, nil)
		return err
	}
	var arguments amqp.Table
	if c.flow.stream {
		arguments = amqp.Table{"x-stream-offset": c.offset}
	} else if c.worker != nil || c.IntN(2) == 0 {
		if err := s.Tx(); err != nil {
			return err
		}
		commit = s.TxCommit
	}
	if err := s.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := s.Consume(c.flow.queue, "", false, false, false, false, arguments)
	for err == nil {
		var batch []taken
		if batch, err = c.gather(s, deliveries); err != nil {
			break
		}
		if !c.loyal && c.restless(s.transport) || c.flow.keys > 0 && c.reckless() && c.oneIn(10) { // it leaves with the batch unsettled
			return []error{nil, errCrash}[c.IntN(2)]
		}
		err = c.settle(s, batch, commit)
	}
	return err
}

// reckless reports whether the consumer may do what costs it its connection.
func (c *consumer) reckless() bool { return !c.loyal && c.working.Err() == nil }

// taken is a delivery, by its tag and its place in the history.
type taken struct {
	tag   uint64
	place int
	id    history.ID
	key   string
}

func (c *consumer) gather(s *session, deliveries <-chan amqp.Delivery) (batch []taken, err error) {
	var enough <-chan time.Time
	for {
		select {
		case d, open := <-deliveries:
			if !open {
				return nil, errCancelled
			}
			batch = append(batch, c.receive(s, &d))
			if enough == nil {
				enough = time.After(gathering)
			}
		case <-enough:
			return batch, nil
		}
	}
}

func (c *consumer) receive(s *session, d *amqp.Delivery) taken {
	if offset, ok := d.Headers["x-stream-offset"].(int64); ok {
		c.offset = offset + 1
	}
	c.lowerBacklog(c.flow.queue, c.flow.traffic)
	record := recordOf(s, c.flow.queue, d)
	record.Habit = c.flow.habit
	t := taken{tag: d.DeliveryTag, id: record.ID, place: c.recordDelivery(record)}
	t.key, _ = d.Headers[keyHeader].(string)
	return t
}

// lowerBacklog counts a delivery. It may come before its confirm, or with none, or twice. The floor keeps that from adding up.
func (w *Workload) lowerBacklog(queue string, t traffic) {
	if backlog := w.backlogs[queue]; backlog.Load() > -t.backlog {
		backlog.Add(-1)
	}
}

// recordDelivery adds a delivery that has just come to the history, and returns its place.
func (w *Workload) recordDelivery(record history.Delivery) (place int) {
	w.record(func(h *history.History) {
		record.Received, place = w.Now(), len(h.Deliveries)
		h.Deliveries = append(h.Deliveries, record)
	})
	return place
}

func recordOf(s *session, queue string, d *amqp.Delivery) history.Delivery {
	count, _ := d.Headers["x-delivery-count"].(int64)
	return history.Delivery{
		ID: parseID(d.MessageId), Queue: queue, Session: s.number, Checksum: crc32.ChecksumIEEE(d.Body), Redelivered: d.Redelivered, Count: int(count),
	}
}

func parseID(text string) (id history.ID) {
	_, _ = fmt.Sscanf(text, "%d-%d", &id.Publisher, &id.Sequence) // any other text names no message that was sent
	return id
}

// settle acks a batch, but now and then puts its first message back.
func (c *consumer) settle(s *session, batch []taken, commit func() error) error {
	if !c.flow.stream && (len(batch) > 1 || c.flow.keys > 0) && c.IntN(8) == 0 {
		c.note(batch[:1], func(d *history.Delivery) { d.Nacked = true })
		if err := s.Nack(batch[0].tag, false, true); err != nil {
			return err
		}
		batch = batch[1:]
	}
	if len(batch) == 0 {
		return commit()
	}
	c.note(batch, func(d *history.Delivery) { d.AckSent = c.Now() })
	if err := s.Ack(batch[len(batch)-1].tag, true); err != nil || c.flow.stream {
		return err
	}
	if c.worker != nil {
		commit = func() error { return c.worker.handle(s, batch, c.flow, c.reckless()) }
	}
	if err := commit(); err != nil {
		return err
	}
	c.note(batch, func(d *history.Delivery) { d.Committed = c.Now() })
	return nil
}

func (c *consumer) note(batch []taken, change func(*history.Delivery)) {
	c.record(func(h *history.History) {
		for _, t := range batch {
			change(&h.Deliveries[t.place])
		}
	})
}
