package quorum

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// A transaction's part for one queue is one batch, and so is taken whole or not at all. That is
// why it has limits. Its first message may be of any allowed size.
const (
	transactionMessages = 50_000
	transactionBytes    = 64 << 20
)

// A Transaction gathers publishes and settlements until its commit. To roll it back, drop it.
type Transaction struct {
	conn            *Conn
	parts           []*part
	byQueue         map[router.QueueID]*part
	messages, bytes int
}

// A part is what a transaction does to one queue.
type part struct {
	queue       *router.Queue
	publishes   []heldPublish
	settlements []settlement
	copyBytes   int64 // of the publishes that are extra copies
	lane        *lane // once it has been sent
	answer      *call // likewise
}

type heldPublish struct {
	command   entry.Publish
	message   *message.Message // shared with its other queues
	takers    *takers
	extraCopy bool // the message has an earlier queue
}

type settlement struct {
	outcome Outcome
	tickets []Ticket // of one consumer
}

// Begin starts a transaction. It is not safe for concurrent use.
func (c *Conn) Begin() *Transaction {
	return &Transaction{conn: c, byQueue: map[router.QueueID]*part{}}
}

func (t *Transaction) part(q *router.Queue) *part {
	p := t.byQueue[q.ID]
	if p == nil {
		p = &part{queue: q}
		t.byQueue[q.ID], t.parts = p, append(t.parts, p)
	}
	return p
}

// Publish adds a copy of a routed message.
func (t *Transaction) Publish(p *Publication) error {
	t.messages++
	t.bytes += p.Message.ContentBytes() + len(p.targets)*waiterBytes
	if t.messages > transactionMessages || t.messages > 1 && t.bytes > transactionBytes {
		return fault.Errorf(fault.PreconditionFailed, "a transaction may hold at most %d messages and %d MiB", transactionMessages, transactionBytes>>20)
	}
	kept, takers := map[*message.Message]*message.Message{}, takersOf(p)
	for i, target := range p.targets {
		command, m := p.form(t.conn, target)
		if kept[m] == nil {
			clone, _ := message.Decode(m.Append(nil))
			kept[m] = &clone
		}
		part := t.part(target.Queue)
		part.publishes = append(part.publishes, heldPublish{command, kept[m], takers, i > 0})
		if i > 0 {
			part.copyBytes += costOf(m)
		}
	}
	return nil
}

// Settle adds the end of deliveries.
func (t *Transaction) Settle(outcome Outcome, tickets []Ticket) {
	for c, its := range byConsumer(tickets) {
		part := t.part(cmp.Or(t.conn.client.router.View().QueueByID(c.lane.queue.ID), c.lane.queue))
		part.settlements = append(part.settlements, settlement{outcome, slices.Clone(its)})
	}
}

// holdsTurn reports whether the part settles a message that others wait behind. Its queue then commits last.
// Otherwise the next message could be taken, and what came of it could be published first.
func (p *part) holdsTurn() bool {
	s := &p.queue.Settings
	return len(p.settlements) > 0 && (s.OrderedBy.Source != router.Unordered || s.SingleActiveConsumer)
}

// withdraw counts the part's queue off for each of its messages, and reports whether all can do without it.
func (p *part) withdraw() bool {
	spared := true
	for i := range p.publishes {
		spared = p.publishes[i].takers.withdraw() && spared
	}
	return spared
}

// addPart sends a part as one atomic batch, behind prepare unless that is nil. It needs l.mu.
func (l *lane) addPart(c *Conn, p *part, prepare *entry.Prepare) {
	l.giveBackAll() // these two go outside the batch, which may be refused
	l.identify(c, p.queue)
	l.seal(false)
	if prepare != nil {
		l.add(prepare)
	}
	for _, each := range p.settlements {
		if each.tickets[0].consumer.lane == l {
			l.addSettleCommands(entry.Outcome(each.outcome), each.tickets)
		}
	}
	// A queue that was excused and then returns without its acks would deliver again what the others have the results of.
	excusable := prepare == nil || len(p.settlements) == 0
	for i := range p.publishes {
		held := &p.publishes[i]
		l.addPublish(held.command, held.message, waiter{conn: c, extraCopy: held.extraCopy, excusable: excusable})
	}
	p.lane, p.answer = l, &call{done: make(chan struct{})}
	l.expect(waiter{conn: c, call: p.answer, excusable: excusable})
	l.seal(true)
}
