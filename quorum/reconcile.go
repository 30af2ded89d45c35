package quorum

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/tick"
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
	case len(q.Replicas) > 0:
		s.reconcileDurable(q)
	case r != nil:
		r.Poke()
	case q.Home != s.node.ID():
	case q.Incarnation != s.node.Incarnation():
		s.unremoved.Add(id)
	default:
		m := replica.NewMemory(host{s.node, s}, id)
		s.mu.Lock()
		s.memory[id] = m
		s.mu.Unlock()
		m.Start()
	}
}

func (s *Service) reconcileDurable(q *router.Queue) {
	self, wanted := q.ReplicaOn(s.node.ID())
	if wanted && s.isCondemned(keyOf(q.ID, self)) {
		wanted = false
		s.unrenewed.Add(q.ID)
	}
	if d := s.durableReplica(q.ID); d != nil && (!wanted || d.Self != self || d.Halted()) {
		s.stopReplica(q.ID)
	}
	// A replica's number is the index of the change that made it, so a record that is newer has let it go.
	s.drop(q.ID, func(key wal.Key) bool {
		id := cluster.ReplicaID{Node: s.node.ID(), Number: key.Replica}
		return key.Replica < q.Arranged && !slices.Contains(q.Replicas, id) && !slices.Contains(q.Leaving, id)
	})
	if wanted && s.durableReplica(q.ID) == nil && s.usable(q, self) {
		s.startDurable(q, self)
	}
	if d := s.durableReplica(q.ID); d != nil && d.Group() != nil {
		d.Group().Prefer(q.Home)
		if d.Poke(); misarranged(q, d) {
			s.unarranged.Add(q.ID)
		}
	}
}

func (s *Service) startDurable(q *router.Queue, self cluster.ReplicaID) {
	d := replica.NewDurable(s.ctx, host{s.node, s}, q.ID, self, s.log.Store(keyOf(q.ID, self)))
	s.mu.Lock()
	s.durable[q.ID] = d
	s.noteStored(keyOf(q.ID, self))
	s.mu.Unlock()
	if err := d.Start(s.node, q.Founders, s.shipper(q.ID), func() { s.unreconciled.Add(q.ID) }); err != nil {
		s.fail(fmt.Errorf("cannot start the replica of %q: %w", q.String(), err))
	}
}

// noteStored says that a replica may have data in the log. It needs s.mu.
func (s *Service) noteStored(key wal.Key) {
	if id := router.QueueID(key.Group); !slices.Contains(s.stored[id], key) {
		s.stored[id] = append(s.stored[id], key)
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
	l := s.lanes[id]
	delete(s.lanes, id)
	delete(s.leaders, id)
	s.mu.Unlock()
	s.stopReplica(id)
	if l != nil {
		l.post(nil)
	}
	s.drop(id, func(wal.Key) bool { return true })
}

// drop frees the data of those of a queue's replicas that are gone. They must have stopped.
func (s *Service) drop(id router.QueueID, gone func(wal.Key) bool) {
	s.mu.RLock()
	keys := s.stored[id]
	s.mu.RUnlock()
	var kept []wal.Key
	for _, key := range keys {
		if !gone(key) {
			kept = append(kept, key)
		} else if err := s.log.Drop(key); err != nil {
			s.fail(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stored[id] = kept; kept == nil {
		delete(s.stored, id)
	}
}

func (s *Service) removeRecord(id router.QueueID) {
	if err := s.router.RemoveQueues(s.ctx, id); err != nil && s.ctx.Err() == nil {
		s.logger.Error("cannot remove the record of a queue that is gone", "queue", id, "error", err)
	}
}

func (s *Service) snapshot(id router.QueueID) {
	defer s.noted.Add(id)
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
	timer := time.NewTimer(tick.Until(patrolPause))
	defer timer.Stop()
	var known map[cluster.NodeID]standing
	for lastRound := time.Now(); ; {
		standings := map[cluster.NodeID]standing{}
		for _, member := range s.node.Members.List() {
			if _, ok := known[member.ID]; !ok {
				s.announceTo(member.ID) // it was told of no election between its link and its admission
			}
			peer := s.node.Peers.Peer(member.ID)
			standings[member.ID] = standing{peer.Incarnation, peer.Silent >= replica.Grace}
		}
		due := time.Since(lastRound) >= replica.Grace
		changed := !maps.Equal(standings, known)
		if changed || due {
			s.removeOrphans()
			known, lastRound = standings, time.Now()
		}
		if due {
			s.noted.Add(s.hosted()...) // in case an event was missed
		}
		if changed || due && s.removals.Swap(false) {
			s.unreconciled.Add(s.hosted()...)
		}
		select {
		case <-s.ctx.Done():
			return
		case <-s.peerChanged:
		case <-timer.C:
			timer.Reset(tick.Until(patrolPause))
			s.revisit()
		}
	}
}

// revisit asks for what the noted queues lack. An attempt to give it to them notes them again, and an idle
// queue is seldom noted.
func (s *Service) revisit() {
	for id := range s.noted.Take() {
		d := s.durableReplica(id)
		if d != nil && d.Stale() {
			s.unsnapshotted.Add(id)
		}
		if misarranged(s.router.View().QueueByID(id), d) {
			s.unarranged.Add(id)
		}
	}
}

// orphaned reports whether a queue was kept in the memory of a node that has since died.
func (s *Service) orphaned(q *router.Queue) bool {
	if len(q.Replicas) > 0 {
		return false
	}
	home := s.node.Peers.Peer(q.Home)
	return home.Incarnation > q.Incarnation || home.Silent >= replica.Grace
}

// removeOrphans is left to one node, which has a majority in sight.
func (s *Service) removeOrphans() {
	if !s.node.Metadata.Leading() {
		return
	}
	for q := range s.router.View().Queues() {
		if s.orphaned(q) {
			s.unremoved.Add(q.ID)
		}
	}
}
