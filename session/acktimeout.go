package session

import (
	"math"
	"time"

	"github.com/warrenmq/warren/internal/fault"
)

// ackTimerResolution is the least time between two searches for an overdue ack, each of which reads
// all that is unacked. A timeout is late by at most this much.
const ackTimerResolution = 20 * time.Millisecond

// An instant is a time on the monotonic clock, in a third of the space of a time.Time.
type instant time.Duration

const never instant = math.MaxInt64

var epoch = time.Now()

func now() instant { return instant(time.Since(epoch)) }

// after adds a timeout, of which a negative one means none.
func (at instant) after(timeout time.Duration) instant {
	if timeout < 0 || instant(timeout) >= never-at {
		return never
	}
	return at + instant(timeout)
}

// An ackTimer closes a channel whose client holds a delivery for too long. It runs only while something
// unacked has a deadline. The channel's lock guards it.
type ackTimer struct {
	ch    *Channel
	timer *time.Timer
	due   instant // never while it does not run
}

// fireBy makes the timer fire no later than deadline. Acks do not move it: when it fires, it looks for
// the deadline that is then the first.
func (t *ackTimer) fireBy(deadline instant) {
	if deadline >= t.due {
		return
	}
	t.due = deadline
	wait := max(time.Duration(deadline-now()), ackTimerResolution)
	if t.timer == nil {
		t.timer = time.AfterFunc(wait, t.checkUnacked)
	} else {
		t.timer.Reset(wait)
	}
}

func (t *ackTimer) stop() {
	if t.due != never {
		t.due = never
		t.timer.Stop()
	}
}

func (t *ackTimer) checkUnacked() {
	t.ch.mu.Lock()
	defer t.ch.mu.Unlock()
	t.stop()
	first := held{deadline: never}
	for _, h := range t.ch.Unacked.held.All() {
		if h.deadline < first.deadline {
			first = h
		}
	}
	if first.deadline <= now() {
		t.expire(first.ticket.Timeout())
	} else {
		t.fireBy(first.deadline)
	}
}

// checkUnsent closes the channel if the socket has been stalled for longer than the ack timeout of a
// delivery that waits for it.
func (t *ackTimer) checkUnsent(stalled time.Duration) {
	t.ch.mu.Lock()
	defer t.ch.mu.Unlock()
	if timeout := t.ch.Out.shortestTimeout(); timeout <= stalled {
		t.expire(timeout)
	}
}

func (t *ackTimer) expire(timeout time.Duration) {
	t.ch.fail(fault.Errorf(fault.PreconditionFailed,
		"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", t.ch.number, timeout.Milliseconds()))
}

// shortestTimeout is the least ack timeout among the deliveries that wait for the writer.
func (out *ChannelOutbox) shortestTimeout() time.Duration {
	out.ch.conn.Outbox.mu.Lock()
	defer out.ch.conn.Outbox.mu.Unlock()
	shortest := time.Duration(never)
	for _, k := range out.ready {
		if inbox := k.inbox.Items(); !k.noAck && len(inbox) > 0 && inbox[0].Ticket.Timeout() >= 0 {
			shortest = min(shortest, inbox[0].Ticket.Timeout())
		}
	}
	return shortest
}
