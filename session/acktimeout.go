package amqp

import (
	"math"
	"time"

	"github.com/warrenmq/warren/internal/reply"
)

// alarmResolution is the least time between two searches for an overdue ack, each of which reads
// all that is unacked. A timeout is late by at most this much.
const alarmResolution = 20 * time.Millisecond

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

// setAlarm makes the alarm ring no later than deadline. Acks do not move it: when it rings, it looks
// for the deadline that is then the first. The caller holds mu.
func (ch *channel) setAlarm(deadline instant) {
	if deadline >= ch.alarmAt {
		return
	}
	ch.alarmAt = deadline
	wait := max(time.Duration(deadline-now()), alarmResolution)
	if ch.alarm == nil {
		ch.alarm = time.AfterFunc(wait, ch.expireUnacked)
	} else {
		ch.alarm.Reset(wait)
	}
}

func (ch *channel) stopAlarm() {
	if ch.alarmAt != never {
		ch.alarmAt = never
		ch.alarm.Stop()
	}
}

func (ch *channel) expireUnacked() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.stopAlarm()
	first := unacked{deadline: never}
	for _, u := range ch.unacked.All() {
		if u.deadline < first.deadline {
			first = u
		}
	}
	if first.deadline <= now() {
		ch.timeOut(first.ticket.Timeout())
	} else {
		ch.setAlarm(first.deadline)
	}
}

// expireUnsent closes the channel if the socket has been stalled for longer than the ack timeout of a
// delivery that waits for it.
func (ch *channel) expireUnsent(stalled time.Duration) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if timeout := ch.shortestUnsentTimeout(); timeout <= stalled {
		ch.timeOut(timeout)
	}
}

func (ch *channel) shortestUnsentTimeout() time.Duration {
	ch.conn.out.mu.Lock()
	defer ch.conn.out.mu.Unlock()
	shortest := time.Duration(never)
	for _, k := range ch.ready {
		if inbox := k.inbox.Items(); !k.noAck && len(inbox) > 0 && inbox[0].Ticket.Timeout() >= 0 {
			shortest = min(shortest, inbox[0].Ticket.Timeout())
		}
	}
	return shortest
}

func (ch *channel) timeOut(timeout time.Duration) {
	ch.fail(blame(reply.Errorf(reply.PreconditionFailed,
		"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, timeout.Milliseconds()), 0))
}
