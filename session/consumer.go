package session

import (
	"slices"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session/internal/fifo"
)

var inboxPool fifo.Pool[quorum.Delivery]

// A consumer receives from a queue, or direct replies at an address.
type consumer struct {
	ch        *Channel
	tag       string
	noAck     bool
	prefetch  int    // its own limit; 0: none
	address   string // empty for a queue's consumer
	exclusive bool
	arguments field.Table
	meter     *deliveryMeter              // its own, or for direct replies its channel's
	filter    func(*message.Message) bool // may be nil
	credit    *linkCredit                 // nil unless it is Credited

	// Guarded by Channel.mu.
	source  *quorum.Consumer // nil for direct replies
	unacked int
	granted int // the prefetch that the queue was last given
	// quietSince is a time since which it has held deliveries and settled none. So that an ack reads no
	// clock, it only sets this to never, and the next reading of statistics starts it again.
	quietSince instant

	// Guarded by Outbox.mu.
	inbox      fifo.Queue[quorum.Delivery] // arrived and not yet written
	started    bool                        // the client's answer is in the outbox, so deliveries may follow
	scheduled  bool                        // in ChannelOutbox.ready
	probed     bool                        // its credit has an answer from the queue
	cancelling bool                        // its client has asked for its end
	queueGone  bool
	stopped    bool // it takes nothing more
}

func (k *consumer) subscribe(sub *Subscription) error {
	ch, c := k.ch, k.ch.conn
	if limit := c.service.config.MaxConsumers; c.usage.consumers.Load() >= int64(limit) {
		return fault.Errorf(fault.NotAllowed, "reached maximum (%d) of consumers per connection", limit)
	}
	ch.used = true
	q, err := c.session.findFor(c.Context(), auth.Read, sub.Queue)
	if err != nil {
		return err
	}
	ch.mu.Lock()
	k.prefetch = ch.Consumers.prefetch
	k.granted = ch.Consumers.allowance(k)
	unwritten := ch.Consumers.unwrittenFor(k)
	ch.mu.Unlock()
	k.source, err = c.session.queues.Consume(c.Context(), q, quorum.Subscription{
		NoAck: sub.NoAck, Exclusive: sub.Exclusive, Prefetch: k.granted, Limited: sub.Credited, Arguments: sub.Arguments, Unwritten: unwritten,
	}, k)
	return err
}

// count follows each entry into Consumers.active, and each removal.
func (k *consumer) count(change int64) {
	if k.source == nil {
		return
	}
	k.ch.conn.usage.consumers.Add(change)
	if change > 0 {
		k.announce(event.ConsumerCreated)
	} else {
		k.announce(event.ConsumerDeleted)
	}
}

// Deliver implements quorum.Receiver.
func (k *consumer) Deliver(deliveries []quorum.Delivery) {
	k.ch.conn.Outbox.mu.Lock()
	defer k.ch.conn.Outbox.mu.Unlock()
	if !k.stopped {
		for i := range deliveries {
			k.inbox.Push(deliveries[i])
		}
		k.schedule()
	}
}

// cancel has the queue stop serving the consumer. An auto-delete queue may end of that before it answers,
// which the client must not be told of as if someone else had ended its consumer.
func (k *consumer) cancel() error {
	c := k.ch.conn
	c.Outbox.mu.Lock()
	k.cancelling = true
	c.Outbox.mu.Unlock()
	return k.source.Cancel(c.Context())
}

// Cancelled implements quorum.Receiver.
func (k *consumer) Cancelled() {
	k.ch.conn.Outbox.mu.Lock()
	defer k.ch.conn.Outbox.mu.Unlock()
	if k.cancelling {
		return
	}
	if out := &k.ch.Out; out.holdsCancels {
		out.heldCancels = append(out.heldCancels, k)
		return
	}
	k.queueGone = true
	k.schedule()
}

// start lets the writer take the consumer's deliveries.
func (k *consumer) start() {
	k.ch.conn.Outbox.mu.Lock()
	defer k.ch.conn.Outbox.mu.Unlock()
	k.started = true
	k.schedule()
}

// schedule asks the writer to visit the consumer, if there is cause. The caller holds Outbox.mu.
func (k *consumer) schedule() {
	if !k.started || k.stopped || k.inbox.Len() == 0 && !k.queueGone && !k.probed {
		return
	}
	out := &k.ch.Out
	if !k.scheduled {
		k.scheduled = true
		out.ready = append(out.ready, k)
	}
	out.schedule()
}

// stop empties the inbox for good, and returns the tickets that were in it.
func (k *consumer) stop() (unsent []quorum.Ticket) {
	c, out := k.ch.conn, &k.ch.Out
	c.Outbox.mu.Lock()
	defer c.Outbox.mu.Unlock()
	for _, d := range k.inbox.Items() {
		if k.address == "" {
			unsent = append(unsent, d.Ticket)
		} else {
			c.Outbox.directBytes -= weight(&d.Message)
			c.service.replies.CountDropped()
		}
	}
	k.inbox.Clear()
	if k.scheduled {
		out.ready = slices.DeleteFunc(out.ready, func(other *consumer) bool { return other == k })
	}
	k.stopped, k.scheduled = true, false
	return unsent
}

// close requeues all that the consumer holds.
func (k *consumer) close() {
	if k.source != nil {
		k.source.Close()
	} else {
		k.ch.conn.service.replies.Unregister(k.address)
	}
}
