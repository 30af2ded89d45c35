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
// and what the transaction would have settled is requeued. After any other error either all will or none will,
// unless one of them has been revived.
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
	objection error    // why the transaction cannot commit, or nil
	taken     int      // parts
	refused   []uint64 // queues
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
		switch {
		case errors.Is(err, errGone) || errors.Is(err, errExcused):
			if !p.withdraw() {
				v.objection = refusal("%s is gone or out of reach, and a message has no other queue", p)
			}
		case err != nil:
			return votes{objection: err}
		case answer.Result == machine.Refused:
			v.objection, v.refused = refusal("%s is full", p), append(v.refused, uint64(p.queue.ID))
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
	v := t.send(ctx, &prepare)
	return t.conn.client.tasks.Finish(ctx, func(ctx context.Context) error {
		heard := commit.Votes{For: v.taken, Refused: v.refused, Against: v.objection != nil}
		verdict, err := commit.Finish(ctx, t.conn.client.participants(), prepare, heard, last)
		switch {
		case err != nil:
			return err
		case verdict == entry.Commit:
			return t.checkNoneRevived()
		case verdict == entry.RollBack && v.objection != nil:
			return v.objection
		}
		return errLost // another node has ended it
	})
}

// checkNoneRevived keeps a commit from being confirmed if a queue's survivor may lack its part.
func (t *Transaction) checkNoneRevived() error {
	for _, p := range t.parts {
		if p.lane != nil && p.lane.superseded() {
			return errRevived(p.queue)
		}
	}
	return nil
}

// rank places a part in its transaction's list. Temporary queues go to the end: a verdict must be settled by
// queues that everybody waits for.
func (p *part) rank() (rank int) {
	if temporary(p.queue) {
		rank += 2
	}
	if p.holdsTurn() {
		rank++
	}
	return rank
}

// plan names the transaction and puts its parts in order. The queues in last are to commit after the others.
func (t *Transaction) plan() (prepare entry.Prepare, last []uint64, err error) {
	slices.SortFunc(t.parts, func(a, b *part) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.queue.ID, b.queue.ID))
	})
	ids := make([]uint64, len(t.parts))
	for i, p := range t.parts {
		ids[i] = uint64(p.queue.ID)
		if p.holdsTurn() {
			last = append(last, ids[i])
		}
	}
	c := t.conn.client
	prepare.ID = entry.TransactionID{Node: uint64(c.node.ID()), Incarnation: c.node.Incarnation(), Number: c.transactions.Add(1)}
	prepare.Queues = entry.ListQueues(ids)
	if len(ids)*len(prepare.Queues) > transactionBytes {
		return prepare, nil, fault.Errorf(fault.PreconditionFailed, "a transaction cannot span as many as these %d queues", len(ids))
	}
	for _, p := range t.parts {
		p.copyBytes += int64(len(prepare.Queues))
	}
	return prepare, last, nil
}
