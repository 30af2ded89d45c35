package quorum

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

const (
	// maxArranging bounds the queues that a node takes to other replicas at a time.
	maxArranging = 32
	// arrangePatience is how long one queue keeps its turn. Its newcomers go on catching up afterwards.
	arrangePatience = 15 * time.Second
	recordPause     = 50 * time.Millisecond
)

func keyOf(queue router.QueueID, id cluster.ReplicaID) wal.Key {
	return wal.Key{Group: uint64(queue), Replica: id.Number}
}

// misarranged reports whether a replica leads a group that differs from its queue's record.
func misarranged(q *router.Queue, d *replica.Durable) bool {
	return q != nil && d != nil && d.Term() != 0 && (len(q.Leaving) > 0 || !d.Group().Arranged(q.Replicas))
}

// arrange brings a group that this node leads in line with its record, and then lets the leaving
// replicas go. It is tried again for as long as the two differ.
func (s *Service) arrange(id router.QueueID) {
	q, d := s.router.View().QueueByID(id), s.durableReplica(id)
	if !misarranged(q, d) {
		return
	}
	defer s.noted.Add(id)
	ctx, cancel := context.WithTimeout(s.ctx, arrangePatience)
	defer cancel()
	outdated := func() bool {
		now := s.router.View().QueueByID(id)
		return now == nil || now.Arranged != q.Arranged || !s.node.Metadata.Leased()
	}
	s.spawn(func() {
		defer cancel()
		_ = poll(ctx, recordPause, outdated) // either way the attempt is over
	})
	// Once the record is settled, no later leader with a lease can act on an older one.
	if s.node.Metadata.Barrier(ctx) != nil || outdated() {
		return
	}
	err := d.Group().Reconfigure(ctx, q.Replicas, nil)
	if err == nil && len(q.Leaving) > 0 {
		// Their data goes next, which a deposed leader's idea of the group must not decide.
		if err = d.Group().Verify(ctx); err == nil {
			err = s.router.Rearrange(ctx, router.Rearrangement{From: q, Home: q.Home, Replicas: q.Replicas})
		}
	}
	if err != nil {
		s.logger.Debug("a queue's replicas are not yet where they should be", "queue", id, "reason", err)
	}
}

// condemn stops one of this node's replicas for the rest of the run, and has a new one take its place.
// Its files stay until that one votes. It does not block.
func (s *Service) condemn(key wal.Key) {
	s.mu.Lock()
	s.condemned[key] = true
	s.mu.Unlock()
	s.unreconciled.Add(router.QueueID(key.Group))
}

func (s *Service) isCondemned(key wal.Key) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.condemned[key]
}

// renew gives this node a new replica of a queue, if the one that it should have is condemned. A record
// that changes meanwhile is reconciled, which calls it again.
func (s *Service) renew(id router.QueueID) {
	q := s.router.View().QueueByID(id)
	if q == nil {
		return
	}
	old, _ := q.ReplicaOn(s.node.ID())
	i := slices.Index(q.Replicas, old)
	if i < 0 || !s.isCondemned(keyOf(id, old)) {
		return
	}
	change := router.Rearrangement{From: q, Home: q.Home, Replicas: slices.Clone(q.Replicas), Leaving: append(slices.Clip(q.Leaving), old)}
	change.Replicas[i].Number = 0
	if err := s.router.Rearrange(s.ctx, change); err != nil && s.ctx.Err() == nil {
		s.logger.Error("cannot have a replica replaced", "vhost", q.Vhost, "queue", q.Name, "error", err)
	}
}
