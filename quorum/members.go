package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const progressPause = 50 * time.Millisecond

func (s *Service) member(ctx context.Context, name string) (cluster.NodeID, error) {
	if err := s.node.Metadata.AwaitLease(ctx); err != nil {
		return 0, err
	}
	for _, m := range s.node.Members.List() {
		if m.Name == name {
			return m.ID, nil
		}
	}
	return 0, fault.Errorf(fault.NotFound, "no node '%s'", name)
}

func (s *Service) isMember(node cluster.NodeID) bool {
	return slices.ContainsFunc(s.node.Members.List(), func(m cluster.Member) bool { return m.ID == node })
}

// Drain has a node hand over its leaderships and close its clients, until it is revived or restarts.
// It keeps its replicas. Drain returns when the node leads no queue that another could.
func (s *Service) Drain(ctx context.Context, name string) error {
	node, err := s.member(ctx, name)
	if err != nil {
		return err
	}
	if err := s.node.Members.Change(ctx, cluster.Drain, node); err != nil {
		return err
	}
	fit := func(id cluster.ReplicaID) bool {
		peer := s.node.Peers.Peer(id.Node)
		return id.Node != node && peer.Alive && peer.Condition == cluster.Healthy
	}
	return poll(ctx, progressPause, func() bool {
		peer := s.node.Peers.Peer(node)
		if !peer.Alive || !s.Drained(node) {
			return true
		}
		for q := range s.router.View().Queues() {
			if s.Leader(q.ID) == node && slices.ContainsFunc(q.Replicas, fit) && placement.Quorate(q, s.alive) {
				return false
			}
		}
		return peer.Condition >= cluster.Draining
	})
}

func (s *Service) alive(node cluster.NodeID) bool { return s.node.Peers.Peer(node).Alive }

// Revive ends a node's drain, or calls off a Forget that has not finished.
func (s *Service) Revive(ctx context.Context, name string) error {
	node, err := s.member(ctx, name)
	if err != nil {
		return err
	}
	return s.node.Members.Change(ctx, cluster.Revive, node)
}

// Drained reports whether a member is out of service, as one is that is being forgotten.
func (s *Service) Drained(node cluster.NodeID) bool {
	duty := s.node.Members.State(node)
	return duty.Drained || duty.Leaving
}

// Forget removes a node, running or not, from the cluster for good. Its replicas move to other nodes
// first, which goes on if ctx ends. A node that is asked to forget itself answers just before it stops.
func (s *Service) Forget(ctx context.Context, name string) error {
	node, err := s.member(ctx, name)
	if err != nil {
		return err
	}
	if err = s.checkForget(node); err == nil {
		if err = s.node.Members.Change(ctx, cluster.Decommission, node); err != nil && !errors.Is(err, cluster.ErrLastMember) {
			return err
		}
	}
	if err != nil {
		return fault.Errorf(fault.PreconditionFailed, "cannot forget node '%s': %v", name, err)
	}
	err = poll(ctx, progressPause, func() bool {
		return !s.node.Members.State(node).Leaving || !s.isMember(node) || node == s.node.ID() && !holdsReplicas(s.router.View(), node)
	})
	if err == nil && !s.node.Members.State(node).Leaving && s.isMember(node) {
		return fault.Errorf(fault.PreconditionFailed, "node '%s' was revived before it was forgotten", name)
	}
	return err
}

// checkForget refuses what could not finish.
func (s *Service) checkForget(node cluster.NodeID) error {
	staying, running := 0, 0
	for _, m := range s.members() {
		if m.ID != node && !m.Leaving {
			if staying++; m.Up {
				running++
			}
		}
	}
	if staying > 0 && 2*running <= staying {
		return fmt.Errorf("only %d of the %d nodes that would stay are running", running, staying)
	}
	for q := range s.router.View().Queues() {
		if _, holds := q.ReplicaOn(node); holds && !placement.Quorate(q, s.alive) {
			return fmt.Errorf("%s has no majority without the nodes that are down: start them, or delete the queue", q)
		}
	}
	return nil
}

// Rebalance has the replicas and the leaderships spread evenly over the nodes that are in service. It
// returns once that is under way.
func (s *Service) Rebalance(ctx context.Context) error {
	if err := s.node.Metadata.AwaitLease(ctx); err != nil {
		return err
	}
	var nodes []cluster.NodeID
	for _, m := range s.members() {
		if m.Up && !s.Drained(m.ID) {
			nodes = append(nodes, m.ID)
		}
	}
	return s.node.Members.Change(ctx, cluster.RequestRebalancing, nodes...)
}

// Critical returns the queues that would have no majority if a node stopped now.
func (s *Service) Critical(node cluster.NodeID) (queues []*router.Queue) {
	counts := map[cluster.NodeID]bool{}
	for _, m := range s.members() {
		counts[m.ID] = m.ID != node && m.Up && s.node.Peers.Peer(m.ID).Condition != cluster.Starting
	}
	for q := range s.router.View().Queues() {
		if _, holds := q.ReplicaOn(node); holds && !placement.Quorate(q, func(id cluster.NodeID) bool { return counts[id] }) {
			queues = append(queues, q)
		}
	}
	return queues
}

// Retire starts to hand over this node's leaderships, for the rest of its run.
func (s *Service) Retire() {
	s.retiring.Store(true)
	s.tellCondition()
}

// Flush returns when the queues have answered all that this node has sent them.
func (s *Service) Flush(ctx context.Context) error {
	for _, l := range s.allLanes() {
		l.mu.Lock()
		l.seal(false)
		last := l.numbered
		l.mu.Unlock()
		if err := l.awaitAnswer(ctx, last); err != nil {
			return err
		}
	}
	return nil
}
