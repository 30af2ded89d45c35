package router

import (
	"context"

	"github.com/warrenmq/warren/cluster"
)

// A PlacementChange gives a replicated queue other replicas, or another preferred leader.
type PlacementChange struct {
	// From is the record that the change was worked out from. If the queue has been rearranged or
	// removed since, the change is skipped.
	From *Queue
	Home cluster.NodeID
	// A replica whose Number is 0 is new, and is given a number that no replica has had.
	Replicas, Leaving []cluster.ReplicaID
}

// ChangePlacement commits changes of placement together. The view tells which of them took effect.
func (r *Router) ChangePlacement(ctx context.Context, changes ...PlacementChange) error {
	var c command
	for _, each := range changes {
		c.Rearrange = append(c.Rearrange, rearrange{
			Queue: each.From.ID, Seen: each.From.PlacementIndex, Home: each.Home,
			Replicas: replicaRecords(each.Replicas), Leaving: replicaRecords(each.Leaving),
		})
	}
	return r.change(ctx, c)
}

func (tx *txn) rearrange(changes []rearrange) {
	for _, c := range changes {
		old := tx.queues.Get(c.Queue)
		if old == nil || old.PlacementIndex != c.Seen || len(old.Replicas) == 0 || len(c.Replicas) == 0 {
			continue
		}
		q := *old
		q.Home, q.Replicas, q.Leaving = c.Home, replicaIDs(c.Replicas), replicaIDs(c.Leaving)
		for i := range q.Replicas {
			if q.Replicas[i].Number == 0 {
				q.Replicas[i].Number = tx.index
			}
		}
		tx.setPlacement(&q)
	}
}

// setPlacement takes a copy of a record, in which only where the queue is has changed.
func (tx *txn) setPlacement(q *Queue) {
	q.PlacementIndex = tx.index
	tx.queues, tx.changed, tx.modified = tx.queues.With(q.ID, q), append(tx.changed, q.ID), true
}

// ReplicaOn returns the replica that a node must run, be it staying or leaving. Of several that is the
// newest: the others have been replaced.
func (q *Queue) ReplicaOn(node cluster.NodeID) (newest cluster.ReplicaID, found bool) {
	for _, list := range [...][]cluster.ReplicaID{q.Replicas, q.Leaving} {
		for _, id := range list {
			if id.Node == node && id.Number >= newest.Number {
				newest, found = id, true
			}
		}
	}
	return newest, found
}
