package amqp

import (
	"github.com/warrenmq/warren/amqp/internal/ledger"
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

// An unacked is a delivery that the client holds.
type unacked struct {
	ticket   quorum.Ticket
	consumer *consumer // nil after basic.get
	deadline instant
}

// hold enters the delivery that has just been given lastTag. The caller holds mu.
func (ch *channel) hold(ticket quorum.Ticket, k *consumer, at instant) {
	deadline := at.after(ticket.Timeout())
	ch.unacked.Add(ch.lastTag, unacked{ticket, k, deadline})
	ch.setAlarm(deadline)
	if k != nil {
		k.unacked++
		ch.inFlight++
	}
}

// refusal is the outcome of a nack or a reject.
func refusal(requeue bool, ifRequeued quorum.Outcome) quorum.Outcome {
	if requeue {
		return ifRequeued
	}
	return quorum.Reject
}

// settle handles basic.ack, basic.nack and basic.reject.
func (ch *channel) settle(tag uint64, multiple bool, outcome quorum.Outcome) error {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	tickets := ledger.NewQueue(&ticketPool)
	err := ch.settleInto(&tickets, tag, multiple, outcome)
	ch.report(&tickets, outcome)
	return err
}

// settleAcks handles an ack and those that follow it in the read buffer. Most clients ack one by
// one, and so their queues hear of a whole run at once.
func (ch *channel) settleAcks(m wire.BasicAck) error {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	tickets := ledger.NewQueue(&ticketPool)
	defer ch.report(&tickets, quorum.Ack)
	for more := true; more; m, more = ch.conn.takeAck(ch.number) {
		if err := ch.settleInto(&tickets, m.DeliveryTag, m.Multiple, quorum.Ack); err != nil {
			return err
		}
	}
	return nil
}

// settleInto moves deliveries out of unacked: into the open transaction, or else into tickets.
func (ch *channel) settleInto(tickets *ledger.Queue[quorum.Ticket], tag uint64, multiple bool, outcome quorum.Outcome) error {
	switch {
	case !ch.is(channelOpen):
		return nil
	case multiple && tag == 0:
		tag = ch.lastTag
	case ch.unacked.Find(tag) == nil:
		return reply.Errorf(reply.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	if ch.tx == nil {
		ch.takeTickets(tickets, tag, multiple)
		return nil
	}
	s := settlement{outcome: outcome}
	ch.take(tag, multiple, func(tag uint64, u unacked) { s.entries = append(s.entries, ledger.Entry[unacked]{Tag: tag, Value: u}) })
	if len(s.entries) > 0 {
		ch.uncommitted = append(ch.uncommitted, s)
	}
	return nil
}

// requeueAll handles basic.recover, which is no part of a transaction.
func (ch *channel) requeueAll(requeue bool) error {
	if !requeue {
		return reply.Errorf(reply.NotImplemented, "requeue=false")
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	tickets := ledger.NewQueue(&ticketPool)
	ch.takeTickets(&tickets, ch.lastTag, true)
	ch.report(&tickets, quorum.Return)
	return nil
}

// report tells the queues how deliveries have ended, and empties tickets.
func (ch *channel) report(tickets *ledger.Queue[quorum.Ticket], outcome quorum.Outcome) {
	if tickets.Len() > 0 {
		ch.countAcks(outcome, tickets.Items())
		ch.conn.session.Settle(outcome, tickets.Items())
		tickets.Clear()
		ch.afterSettling()
	}
}

// countAcks counts once for each run of tickets from one queue.
func (ch *channel) countAcks(outcome quorum.Outcome, tickets []quorum.Ticket) {
	for outcome == quorum.Ack && len(tickets) > 0 {
		q, n := tickets[0].Queue(), 1
		for n < len(tickets) && tickets[n].Queue() == q {
			n++
		}
		ch.meter.from(q.Type).acked.Add(uint64(n))
		tickets = tickets[n:]
	}
}

func (ch *channel) takeTickets(tickets *ledger.Queue[quorum.Ticket], tag uint64, multiple bool) {
	ch.take(tag, multiple, func(_ uint64, u unacked) {
		tickets.Push(u.ticket)
		ch.discharge(u)
	})
}

func (ch *channel) take(tag uint64, multiple bool, each func(tag uint64, u unacked)) {
	if multiple {
		ch.unacked.RemoveThrough(tag, each)
	} else if u, ok := ch.unacked.Remove(tag); ok {
		each(tag, u)
	}
}

// discharge stops counting a delivery against the prefetch limits.
func (ch *channel) discharge(u unacked) {
	if u.consumer != nil {
		u.consumer.unacked--
		ch.inFlight--
	}
}

// afterSettling acts on the room that was made. It follows the call that told the queues, since a
// consumer that is closed first would requeue what was just acked. The caller holds mu.
func (ch *channel) afterSettling() {
	for k := range ch.retired {
		if k.unacked == 0 {
			delete(ch.retired, k)
			k.close()
		}
	}
	if ch.unacked.Len() == 0 {
		ch.stopAlarm()
	}
	if ch.sharedPrefetch > 0 {
		ch.grantAll()
		ch.resume()
	}
}
