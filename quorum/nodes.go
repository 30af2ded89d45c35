package quorum

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const progressInterval = 50 * time.Millisecond

// Nodes is what an operator does with the cluster's members, with regard to the queues on them.
type Nodes struct {
	node    *cluster.Node
	router  *router.Router
	leaders *Leaders
	audit   *audit.Recorder
}

func aliveIn(peers *cluster.Peers) func(cluster.NodeID) bool {
	return func(node cluster.NodeID) bool { return peers.Peer(node).Alive }
}

func outOfService(state cluster.MemberState) bool { return state.Drained || state.Leaving }

func (n *Nodes) member(ctx context.Context, name string) (cluster.NodeID, error) {
	if err := n.node.Metadata.AwaitLease(ctx); err != nil {
		return 0, err
	}
	for _, m := range n.node.Members.List() {
		if m.Name == name {
			return m.ID, nil
		}
	}
	return 0, fault.Errorf(fault.NotFound, "no node '%s'", name)
}

func (n *Nodes) isMember(node cluster.NodeID) bool {
	return slices.ContainsFunc(n.node.Members.List(), func(m cluster.Member) bool { return m.ID == node })
}

// change commits an operator's command, and records it then: what it starts goes on whether or not its caller waits.
func (n *Nodes) change(ctx context.Context, change cluster.MemberChange, kind event.Kind, name string, nodes ...cluster.NodeID) error {
	err := n.node.Members.Change(ctx, change, nodes...)
	if err == nil {
		n.audit.Record(ctx, event.Event{Kind: kind, Name: name, Class: event.Administration})
	}
	return err
}

// Drain has a node hand over its leaderships and close its clients, until it is revived or restarts.
// It keeps its replicas. Drain returns when the node leads no queue that another could.
func (n *Nodes) Drain(ctx context.Context, name string) error {
	node, err := n.member(ctx, name)
	if err != nil {
		return err
	}
	if err := n.change(ctx, cluster.Drain, event.NodeDrained, name, node); err != nil {
		return err
	}
	healthy := func(id cluster.ReplicaID) bool {
		peer := n.node.Peers.Peer(id.Node)
		return id.Node != node && peer.Alive && peer.Condition == cluster.Healthy
	}
	return work.Poll(ctx, progressInterval, func() bool {
		peer := n.node.Peers.Peer(node)
		if !peer.Alive || !n.Drained(node) {
			return true
		}
		for q := range n.router.View().Queues() {
			if n.leaders.Of(q.ID) == node && slices.ContainsFunc(q.Replicas, healthy) && placement.HasQuorum(q, aliveIn(n.node.Peers)) {
				return false
			}
		}
		return peer.Condition >= cluster.Draining
	})
}

// Revive ends a node's drain, or calls off a Forget that has not finished.
func (n *Nodes) Revive(ctx context.Context, name string) error {
	node, err := n.member(ctx, name)
	if err != nil {
		return err
	}
	return n.change(ctx, cluster.Revive, event.NodeRevived, name, node)
}

// Drained reports whether a member is out of service, as one is that is being forgotten.
func (n *Nodes) Drained(node cluster.NodeID) bool {
	return outOfService(n.node.Members.State(node))
}

// Forget removes a node, running or not, from the cluster for good. Its replicas move to other nodes
// first, which goes on if ctx ends. A node that is asked to forget itself answers just before it stops.
func (n *Nodes) Forget(ctx context.Context, name string) error {
	node, err := n.member(ctx, name)
	if err != nil {
		return err
	}
	if err = n.checkForget(node); err == nil {
		if err = n.change(ctx, cluster.Decommission, event.NodeForgotten, name, node); err != nil && !errors.Is(err, cluster.ErrLastMember) {
			return err
		}
	}
	if err != nil {
		return fault.Errorf(fault.PreconditionFailed, "cannot forget node '%s': %v", name, err)
	}
	err = work.Poll(ctx, progressInterval, func() bool {
		return !n.node.Members.State(node).Leaving || !n.isMember(node) || node == n.node.ID() && !holdsReplicas(n.router.View(), node)
	})
	if err == nil && !n.node.Members.State(node).Leaving && n.isMember(node) {
		return fault.Errorf(fault.PreconditionFailed, "node '%s' was revived before it was forgotten", name)
	}
	return err
}

// checkForget refuses what could not finish.
func (n *Nodes) checkForget(node cluster.NodeID) error {
	staying, running := 0, 0
	for _, m := range membersOf(n.node) {
		if m.ID != node && !m.Leaving {
			staying++
			if m.Up {
				running++
			}
		}
	}
	if staying > 0 && 2*running <= staying {
		return fmt.Errorf("only %d of the %d nodes that would stay are running", running, staying)
	}
	for q := range n.router.View().Queues() {
		if _, holds := q.ReplicaOn(node); holds && !placement.HasQuorum(q, aliveIn(n.node.Peers)) {
			return fmt.Errorf("%s has no majority without the nodes that are down: start them, or revive or delete the queue", q)
		}
	}
	return nil
}

// Rebalance has the replicas and the leaderships spread evenly over the nodes that are in service. It
// returns once that is under way.
func (n *Nodes) Rebalance(ctx context.Context) error {
	if err := n.node.Metadata.AwaitLease(ctx); err != nil {
		return err
	}
	var nodes []cluster.NodeID
	for _, m := range membersOf(n.node) {
		if m.Up && !n.Drained(m.ID) {
			nodes = append(nodes, m.ID)
		}
	}
	return n.change(ctx, cluster.RequestRebalancing, event.ClusterRebalanced, "", nodes...)
}

// Critical returns the queues that would have no majority if a node stopped now.
func (n *Nodes) Critical(node cluster.NodeID) []*router.Queue {
	return n.criticalWithout(func(m placement.Member) bool { return m.ID == node })
}

// CriticalInZone returns the queues that would have no majority if all the nodes of a zone stopped now.
func (n *Nodes) CriticalInZone(zone string) []*router.Queue {
	return n.criticalWithout(func(m placement.Member) bool { return m.Zone == zone })
}

func (n *Nodes) criticalWithout(stops func(placement.Member) bool) (queues []*router.Queue) {
	var stopping []cluster.NodeID
	counts := map[cluster.NodeID]bool{}
	for _, m := range membersOf(n.node) {
		if stops(m) {
			stopping = append(stopping, m.ID)
		} else {
			counts[m.ID] = m.Up && n.node.Peers.Peer(m.ID).Condition != cluster.Starting
		}
	}
	for q := range n.router.View().Queues() {
		affected := slices.ContainsFunc(stopping, func(node cluster.NodeID) bool {
			_, holds := q.ReplicaOn(node)
			return holds
		})
		if affected && !placement.HasQuorum(q, func(id cluster.NodeID) bool { return counts[id] }) {
			queues = append(queues, q)
		}
	}
	return queues
}
