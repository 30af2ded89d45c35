// Package commit ends a transaction that spans queues, so that all of them commit it or none does.
//
// The node that a transaction came from sends each queue its part, behind a Prepare that lists all the queues.
// A queue that takes its part has voted for it: it holds the messages hidden, with their room reserved, and
// keeps the deliveries from being requeued. The node then sends each a Conclude, and later a Forget.
//
// There is no coordinator, and so no third round. The votes are the record: if the node dies, the leader of any
// queue that has prepared reads them with Recover, and finishes the transaction in its place.
//
// Invariants:
//   - A queue keeps its first verdict, and answers with that, until every queue has one.
//   - A Vote that finds nothing prepared keeps the queue from ever preparing. So if all have prepared, all who
//     ask find that, and the verdict is commit. Only then may the queues be told at once.
//   - Any other verdict goes to the queues one by one, in the order of the list, and gives way to the first that
//     one of them has. Several nodes may do that at the same time, each with a verdict of its own.
//
// A queue that has been deleted counts as a vote for. Whatever it had voted, the result is then that of a
// transaction which came just after the deletion.
package commit

import (
	"context"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// Queues reaches the queues of the cluster by their IDs.
type Queues interface {
	// Call sends a command to each of some queues, as often as it takes, and returns their results. One that is
	// gone answers OK. It fails only with the cause of ctx's end.
	Call(ctx context.Context, queues []uint64, command entry.Command) ([]machine.Result, error)
	// Tell sends a command to each of some queues soon, at most once.
	Tell(queues []uint64, command entry.Command)
}

// Unanimous commits a transaction that all its queues have prepared. The last few of them are told only when the
// others have committed.
func Unanimous(ctx context.Context, to Queues, t entry.Prepare, last int) error {
	all := t.Queues.IDs()
	for _, queues := range [][]uint64{all[:len(all)-last], all[len(all)-last:]} {
		if _, err := to.Call(ctx, queues, &entry.Conclude{ID: t.ID, Verdict: entry.Commit}); err != nil {
			return err
		}
	}
	to.Tell(all, &entry.Forget{ID: t.ID})
	return nil
}

// Propose ends a transaction with a verdict, unless it has another already. It returns the verdict that the queues
// have, or Undecided if none knows of the transaction: none has prepared it, or all have forgotten it.
//
// No Prepare may be able to reach a queue after the proposal.
func Propose(ctx context.Context, to Queues, t entry.Prepare, proposal entry.Verdict) (held entry.Verdict, err error) {
	all := t.Queues.IDs()
	for i := range all {
		results, err := to.Call(ctx, all[i:i+1], &entry.Conclude{ID: t.ID, Verdict: proposal})
		if err != nil {
			return entry.Undecided, err
		}
		if verdict := results[0].Verdict(); verdict != entry.Undecided {
			proposal, held = verdict, verdict
		}
	}
	to.Tell(all, &entry.Forget{ID: t.ID})
	return held, nil
}

// Recover finishes a transaction that its own node may never finish.
func Recover(ctx context.Context, to Queues, t entry.Prepare) (entry.Verdict, error) {
	votes, err := to.Call(ctx, t.Queues.IDs(), &entry.Vote{ID: t.ID})
	if err != nil {
		return entry.Undecided, err
	}
	return Propose(ctx, to, t, tally(votes))
}

func tally(votes []machine.Result) entry.Verdict {
	verdict := entry.Commit
	for _, vote := range votes {
		if vote == machine.Committed {
			return entry.Commit
		}
		if vote != machine.OK {
			verdict = entry.RollBack
		}
	}
	return verdict
}
