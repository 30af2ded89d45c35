package hosting

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const (
	// maxArranging bounds the queues that a node takes to other replicas at a time.
	maxArranging = 32
	// arrangeTimeout is how long one queue keeps its turn. Its new replicas go on catching up afterwards.
	arrangeTimeout = 15 * time.Second
	recordInterval = 50 * time.Millisecond
)

// An arranger changes the members of the groups that this node leads, until they are those of their records.
type arranger struct {
	config  Config
	queue   *work.Queue[router.QueueID]
	revisit func(router.QueueID) // has check called again soon
}

func newArranger(config Config, revisit func(router.QueueID)) *arranger {
	return &arranger{config: config, queue: work.NewQueue[router.QueueID](), revisit: revisit}
}

func (a *arranger) run() { a.queue.Run(a.config.Tasks.Context(), maxArranging, a.arrange) }

// check has a queue arranged if it needs to be. Either argument may be nil.
func (a *arranger) check(q *router.Queue, d *replica.Durable) {
	if misarranged(q, d) {
		a.queue.Add(q.ID)
	}
}

// misarranged reports whether a replica leads a group that differs from its queue's record. A leader from
// before a revival is about to be stopped, and must not take the new replicas into the old group.
func misarranged(q *router.Queue, d *replica.Durable) bool {
	if q == nil || d == nil || d.Term() == 0 || d.Generation() != q.Revival.Generation {
		return false
	}
	return q.Revival.Pending() || len(q.Leaving) > 0 || !d.Group().Arranged(q.Replicas)
}

// arrange brings a group in line with its record, and then lets the leaving replicas go. It is tried again
// for as long as the two differ.
func (a *arranger) arrange(id router.QueueID) {
	topology, metadata := a.config.Router, a.config.Node.Metadata
	q, d := topology.View().QueueByID(id), a.config.Replicas.Durable(id)
	if !misarranged(q, d) {
		return
	}
	defer a.revisit(id)
	ctx, cancel := context.WithTimeout(a.config.Tasks.Context(), arrangeTimeout)
	defer cancel()
	outdated := func() bool {
		now := topology.View().QueueByID(id)
		return now == nil || now.PlacementIndex != q.PlacementIndex || !metadata.Leased()
	}
	a.config.Tasks.Go(func() {
		defer cancel()
		_ = work.Poll(ctx, recordInterval, outdated) // either way the attempt is over
	})
	// After the barrier, no later leader with a lease can act on an older record.
	if metadata.Barrier(ctx) != nil || outdated() {
		return
	}
	if err := a.reconfigure(ctx, q, d); err != nil {
		a.config.Logger.Debug("a queue's replicas are not yet where they should be", "queue", id, "reason", err)
	}
}

func (a *arranger) reconfigure(ctx context.Context, q *router.Queue, d *replica.Durable) error {
	if q.Revival.Pending() { // until that is over, each start would make the survivor the only voter again
		return a.config.Router.FinishRevival(ctx, q)
	}
	if err := d.Group().Reconfigure(ctx, q.Replicas, nil); err != nil || len(q.Leaving) == 0 {
		return err
	}
	// The leaving replicas' data goes next, which a deposed leader's idea of the group must not decide.
	if err := d.Group().Verify(ctx); err != nil {
		return err
	}
	return a.config.Router.ChangePlacement(ctx, router.PlacementChange{From: q, Home: q.Home, Replicas: q.Replicas})
}
