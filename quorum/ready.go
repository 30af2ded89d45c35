package quorum

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const conditionPause = 100 * time.Millisecond

// Ready reports whether, at some time since the start, this node has been a caught-up voter in the
// metadata and in each of its queues that has a leader, with no queue still waiting for a lost replica
// to be made again. From then on it is safe to stop the next node.
func (s *Service) Ready() bool {
	if s.ready.Load() {
		return true
	}
	if !s.started.Load() || !s.node.Metadata.CaughtUp() || !s.unreconciled.Idle() || !s.unremoved.Idle() {
		return false
	}
	members, view := s.members(), s.router.View()
	for q := range view.Queues() {
		if !s.caughtUp(q) {
			return false
		}
	}
	if !placement.Sound(members, view.Queues()) {
		return false
	}
	s.ready.Store(true)
	s.tellCondition()
	return true
}

func (s *Service) caughtUp(q *router.Queue) bool {
	leader := s.Leader(q.ID)
	led := leader != 0 && s.alive(leader)
	self, holds := q.ReplicaOn(s.node.ID())
	if !holds || !slices.Contains(q.Replicas, self) {
		// The copy that a wiped node had may be on its way to another one.
		gone := func(id cluster.ReplicaID) bool { return s.node.Peers.Peer(id.Node).Banned }
		down := func(id cluster.ReplicaID) bool { return !s.alive(id.Node) }
		return !led || !slices.ContainsFunc(q.Leaving, gone) || slices.ContainsFunc(q.Replicas, down)
	}
	d := s.durableReplica(q.ID)
	if d == nil || d.Self != self || d.Group() == nil {
		return !led && s.stranded(keyOf(q.ID, self))
	}
	// A replica that its leader has yet to add knows only the founders, which may be long gone.
	return d.Group().CaughtUp() || d.Group().Leaderless() && (!led || !placement.Quorate(q, s.alive))
}

// tellCondition tells the peers how willing this node is to lead.
func (s *Service) tellCondition() {
	s.conditionMu.Lock()
	defer s.conditionMu.Unlock()
	switch {
	case s.retiring.Load() || s.started.Load() && s.Drained(s.node.ID()):
		s.node.Groups.SetCondition(cluster.Draining)
	case s.ready.Load():
		s.node.Groups.SetCondition(cluster.Healthy)
	default:
		s.node.Groups.SetCondition(cluster.Starting)
	}
}

func (s *Service) watchCondition() {
	s.every(conditionPause, func() {
		s.Ready()
		s.tellCondition()
	})
}
