package quorum

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
)

// errGone answers a command whose queue closed, or was removed, before it got there.
var errGone = errors.New("the queue is gone")

// errExcused answers a transaction's part for a temporary queue whose node is absent.
var errExcused = errors.New("the queue's node is absent")

// post queues a frame from a leader; nil says that the queue has been removed. One goroutine at a time
// drains them, so callbacks come in order, and reading a body from disk holds up no other queue.
func (l *lane) post(f frame.Frame) {
	if idle := l.inbox.Put(f); idle {
		l.client.tasks.Go(l.drain)
	}
}

func (l *lane) drain() {
	for frames := l.inbox.Take(); len(frames) > 0; frames = l.inbox.Take() {
		for _, f := range frames {
			if _, answers := f.(*frame.Answer); !l.over.Load() && (!answers || l.mayBelieveAnswers()) {
				l.handle(f)
			}
			if turn, ok := f.(resumption); ok {
				turn.of.resumeNext()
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
			l.receive(f)
		}
	case *frame.Answer:
		if f.Lane != l.name {
			return
		}
		l.window.Store(f.Window)
		l.answered(f.Answer)
		if f.GiveBack {
			l.giveBackNow()
		}
		switch f.State {
		case machine.Ended:
			l.end()
		case machine.Closing, machine.Closed:
			l.queueGone(f.State == machine.Closing)
		}
	}
	l.deliverDeferred()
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
	l.dropAnswered(a.Applied)
	n := 0
	for n < len(l.waiters) && l.waiters[n].number <= a.Applied {
		n++
	}
	done := l.waiters[:n:n]
	l.waiters = l.waiters[n:]
	if len(l.waiters) == 0 {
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

// release confirms each waiter as decide says, in as few calls as it can, and takes their bytes off what is unanswered.
func (l *lane) release(waiters []waiter, decide func(*waiter) (accepted bool)) {
	var tags []uint64
	var group waiter // stands for all whose tags are gathered, and sums their bytes
	var groupAccepted bool
	var copyBytes int64
	finish := func() {
		if group.confirmer != nil {
			group.confirmer.Confirm(tags, groupAccepted)
		}
		if group.bytes > 0 {
			l.unanswered.remove(group.bytes)
			group.conn.unanswered.remove(group.bytes)
			group.conn.progress.Notify()
		}
	}
	for i := range waiters {
		w := &waiters[i]
		accepted := decide(w)
		if w.conn != group.conn || w.confirmer != group.confirmer || accepted != groupAccepted {
			finish()
			group, groupAccepted, tags = waiter{conn: w.conn, confirmer: w.confirmer}, accepted, tags[:0]
		}
		group.bytes += w.bytes
		if w.extraCopy {
			copyBytes += w.bytes
		}
		if w.confirmer != nil {
			tags = append(slices.Grow(tags, len(waiters)-i), w.tag)
		}
	}
	finish()
	if copyBytes > 0 {
		l.client.copies.remove(copyBytes, nodeCopyBytes)
	}
	clear(waiters)
	l.progress.Notify()
}

// shut makes the lane take no more commands, and returns whoever still depends on it.
func (l *lane) shut(err error) (waiters []waiter, consumers map[uint64]*Consumer) {
	waiters, consumers = l.waiters, l.consumers
	l.over.Store(true)
	l.polls.abandon()
	l.giveBackAll()
	l.dropBatches(len(l.out.batches))
	if l.out.spillLog != nil {
		l.out.spillLog.Close()
	}
	l.open, l.out, l.waiters, l.consumers = nil, outbox{}, nil, nil
	for _, c := range l.early {
		if c.reply.Delivered > l.received {
			c.err = err
		}
		close(c.done)
	}
	l.early, l.deferred = nil, deferred{}
	for _, c := range consumers {
		c.countUnwritten(-c.unwrittenBytes)
	}
	for _, w := range waiters {
		if w.call != nil {
			w.call.err = err
			close(w.call.done)
		}
	}
	return waiters, consumers
}

// queueGone answers everybody. A message is confirmed, like one that came just too late to be routed
// there, unless it had to reach a queue and has no other. It is too late to return that one, so it is refused.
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
	l.release(waiters, func(w *waiter) bool { return w.takers.withdraw() })
	for _, r := range receivers {
		r.Cancelled()
	}
}

// end gives up a lane that the queue has ended. Its messages are requeued and may be with other
// consumers by now, so every connection with work on it is closed and none of that work is resent.
func (l *lane) end() {
	err := fault.Errorf(fault.Unavailable, "this node was out of touch with %s for more than %s", l.queue, replica.Grace)
	if l.superseded() {
		err = errRevived(l.queue)
	}
	next, _ := l.client.laneSince(l.queue, l.name.Epoch+1)
	defer next.attach()

	l.mu.Lock()
	var conns []*Conn
	for _, w := range l.waiters {
		conns = w.conn.lose(conns)
	}
	for _, c := range l.consumers {
		conns = c.conn.lose(conns)
	}
	l.ended.Store(true)
	dropsConfirmed := l.lastExcused > l.applied.Load()
	waiters, _ := l.shut(err)
	l.mu.Unlock()
	if dropsConfirmed {
		l.giveUp(err)
	}
	for _, c := range conns {
		c.onLost(err)
	}
	// Some of them may be in the queue, so neither an ack nor a nack would be true.
	l.release(waiters, func(w *waiter) bool { w.confirmer = nil; return false })
}
