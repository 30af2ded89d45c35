package session

import (
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/session/internal/fifo"
	"github.com/warrenmq/warren/session/internal/tagged"
)

// An Outcome is how a client ends a delivery.
type Outcome = quorum.Outcome

// The outcomes. All but the first two put the message back in its place.
const (
	Ack    = quorum.Ack
	Reject = quorum.Reject // it is dead-lettered or dropped
	Return = quorum.Return // the client did not want it now
	Fail   = quorum.Fail   // the client could not handle it
	Lost   = quorum.Lost   // its consumer has ended without settling it
	Peek   = quorum.Peek   // it had a tag, but was never written. That does not count toward its delivery limit
)

var (
	heldPool   fifo.Pool[tagged.Entry[held]]
	ticketPool fifo.Pool[quorum.Ticket]
)

// Tags selects unacked deliveries.
type Tags struct {
	Tag      uint64
	Multiple bool // those with lower tags too; with Tag 0, all
}

// held is a delivery that the client has not settled.
type held struct {
	ticket   quorum.Ticket
	consumer *consumer // nil after Get
	deadline instant
}

// Unacked numbers a channel's deliveries, and holds them until they are settled. The channel's lock guards it.
type Unacked struct {
	ch      *Channel
	lastTag uint64
	held    tagged.Map[held]
	timer   ackTimer
}

// add returns the tag of a delivery that is being sent, and holds it unless it needs no ack.
func (u *Unacked) add(ticket quorum.Ticket, k *consumer, noAck bool, at instant) (tag uint64) {
	u.lastTag++
	if !noAck {
		deadline := at.after(ticket.Timeout())
		u.held.Add(u.lastTag, held{ticket, k, deadline})
		u.timer.fireBy(deadline)
		if k != nil && k.unacked == 0 {
			k.quietSince = at
		}
		u.ch.Consumers.countUnacked(k, 1)
	}
	return u.lastTag
}

// Settle ends deliveries, or in a transaction marks them to be ended by its commit. more, unless it is
// nil, yields further ones with the same outcome until it reports false: most clients ack one by one,
// and so their queues hear of many at once. It runs under the channel's lock, and must not wait.
func (u *Unacked) Settle(outcome Outcome, tags Tags, more func() (Tags, bool)) error {
	u.ch.mu.Lock()
	defer u.ch.mu.Unlock()
	tickets := fifo.New(&ticketPool)
	defer u.report(&tickets, outcome)
	for ok := true; ok; tags, ok = more() {
		if err := u.settle(&tickets, outcome, tags); err != nil || more == nil {
			return err
		}
	}
	return nil
}

// SettleNow ends deliveries outside any transaction, so anyone may call it. Unknown tags are fine.
func (u *Unacked) SettleNow(outcome Outcome, tags []uint64) {
	u.ch.mu.Lock()
	defer u.ch.mu.Unlock()
	tickets := fifo.New(&ticketPool)
	for _, tag := range tags {
		u.takeTickets(&tickets, Tags{Tag: tag})
	}
	u.report(&tickets, outcome)
}

// Modify is Settle for one delivery, whose message first gains the annotations. If they are refused, it stays unacked.
func (u *Unacked) Modify(outcome Outcome, tag uint64, annotations field.Table) error {
	u.ch.mu.Lock()
	var err error
	if h := u.held.Find(tag); h != nil && len(annotations) > 0 {
		err = h.ticket.Modify(annotations)
	}
	u.ch.mu.Unlock()
	if err != nil {
		return err
	}
	return u.Settle(outcome, Tags{Tag: tag}, nil)
}

// settle moves deliveries out of held: into the open transaction, or else into tickets.
func (u *Unacked) settle(tickets *fifo.Queue[quorum.Ticket], outcome Outcome, tags Tags) error {
	switch {
	case !u.ch.Open():
		return nil
	case tags.Multiple && tags.Tag == 0:
		tags.Tag = u.lastTag
	case u.held.Find(tags.Tag) == nil:
		return fault.Errorf(fault.PreconditionFailed, "unknown delivery tag %d", tags.Tag)
	}
	if tx := &u.ch.Transaction; tx.open != nil {
		tx.settle(outcome, tags)
	} else {
		u.takeTickets(tickets, tags)
	}
	return nil
}

// RequeueAll returns every unacked delivery to its queue. It is no part of a transaction.
func (u *Unacked) RequeueAll() {
	u.ch.mu.Lock()
	defer u.ch.mu.Unlock()
	tickets := fifo.New(&ticketPool)
	u.takeTickets(&tickets, Tags{u.lastTag, true})
	u.report(&tickets, Return)
}

func (u *Unacked) takeTickets(tickets *fifo.Queue[quorum.Ticket], tags Tags) {
	u.take(tags, func(_ uint64, h held) {
		tickets.Push(h.ticket)
		u.ch.Consumers.countUnacked(h.consumer, -1)
	})
}

func (u *Unacked) take(tags Tags, each func(tag uint64, h held)) {
	if tags.Multiple {
		u.held.RemoveThrough(tags.Tag, each)
	} else if h, ok := u.held.Remove(tags.Tag); ok {
		each(tags.Tag, h)
	}
}

// restore puts back deliveries that take has removed.
func (u *Unacked) restore(entries []tagged.Entry[held]) {
	if len(entries) > 0 {
		u.held.Restore(entries)
	}
	for _, e := range entries {
		u.timer.fireBy(e.Value.deadline)
	}
}

// report tells the queues how deliveries have ended, and empties tickets.
func (u *Unacked) report(tickets *fifo.Queue[quorum.Ticket], outcome Outcome) {
	if tickets.Len() > 0 {
		u.ch.meter.settled(outcome, tickets.Items())
		u.ch.conn.session.Settle(outcome, tickets.Items())
		tickets.Clear()
		u.afterSettling()
	}
}

// afterSettling follows the call that told the queues, since a consumer that is closed first would
// requeue what was just acked.
func (u *Unacked) afterSettling() {
	u.ch.Consumers.afterSettling()
	if u.held.Len() == 0 {
		u.timer.stop()
	}
}

// release requeues what Get has taken, and forgets the rest, which goes back when its consumer is closed.
func (u *Unacked) release() {
	var fetched []quorum.Ticket
	u.held.RemoveThrough(u.lastTag, func(_ uint64, h held) {
		if h.consumer == nil {
			fetched = append(fetched, h.ticket)
		}
	})
	if len(fetched) > 0 {
		u.ch.conn.session.Settle(quorum.Lost, fetched)
	}
	u.timer.stop()
}
