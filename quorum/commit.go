package quorum

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/commit"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// Commit returns when every queue has committed its part. With a fault of the kind PreconditionFailed none has,
// and what the transaction would have settled is requeued. After any other error either all will or none will.
func (t *Transaction) Commit(ctx context.Context) error {
	err := t.conn.steps.awaitDecisions(ctx)
	if err == nil && len(t.parts) > 1 {
		err = t.commitAcrossQueues(ctx)
	} else if err == nil {
		err = t.send(ctx, nil).objection // a queue takes its batch whole or not at all
	}
	for _, p := range t.parts {
		for _, s := range p.settlements {
			if consumer := s.tickets[0].consumer; err == nil {
				consumer.act(func(*lane) { consumer.settled(len(s.tickets)) })
			} else {
				t.conn.Settle(Lost, s.tickets) // which does nothing where they have been prepared
			}
		}
	}
	return err
}

// votes sums up how the queues have answered their parts.
type votes struct {
	objection error // why the transaction cannot commit, or nil
	taken     int   // parts
	excused   bool  // a temporary queue's node is absent, so its answer is not known
}

// send sends the parts, behind prepare unless that is nil, and waits for the answers.
func (t *Transaction) send(ctx context.Context, prepare *entry.Prepare) (v votes) {
	pace := pacer{conn: t.conn}
	for _, p := range t.parts {
		if v.objection = pace.before(ctx, p.copyBytes); v.objection != nil {
			return v
		}
		l, err := t.conn.onLane(p.queue, func(l *lane) { l.addPart(t.conn, p, prepare) })
		if err == nil && l.absent() {
			l.excuse()
		}
		if err == nil {
			err = t.conn.awaitCapacity(ctx, l)
		}
		if err != nil && !errors.Is(err, errGone) {
			return votes{objection: err}
		}
	}
	for _, p := range t.parts {
		answer, err := machine.Reply{}, errGone
		if p.answer != nil {
			answer, err = t.conn.await(ctx, p.answer)
		}
		v.excused = v.excused || errors.Is(err, errExcused)
		switch {
		case errors.Is(err, errGone) || errors.Is(err, errExcused):
			if !p.withdraw() {
				v.objection = refusal("%s is gone or out of reach, and a message has no other queue", p)
			}
		case err != nil:
			return votes{objection: err}
		case answer.Result == machine.Refused:
			v.objection = refusal("%s is full", p)
		case answer.Result == machine.NotPrepared:
			return votes{objection: errLost} // another node has taken this one for dead
		default:
			v.taken++
		}
	}
	return v
}

func refusal(format string, p *part) error {
	return fault.Errorf(fault.PreconditionFailed, "the transaction is rolled back: "+format, p.queue)
}

// commitAcrossQueues follows package commit. Once a part is sent, the transaction is brought to an end even if ctx ends.
func (t *Transaction) commitAcrossQueues(ctx context.Context) error {
	prepare, last, err := t.plan()
	if err != nil {
		return err
	}
	v, queues := t.send(ctx, &prepare), t.conn.client.byID()
	return t.conn.client.tasks.Finish(ctx, func(ctx context.Context) error {
		if v.objection == nil && !v.excused {
			return commit.Unanimous(ctx, queues, prepare, last)
		}
		proposal := entry.Commit
		if v.objection != nil {
			proposal = entry.RollBack
		}
		switch verdict, err := commit.Propose(ctx, queues, prepare, proposal); {
		case err != nil || verdict == entry.Commit:
			return err
		case verdict == entry.Undecided && v.taken > 0:
			return errLost // another node has ended it, and no queue remembers how
		case verdict == entry.RollBack:
			return cmp.Or(v.objection, errLost)
		}
		return v.objection
	})
}

// plan names the transaction and puts its parts in order. So many of the last are to commit after the others.
func (t *Transaction) plan() (prepare entry.Prepare, last int, err error) {
	first := slices.DeleteFunc(slices.Clone(t.parts), (*part).holdsTurn)
	last = len(t.parts) - len(first)
	t.parts = append(first, slices.DeleteFunc(t.parts, func(p *part) bool { return !p.holdsTurn() })...)
	ids := make([]uint64, len(t.parts))
	for i, p := range t.parts {
		ids[i] = uint64(p.queue.ID)
	}
	c := t.conn.client
	prepare.ID = entry.TransactionID{Node: uint64(c.node.ID()), Incarnation: c.node.Incarnation(), Number: c.transactions.Add(1)}
	prepare.Queues = entry.ListQueues(ids)
	if len(ids)*len(prepare.Queues) > transactionBytes {
		return prepare, 0, fault.Errorf(fault.PreconditionFailed, "a transaction cannot span as many as these %d queues", len(ids))
	}
	for _, p := range t.parts {
		p.copyBytes += int64(len(prepare.Queues))
	}
	return prepare, last, nil
}
