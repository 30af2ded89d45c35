package router

import (
	"context"

	"github.com/warrenmq/warren/cluster"
)

// A Revival records the last time that a queue which had lost its majority went on from one replica.
// It is zero for a queue that has never been revived.
type Revival struct {
	// Generation counts the queue's revivals. Nothing of an earlier generation may affect a later one.
	Generation uint64
	// Index is the metadata index of the decision. Of the replicas with lower numbers, only the survivor still counts.
	Index uint64
	// Survivor is set until that replica has become its group's only voter. The group takes no other member
	// before that is committed, so the survivor can repeat the step after a crash and depose nobody.
	Survivor cluster.ReplicaID
}

// Pending reports whether the survivor has yet to say that it has taken over.
func (r Revival) Pending() bool { return r.Survivor != cluster.ReplicaID{} }

// A RevivalOrder gives up all of a queue's replicas but one.
type RevivalOrder struct {
	// From is the record that the survivor was chosen from. If the queue has been rearranged, revived or
	// removed since, the order is skipped.
	From *Queue
	// Survivor is one of that record's replicas. If its Number is 0 it is a new one, and the queue starts empty.
	Survivor cluster.ReplicaID
}

// Revive commits orders together. The view tells which of them took effect.
func (r *Router) Revive(ctx context.Context, orders ...RevivalOrder) error {
	var c command
	for _, each := range orders {
		c.Revive = append(c.Revive, revive{Queue: each.From.ID, Seen: each.From.PlacementIndex, Survivor: replicaRecord(each.Survivor)})
	}
	return r.change(ctx, c)
}

// FinishRevival says that the survivor of a queue's pending revival has taken over.
func (r *Router) FinishRevival(ctx context.Context, q *Queue) error {
	return r.change(ctx, command{FinishRevival: &finishRevival{Queue: q.ID, Generation: q.Revival.Generation}})
}

func (tx *txn) revive(orders []revive) {
	for _, order := range orders {
		old := tx.queues.Get(order.Queue)
		if old == nil || old.PlacementIndex != order.Seen || len(old.Replicas) == 0 {
			continue
		}
		survivor := cluster.ReplicaID(order.Survivor)
		if survivor.Number == 0 {
			survivor.Number = tx.index
		}
		q := *old
		q.Home, q.Replicas, q.Leaving = survivor.Node, []cluster.ReplicaID{survivor}, nil
		q.Revival = Revival{Generation: old.Revival.Generation + 1, Index: tx.index, Survivor: survivor}
		tx.setPlacement(&q)
	}
}

func (tx *txn) finishRevival(c *finishRevival) {
	old := tx.queues.Get(c.Queue)
	if old == nil || old.Revival.Generation != c.Generation || !old.Revival.Pending() {
		return
	}
	q := *old
	q.Revival.Survivor = cluster.ReplicaID{}
	tx.setPlacement(&q)
}

func (r Revival) record() *revivalRecord {
	if r == (Revival{}) {
		return nil
	}
	return &revivalRecord{r.Generation, r.Index, replicaRecord(r.Survivor)}
}

func (r *revivalRecord) revival() Revival {
	if r == nil {
		return Revival{}
	}
	return Revival{r.Generation, r.Index, cluster.ReplicaID(r.Survivor)}
}
