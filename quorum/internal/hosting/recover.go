package hosting

import (
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// ForceSoleReplicas makes this node the only voter of every queue whose record says that it is the only
// replica, and drops all else in the log. A queue that it has no copy of starts empty. It takes the place of
// Run on a node that has forced a new cluster, and may be repeated after a crash.
func (r *Reconciler) ForceSoleReplicas() error {
	view := r.config.Router.View()
	for _, key := range r.stores.log.Keys() {
		// The log may be ahead of the metadata, and hold a queue whose ID will be given out again.
		q := view.QueueByID(router.QueueID(key.Group))
		r.drop(router.QueueID(key.Group), func(key wal.Key) bool { return q == nil || len(q.Replicas) == 0 || key != keyOf(q.ID, q.Replicas[0]) })
	}
	// The copies of a queue and of its dead letters' target may end at different points of their lane.
	var b entry.Builder
	b.Add(&entry.ForgetSources{})
	command := entry.Encode(0, b.Seal(entry.Header{}))
	var writes errgroup.Group
	writes.SetLimit(concurrency)
	for q := range view.Queues() {
		if len(q.Replicas) == 0 {
			continue
		}
		writes.Go(func() error {
			if err := r.forceSoleVoter(q, q.Replicas[0], command); err != nil {
				return fmt.Errorf("%s: %w", q, err)
			}
			return nil
		})
	}
	return writes.Wait()
}

// forceSoleVoter has a stopped replica go on alone from its own log, and adds a command to that unless it is nil.
func (r *Reconciler) forceSoleVoter(q *router.Queue, self cluster.ReplicaID, command []byte) error {
	store := r.stores.log.Store(keyOf(q.ID, self))
	if err := store.DiscardShipped(); err != nil {
		return err
	}
	return r.config.Node.Groups.ForceSoleVoter(store, self, q.Revival.Generation*termsPerGeneration, command)
}
