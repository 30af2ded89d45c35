package session

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// Records are what an edge must change in one transaction with a client's messages, such as MQTT's packet IDs.
// They are the messages of a queue of Warren's own, to which no policy applies and which needs no right.
//
// One connection at a time has them open, and holds them all as unacked deliveries. They bypass its outbox, so
// a client that does not read cannot hold them up. Only the channel's owner may use them.
type Records struct {
	ch       *Channel
	queue    *router.Queue
	consumer *quorum.Consumer
	found    int

	inbox   work.Mailbox[quorum.Delivery] // bounded by the consumer's credit
	taken   []quorum.Delivery
	changed chan struct{}
	deleted atomic.Bool
}

// A Record is one of them.
type Record struct{ ticket quorum.Ticket }

// OpenRecords takes hold of the records of a name. Unless create is set, it fails with NotFound if there have never
// been any. It fails with AccessRefused while another connection has them. They must be closed before Leave.
func (ch *Channel) OpenRecords(name string, create bool) (*Records, error) {
	s, ctx := ch.conn.session, ch.conn.Context()
	r := &Records{ch: ch, changed: make(chan struct{}, 1)}
	var err error
	if create {
		r.queue, err = s.queues.EnsureRecordQueue(s.acting(ctx), s.vhost, name)
	} else {
		r.queue, err = s.find(ctx, router.RecordQueueName(name))
	}
	if err != nil {
		return nil, err
	}
	ch.used = true
	paused := quorum.Subscription{Exclusive: true, Unwritten: s.queues.NewUnwritten()} // so that they can be counted
	if r.consumer, err = s.queues.Consume(ctx, r.queue, paused, r); err != nil {
		return nil, err
	}
	status, err := s.queues.Inspect(ctx, r.queue)
	if err != nil {
		r.Close()
		return nil, err
	}
	r.found = int(status.Messages)
	r.consumer.SetPrefetch(router.Unlimited)
	return r, nil
}

// Found is how many there were at the opening. It leaves out those that an undecided transaction adds or removes.
func (r *Records) Found() int { return r.found }

// Next waits for the next record, in the order in which they were added. Those added since the opening follow the others.
func (r *Records) Next(timeout time.Duration) (Record, message.Message, error) {
	ctx, cancel := context.WithTimeout(r.ch.conn.Context(), timeout)
	defer cancel()
	for len(r.taken) == 0 {
		if r.taken = r.inbox.Take(); len(r.taken) > 0 {
			break
		}
		if r.deleted.Load() {
			return Record{}, message.Message{}, fault.Errorf(fault.NotFound, "%s is deleted", r.queue)
		}
		select {
		case <-r.changed:
		case <-ctx.Done():
			return Record{}, message.Message{}, fault.Errorf(fault.Overloaded, "%s has not delivered its next record: %v", r.queue, context.Cause(ctx))
		}
	}
	d := r.taken[0]
	r.taken[0], r.taken = quorum.Delivery{}, r.taken[1:]
	r.ch.conn.session.Sent([]quorum.Ticket{d.Ticket})
	return Record{d.Ticket}, d.Message, nil
}

// Add makes a message a record. It must be called inside Atomically.
func (r *Records) Add(m message.Message) error {
	c := r.ch.conn
	_, err := c.session.Publish(c.Context(), m, PublishOptions{Channel: r.ch, Queue: r.queue.Name})
	return err
}

// Remove removes a record. It must be called inside Atomically. If the commit fails, Next yields the record again.
func (r *Records) Remove(record Record) {
	r.ch.Transaction.open.queues.Settle(quorum.Ack, []quorum.Ticket{record.ticket})
}

// Close lets the next connection open the records.
func (r *Records) Close() { r.consumer.Close() }

// Deliver implements quorum.Receiver.
func (r *Records) Deliver(deliveries []quorum.Delivery) {
	r.inbox.Put(deliveries...)
	work.Wake(r.changed)
}

// Cancelled implements quorum.Receiver.
func (r *Records) Cancelled() {
	r.deleted.Store(true)
	work.Wake(r.changed)
}
