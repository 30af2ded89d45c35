package quorum

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A transaction's part for one queue is one batch, and so is committed whole or not at all. That is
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
	t.bytes += len(p.Message.Properties) + len(p.Message.Body) + len(p.targets)*waiterBytes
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
		part := t.part(c.lane.queue)
		part.settlements = append(part.settlements, settlement{outcome, slices.Clone(its)})
	}
}

// The stages of a commit, by what a queue's part holds.
const (
	publishesOnly = iota
	publishesAndSettles
	settlesOnly
	stages
)

func (p *part) stage() int {
	switch {
	case len(p.settlements) == 0:
		return publishesOnly
	case len(p.publishes) == 0:
		return settlesOnly
	}
	return publishesAndSettles
}

// Commit returns when every queue has committed its part. It goes in stages, and stops after one in which a
// queue has refused a message, so a consumer's input is not acked while its output is refused.
func (t *Transaction) Commit(ctx context.Context) (err error) {
	var staged [stages][]*part
	for _, p := range t.parts {
		staged[p.stage()] = append(staged[p.stage()], p)
	}
	for _, parts := range staged {
		if err == nil {
			err = t.commit(ctx, parts)
			continue
		}
		for _, p := range parts {
			t.requeue(p)
		}
	}
	return err
}

// requeue requeues what a part that was not committed would have settled.
func (t *Transaction) requeue(p *part) {
	for _, s := range p.settlements {
		t.conn.Settle(Lost, s.tickets)
	}
}

func (t *Transaction) commit(ctx context.Context, parts []*part) (failure error) {
	calls := make([]*call, len(parts))
	pace := pacer{conn: t.conn}
	for i, p := range parts {
		if err := pace.before(ctx, p.copyBytes); err != nil {
			return err
		}
		l, err := t.conn.onLane(p.queue, func(l *lane) { calls[i] = l.addPart(t.conn, p) })
		if err == nil && l.absent() {
			l.excuse()
		}
		if err == nil {
			err = t.conn.awaitCapacity(ctx, l)
		}
		if err != nil && !errors.Is(err, errGone) {
			return err
		}
	}
	for i, p := range parts {
		answer, err := machine.Reply{}, errGone
		if calls[i] != nil {
			answer, err = t.conn.await(ctx, calls[i])
		}
		gone, excused := errors.Is(err, errGone), errors.Is(err, errExcused)
		if err != nil && !gone && !excused {
			return err
		}
		unplaced := false
		if excused || gone {
			unplaced = !p.withdraw()
		}
		switch {
		case unplaced:
			t.requeue(p)
			failure = fault.Errorf(fault.PreconditionFailed, "partial tx completion: %s is gone or out of reach, and a message has no other queue", p.queue)
		case answer.Result == machine.Refused:
			t.requeue(p)
			failure = fault.Errorf(fault.PreconditionFailed, "partial tx completion: %s is full, and has taken none of its part", p.queue)
		default:
			for _, done := range p.settlements {
				c := done.tickets[0].consumer
				c.act(func(*lane) { c.settled(len(done.tickets)) })
			}
		}
	}
	return failure
}

// withdraw counts the part's queue off for each of its messages, and reports whether all can do without it.
func (p *part) withdraw() bool {
	spared := true
	for i := range p.publishes {
		spared = p.publishes[i].takers.withdraw() && spared
	}
	return spared
}

// addPart sends a part as one atomic batch. It needs l.mu.
func (l *lane) addPart(c *Conn, p *part) *call {
	l.seal(false)
	for _, each := range p.settlements {
		if each.tickets[0].consumer.lane == l {
			l.addSettleCommands(entry.Outcome(each.outcome), each.tickets)
		}
	}
	for i := range p.publishes {
		held := &p.publishes[i]
		l.addPublish(held.command, held.message, waiter{conn: c, extraCopy: held.extraCopy, excusable: true})
	}
	pending := &call{done: make(chan struct{})}
	l.expect(waiter{conn: c, call: pending, excusable: true})
	l.seal(true)
	return pending
}
