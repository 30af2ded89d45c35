package quorum

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// Holds reports whether this node's log has a copy of a queue, however old.
func (s *Service) Holds(q *router.Queue) bool {
	self, _ := q.ReplicaOn(s.node.ID())
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Contains(s.stored[q.ID], keyOf(q.ID, self))
}

// Recover makes this node, which has seceded and started, the only replica of every queue. A queue
// that it has no copy of starts empty. It takes the place of Start, and may be repeated after a crash.
func (s *Service) Recover(ctx context.Context) error {
	view, err := s.router.Current(ctx)
	if err != nil {
		return err
	}
	var changes []router.Rearrangement
	for q := range view.Queues() {
		if len(q.Replicas) > 0 {
			self, _ := q.ReplicaOn(s.node.ID())
			self.Node = s.node.ID()
			changes = append(changes, router.Rearrangement{From: q, Home: self.Node, Replicas: []cluster.ReplicaID{self}})
		}
	}
	if err := s.rearrange(ctx, changes); err != nil {
		return err
	}

	view = s.router.View()
	for _, key := range s.log.Keys() {
		// The log may be ahead of the metadata, and hold a queue whose ID will be given out again.
		q := view.QueueByID(router.QueueID(key.Group))
		s.drop(router.QueueID(key.Group), func(key wal.Key) bool { return q == nil || len(q.Replicas) == 0 || key != keyOf(q.ID, q.Replicas[0]) })
	}
	// The copies of a queue and of its dead letters' target may end at different points of their lane.
	var b entry.Builder
	b.Add(&entry.ForgetSources{})
	command := entry.Encode(0, b.Seal(entry.Header{}))
	var writes errgroup.Group
	writes.SetLimit(concurrency)
	for _, change := range changes {
		q := view.QueueByID(change.From.ID)
		writes.Go(func() error {
			if err := s.node.Groups.ForceSoleVoter(s.log.Store(keyOf(q.ID, q.Replicas[0])), q.Replicas[0], command); err != nil {
				return fmt.Errorf("%s: %w", q, err)
			}
			return nil
		})
	}
	return writes.Wait()
}
