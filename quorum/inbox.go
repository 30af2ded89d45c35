package quorum

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/headers"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// errGone answers a command whose queue closed, or was removed, before it got there.
var errGone = errors.New("the queue is gone")

// post queues a frame from a leader; nil says that the queue has been removed. One goroutine at a time
// drains them, so callbacks come in order, and reading a body from disk holds up no other queue.
func (l *lane) post(f frame.Frame) {
	l.inboxMu.Lock()
	l.inbox = append(l.inbox, f)
	start := !l.draining
	l.draining = true
	l.inboxMu.Unlock()
	if start {
		l.s.spawn(l.drain)
	}
}

func (l *lane) drain() {
	for {
		l.inboxMu.Lock()
		inbox := l.inbox
		l.inbox, l.draining = nil, len(inbox) > 0
		l.inboxMu.Unlock()
		if len(inbox) == 0 {
			return
		}
		for _, f := range inbox {
			if !l.over.Load() {
				l.handle(f)
			}
		}
	}
}

func (l *lane) handle(f frame.Frame) {
	switch f := f.(type) {
	case nil:
		l.queueGone(false)
	case *frame.Deliveries:
		if f.Lane == l.name {
			l.deliver(f)
		}
	case *frame.Answer:
		if f.Lane != l.name {
			return
		}
		switch l.answered(f.Answer); f.State {
		case machine.Ended:
			l.end()
		case machine.Closing, machine.Closed:
			l.queueGone(f.State == machine.Closing)
		}
	}
	l.early = slices.DeleteFunc(l.early, func(c *call) bool {
		if c.reply.Delivered > l.received {
			return false
		}
		close(c.done)
		return true
	})
}

// answered tells the waiters of the commands that the queue has applied.
func (l *lane) answered(a machine.Answer) {
	if a.Applied <= l.applied.Load() {
		return
	}
	l.mu.Lock()
	l.applied.Store(a.Applied)
	l.batches = slices.DeleteFunc(l.batches, func(b sentBatch) bool {
		if b.last <= a.Applied && !b.published.IsZero() {
			l.s.metrics.confirms.Observe(time.Since(b.published).Seconds())
		}
		return b.last <= a.Applied
	})
	n := 0
	for n < len(l.waiters) && l.waiters[n].number <= a.Applied {
		n++
	}
	done := l.waiters[:n:n]
	if l.waiters = l.waiters[n:]; len(l.waiters) == 0 {
		l.waiters = nil
	}
	l.flush()
	l.mu.Unlock()

	replies := a.Replies
	l.release(done, func(w *waiter) (accepted bool) {
		for len(replies) > 0 && replies[0].Last < w.number {
			replies = replies[1:]
		}
		var r machine.Reply
		if len(replies) > 0 && replies[0].First <= w.number {
			r = replies[0]
		}
		if w.call != nil {
			w.call.reply = r
			l.early = append(l.early, w.call)
		}
		return r.Result == machine.OK
	})
}

// release confirms each waiter as decide says, in as few calls as it can, and frees their room.
func (l *lane) release(waiters []waiter, decide func(*waiter) (accepted bool)) {
	var tags []uint64
	var run waiter // stands for all whose tags are gathered, and sums their bytes
	var runAccepted bool
	finish := func() {
		if run.confirmer != nil {
			run.confirmer.Confirm(tags, runAccepted)
		}
		if run.bytes > 0 {
			l.unanswered.pay(run.bytes)
			run.session.unanswered.pay(run.bytes)
			run.session.progress.Notify()
		}
	}
	for i := range waiters {
		w := &waiters[i]
		if accepted := decide(w); w.session != run.session || w.confirmer != run.confirmer || accepted != runAccepted {
			finish()
			run, runAccepted, tags = waiter{session: w.session, confirmer: w.confirmer}, accepted, tags[:0]
		}
		if run.bytes += w.bytes; w.confirmer != nil {
			tags = append(slices.Grow(tags, len(waiters)-i), w.tag)
		}
	}
	finish()
	clear(waiters)
	l.progress.Notify()
}

// shut makes the lane take no more commands, and returns whoever still depends on it.
func (l *lane) shut(err error) (waiters []waiter, consumers map[uint64]*Consumer) {
	waiters, consumers = l.waiters, l.consumers
	l.over.Store(true)
	l.open, l.batches, l.waiters, l.consumers = nil, nil, nil, nil
	for _, c := range l.early {
		if c.reply.Delivered > l.received {
			c.err = err
		}
		close(c.done)
	}
	l.early = nil
	for _, w := range waiters {
		if w.call != nil {
			w.call.err = err
			close(w.call.done)
		}
	}
	return waiters, consumers
}

