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
// A queue that has been deleted counts as a vote for, and takes its part with it. Somebody may have seen it vote
// against before, so the others are then told one by one.
package commit

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// Queues reaches the queues of the cluster by their IDs.
type Queues interface {
	// Call sends a command to each of some queues, as often as it takes, and returns their results. One that is
	// gone answers OK. It fails only with the cause of ctx's end.
	Call(ctx context.Context, queues []uint64, command entry.Command) ([]machine.Result, error)
	// Forget says that every queue has been called with the verdict. It sends them a Forget at most once, and only
	// when they all have that verdict.
	Forget(t entry.Prepare, verdict entry.Verdict)
}

// Votes is what a transaction's own node has heard from its queues.
type Votes struct {
	For     int      // queues that are known to have prepared
	Refused []uint64 // queues that are known not to, and so need no verdict
	Against bool     // the transaction should not commit
}

// Finish ends a transaction on its own node, which must have sent each Prepare that it ever will. If all the queues
// have prepared, those in last commit after the others.
//
// It returns the verdict, or Undecided if another node has ended the transaction and no queue remembers how.
func Finish(ctx context.Context, to Queues, t entry.Prepare, votes Votes, last []uint64) (entry.Verdict, error) {
	proposal := entry.Commit
	if votes.Against {
		proposal = entry.RollBack
	} else if votes.For == len(t.Queues.IDs()) {
		return entry.Commit, commitAtOnce(ctx, to, t, last)
	}
	held, err := propose(ctx, to, t, without(t.Queues, votes.Refused), proposal)
	if err == nil && held == entry.Undecided && votes.For == 0 {
		return proposal, nil
	}
	return held, err
}

func commitAtOnce(ctx context.Context, to Queues, t entry.Prepare, last []uint64) error {
	for _, queues := range [][]uint64{without(t.Queues, last), last} {
		if _, err := to.Call(ctx, queues, &entry.Conclude{ID: t.ID, Verdict: entry.Commit}); err != nil {
			return err
		}
	}
	to.Forget(t, entry.Commit)
	return nil
}

func without(all entry.QueueList, some []uint64) []uint64 {
	return slices.DeleteFunc(all.IDs(), func(id uint64) bool { return slices.Contains(some, id) })
}

// propose gives some queues a verdict in turn, unless the transaction has another already. It returns the verdict that
// they have, or Undecided if that cannot be told any more. No Prepare may be able to reach a queue after the proposal.
func propose(ctx context.Context, to Queues, t entry.Prepare, queues []uint64, proposal entry.Verdict) (held entry.Verdict, err error) {
	for i := range queues {
		results, err := to.Call(ctx, queues[i:i+1], &entry.Conclude{ID: t.ID, Verdict: proposal})
		if err != nil {
			return entry.Undecided, err
		}
		if verdict := results[0].Verdict(); verdict != entry.Undecided {
			proposal, held = verdict, verdict
		} else if results[0] == machine.NotPrepared {
			held = entry.Undecided // it may have forgotten another verdict, if the queues before it have been deleted
		}
	}
	to.Forget(t, proposal)
	return held, nil
}

// Recover finishes a transaction that its own node may never finish.
func Recover(ctx context.Context, to Queues, t entry.Prepare) error {
	all := t.Queues.IDs()
	votes, err := to.Call(ctx, all, &entry.Vote{ID: t.ID})
	if err == nil {
		_, err = propose(ctx, to, t, all, tally(votes))
	}
	return err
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
