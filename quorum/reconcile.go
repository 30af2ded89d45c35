package quorum

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/quorum/internal/wal"
	"github.com/warrenmq/warren/router"
)

// patrolPause is how often the node looks for what no event announces: silence, and dead bytes.
const patrolPause = time.Second

func (s *Service) replica(id router.QueueID) *replica.Replica {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if d := s.durable[id]; d != nil {
		return &d.Replica
	}
	if m := s.memory[id]; m != nil {
		return &m.Replica
	}
	return nil
}

func (s *Service) durableReplica(id router.QueueID) *replica.Durable {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.durable[id]
}

func (s *Service) durables() map[router.QueueID]*replica.Durable {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.durable)
}

func (s *Service) hosted() []router.QueueID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(s.durable)), maps.Keys(s.memory))
}

// reconcile closes the difference between what the metadata says of a queue and what this node runs.
func (s *Service) reconcile(id router.QueueID) {
	defer s.reconciled.Notify()
	view := s.router.View()
	q, r := view.QueueByID(id), s.replica(id)
	switch {
	case view.Removed(id): // only a committed removal deletes data, never a record that seems to be missing
		s.discard(id)
	case q == nil:
	case r != nil:
		r.Poke()
	case len(q.Replicas) > 0:
		s.startDurable(q)
	case q.Home != s.node.ID():
	case q.Run != s.node.Run():
		s.unremoved.Add(id)
	default:
		m := replica.NewMemory(host{s.node, s}, id)
		s.mu.Lock()
		s.memory[id] = m
		s.mu.Unlock()
		m.Start()
	}
}

func (s *Service) startDurable(q *router.Queue) {
	i := slices.IndexFunc(q.Replicas, func(r cluster.ReplicaID) bool { return r.Node == s.node.ID() })
	if i < 0 {
		return
	}
	self := q.Replicas[i]
	d := replica.NewDurable(host{s.node, s}, q.ID, self, s.log.Store(wal.Key{Group: uint64(q.ID), Replica: self.Number}))
	s.mu.Lock()
	s.durable[q.ID] = d
	s.mu.Unlock()
	if err := d.Start(s.node, q.Founders, s.shipper(q.ID)); err != nil {
		s.fail(fmt.Errorf("cannot start the replica of %q: %w", q.String(), err))
	}
}

// stopReplica stops this node's replica of a queue, if it has one, and keeps its data.
func (s *Service) stopReplica(id router.QueueID) {
	s.mu.Lock()
	d, m := s.durable[id], s.memory[id]
	delete(s.durable, id)
	delete(s.memory, id)
	s.mu.Unlock()
	if d != nil {
		d.Stop()
	}
	if m != nil {
		m.Stop()
	}
}

// discard lets go of all that this node has of a removed queue.
func (s *Service) discard(id router.QueueID) {
	s.removals.Store(true)
	s.mu.Lock()
	l, d, inMemory := s.lanes[id], s.durable[id], s.memory[id] != nil
	delete(s.lanes, id)
	delete(s.leaders, id)
	s.mu.Unlock()
	s.stopReplica(id)
	if l != nil {
		l.post(nil)
	}
	var keys []wal.Key
	if d != nil {
		keys = []wal.Key{{Group: uint64(id), Replica: d.Self.Number}}
	} else if !inMemory && !s.ready.Load() { // it may have been removed while this node was down
		keys = slices.DeleteFunc(s.log.Keys(), func(key wal.Key) bool { return key.Group != uint64(id) })
	}
	for _, key := range keys {
		if err := s.log.Drop(key); err != nil {
			s.fail(err)
		}
	}
}

func (s *Service) removeRecord(id router.QueueID) {
	if err := s.router.RemoveQueues(s.ctx, id); err != nil && s.ctx.Err() == nil {
		s.logger.Error("cannot remove the record of a queue that is gone", "queue", id, "error", err)
	}
}

func (s *Service) snapshot(id router.QueueID) {
	if d := s.durableReplica(id); d != nil && d.Group() != nil {
		if err := d.Group().Snapshot(); err != nil {
			s.logger.Debug("no snapshot was taken", "queue", id, "reason", err) // whoever wants one asks again
		}
	}
}

// A standing is what the leaders' decisions about a peer's lanes and queues depend on.
type standing struct {
	run    uint64
	silent bool
}

func (s *Service) patrol() {
	ticker := time.NewTicker(patrolPause)
	defer ticker.Stop()
	var known map[cluster.NodeID]standing
	for lastRound := time.Now(); ; {
		standings := map[cluster.NodeID]standing{}
		for _, member := range s.node.Members() {
			peer := s.node.Peer(member.ID)
			standings[member.ID] = standing{peer.Run, peer.Silent >= replica.Grace}
		}
		due := time.Since(lastRound) >= replica.Grace
		changed := !maps.Equal(standings, known)
		if changed || due {
			s.removeOrphans()
			known, lastRound = standings, time.Now()
		}
		if changed || due && s.removals.Swap(false) {
			s.unreconciled.Add(s.hosted()...)
		}
		select {
		case <-s.ctx.Done():
			return
		case <-s.peerChanged:
		case <-ticker.C:
			for id, d := range s.durables() {
				if d.Stale() {
					s.unsnapshotted.Add(id)
				}
			}
		}
	}
}

// orphaned reports whether a queue was kept in the memory of a node that has since died.
func (s *Service) orphaned(q *router.Queue) bool {
	if len(q.Replicas) > 0 {
		return false
	}
	home := s.node.Peer(q.Home)
	return home.Run > q.Run || home.Silent >= replica.Grace
}

// removeOrphans is left to one node, which has a majority in sight.
func (s *Service) removeOrphans() {
	if !s.node.LeadsMetadata() {
		return
	}
	for q := range s.router.View().Queues() {
		if s.orphaned(q) {
			s.unremoved.Add(q.ID)
		}
	}
}