// queueGone answers everybody. A message to a queue that somebody deleted is confirmed, like one that
// came just too late to be routed there. One to a queue that died with its node is not.
func (l *lane) queueGone(forwards bool) {
	l.mu.Lock()
	l.forwards = forwards
	waiters, consumers := l.shut(errGone)
	var receivers []Receiver
	for _, c := range consumers {
		if !c.cancelled {
			receivers = append(receivers, c.receiver)
		}
	}
	l.mu.Unlock()
	accepted := !l.s.orphaned(l.queue)
	l.release(waiters, func(*waiter) bool { return accepted })
	for _, r := range receivers {
		r.Cancelled()
	}
}

// end gives up a lane that the queue has ended. Its messages are requeued and may be with other
// consumers by now, so every connection with work on it is closed and none of that work is resent.
func (l *lane) end() {
	err := fault.Errorf(fault.Unavailable, "this node was out of touch with %s for more than %s", l.queue, replica.Grace)
	l.s.mu.Lock()
	next := l.s.newLane(l.queue, l.name.Epoch+1)
	l.s.mu.Unlock()
	defer next.attach()

	l.mu.Lock()
	var sessions []*Session
	for _, w := range l.waiters {
		sessions = w.session.lose(sessions)
	}
	for _, c := range l.consumers {
		sessions = c.session.lose(sessions)
	}
	waiters, _ := l.shut(err)
	l.mu.Unlock()
	for _, session := range sessions {
		session.onLost(err)
	}
	// Some of them may be in the queue, so neither an ack nor a nack would be true.
	l.release(waiters, func(w *waiter) bool { w.confirmer = nil; return false })
}

// deliver hands a frame's new deliveries to their consumers.
func (l *lane) deliver(f *frame.Deliveries) {
	if f.From > l.received+1 || f.Through <= l.received {
		return // a repeat, or from before an Attach that will bring the gap too
	}
	items := f.Items
	for len(items) > 0 && items[0].Number <= l.received {
		items = items[1:]
	}
	deliveries, err := l.unpack(items)
	if err != nil {
		l.s.logger.Debug("asking the leader for bodies that this node cannot read", "queue", l.queue.ID, "error", err)
		l.mu.Lock()
		l.inline = true
		l.mu.Unlock()
		l.attach()
		return
	}
	var consumers []*Consumer
	l.mu.Lock()
	l.received = f.Through
	for i, item := range items {
		c := l.consumers[item.Consumer]
		if c == nil {
			continue // closed: its Abandon takes this delivery back too
		}
		c.outstanding++
		d := &deliveries[i]
		if d.Ticket = (Ticket{c, item.Number, item.Cost}); item.Message == 0 {
			c.refund(d.Ticket)
			l.addSettle(entry.Ack, []Ticket{d.Ticket})
			continue
		}
		if len(c.arrived) == 0 {
			consumers = append(consumers, c)
		}
		c.arrived = append(c.arrived, *d)
	}
	l.flush()
	l.mu.Unlock()
	for _, c := range consumers {
		c.receiver.Deliver(c.arrived)
		c.arrived = nil
	}
}

// unpack reads and decodes the deliveries' messages.
func (l *lane) unpack(items []frame.Delivery) (deliveries []Delivery, err error) {
	deliveries = make([]Delivery, len(items))
	var reader *replica.Reader
	for i, item := range items {
		if item.Message == 0 {
			continue
		}
		if len(item.Body) == 0 {
			if reader == nil {
				d := l.s.durableReplica(l.queue.ID)
				if d == nil {
					return nil, entry.ErrNoBody
				}
				reader = d.Reader()
			}
			if item.Body, err = reader.Read(item.Message); err != nil {
				return nil, err
			}
		}
		d := &deliveries[i]
		d.Message, err = message.Decode(item.Body)
		if d.Redelivered = item.Failures > 0; err == nil && d.Redelivered {
			err = headers.Stamp(&d.Message, "x-delivery-count", int64(item.Failures))
		}
		if err == nil && l.queue.Type == router.Stream {
			err = headers.Stamp(&d.Message, "x-stream-offset", int64(item.Offset))
		}
		if err != nil {
			return nil, err
		}
	}
	return deliveries, nil
}
