package quorum

import (
	"iter"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// An Outcome is how a delivery ends.
type Outcome uint8

// The outcomes. All but the first two put the message back in its place, and of those all but Release and
// Peek count towards its delivery limit.
const (
	Ack     = Outcome(entry.Ack)
	Reject  = Outcome(entry.Reject)  // without requeue: it is dead-lettered or dropped
	Return  = Outcome(entry.Return)  // basic.nack with requeue, or basic.recover
	Fail    = Outcome(entry.Fail)    // basic.reject with requeue
	Lost    = Outcome(entry.Lost)    // its channel has closed
	Release = Outcome(entry.Release) // it was never Sent
	Peek    = Outcome(entry.Peek)    // it was only looked at; its count becomes 1 if it was 0
)

// A Ticket stands for a delivery.
type Ticket struct {
	consumer *Consumer
	number   uint64
	cost     uint32
}

// Timeout is how long the delivery may stay unsettled. It is negative if there is no limit.
func (t Ticket) Timeout() time.Duration { return t.consumer.timeout }

// Queue is where the delivery came from.
func (t Ticket) Queue() *router.Queue { return t.consumer.Queue() }

// byConsumer yields each stretch of tickets that belong to one consumer.
func byConsumer(tickets []Ticket) iter.Seq2[*Consumer, []Ticket] {
	return func(yield func(*Consumer, []Ticket) bool) {
		for len(tickets) > 0 {
			c, n := tickets[0].consumer, 1
			for n < len(tickets) && tickets[n].consumer == c {
				n++
			}
			if !yield(c, tickets[:n]) {
				return
			}
			tickets = tickets[n:]
		}
	}
}

// Sent says, in each consumer's order, that deliveries are about to be written to the client. That
// gives their credit back, and acks those that need no ack.
func (c *Conn) Sent(tickets []Ticket) {
	for consumer, its := range byConsumer(tickets) {
		consumer.act(func(l *lane) {
			consumer.sent = its[len(its)-1].number
			consumer.refund(its...)
			if consumer.noAck {
				consumer.settle(Ack, its)
			}
		})
	}
	c.Flush()
}

func (c *Consumer) refund(tickets ...Ticket) {
	var written int64
	for _, t := range tickets {
		c.credit.spend(int64(t.cost))
		written += int64(t.cost)
	}
	c.countUnwritten(-written)
	if c.cancelled || !c.counted {
		return
	}
	if bytes := c.credit.refund(); bytes > 0 {
		c.lane.add(&entry.Credit{Consumer: c.number, Bytes: bytes})
	}
}

// Settle ends deliveries. It does not block.
func (c *Conn) Settle(outcome Outcome, tickets []Ticket) {
	for consumer, its := range byConsumer(tickets) {
		consumer.act(func(l *lane) {
			if outcome == Release {
				consumer.refund(its...)
			}
			consumer.settle(outcome, its)
		})
	}
	c.Flush()
}

// Modify adds annotations to a delivery's message, which must then be settled. It does not block.
func (t Ticket) Modify(annotations field.Table) error {
	encoded := annotations.Append(nil)
	if len(encoded) > message.MaxModifiedBytes {
		return fault.Errorf(fault.PreconditionFailed, "an outcome may add at most %d bytes of annotations to a message, not %d",
			message.MaxModifiedBytes, len(encoded))
	}
	t.consumer.act(func(l *lane) {
		l.giveBackAll() // so that the queue knows of all that has been handed over
		l.add(&entry.Modify{Delivery: t.number, Annotations: string(encoded)})
	})
	return nil
}

// settle ends deliveries of the consumer, and lets it go on. It needs the lane's lock.
func (c *Consumer) settle(outcome Outcome, tickets []Ticket) {
	switch {
	case outcome != Ack && outcome != Reject:
		c.lane.giveBackAll() // a message that comes back goes first
	case c.buffer != nil:
		c.buffer.settle(entry.Outcome(outcome), tickets)
		return
	}
	c.lane.addSettle(entry.Outcome(outcome), tickets)
}

// addSettle settles tickets of one consumer.
func (l *lane) addSettle(outcome entry.Outcome, tickets []Ticket) {
	l.addSettleCommands(outcome, tickets)
	tickets[0].consumer.settled(len(tickets))
}

// addSettleCommands adds a command for each stretch of consecutive numbers.
func (l *lane) addSettleCommands(outcome entry.Outcome, tickets []Ticket) {
	l.held.remove(tickets)
	for len(tickets) > 0 {
		first, n := tickets[0].number, 1
		for n < len(tickets) && tickets[n].number == first+uint64(n) {
			n++
		}
		l.settle = entry.Settle{Outcome: outcome, First: first, Count: uint64(n)}
		l.add(&l.settle)
		tickets = tickets[n:]
	}
}
