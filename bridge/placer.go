package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/bridge/internal/placement"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

const (
	// moveAfter is how long a node must be out of the leader's reach to lose its links. It outlasts the node's last
	// lease, which is 0.8 s, and leaseGrace.
	moveAfter = 2 * time.Second
	// maxStepGap is the longest that the leader may go without looking at a node, and still count the time.
	maxStepGap = 1500 * time.Millisecond
)

// A placer proposes the changes to the table: as the metadata's leader for all links, and otherwise for this node's.
type placer struct {
	service *Service
	wake    chan struct{}

	// awaySince is when this node, as the leader with a lease, first missed each node that it has missed ever since.
	awaySince map[cluster.NodeID]time.Duration
	lastStep  time.Duration
	// settled is what the last decision that changed nothing was made from.
	settled struct {
		table placement.Table
		links *linkSet
		nodes []placement.Node
	}
}

func (p *placer) init(s *Service) {
	p.service, p.wake, p.awaySince = s, make(chan struct{}, 1), map[cluster.NodeID]time.Duration{}
}

func (p *placer) run() { p.service.loop(p.wake, p.step) }

// step waits for its changes, so that the next step does not repeat them.
func (p *placer) step(ctx context.Context) {
	s, metadata := p.service, p.service.config.Node.Metadata
	now, leading := s.config.Node.Peers.Elapsed(), metadata.Leading() && metadata.Leased()
	if !leading || now-p.lastStep > maxStepGap {
		clear(p.awaySince)
	}
	p.lastStep = now
	changes := s.supervisor.requests()
	if leading {
		changes = append(changes, p.lead(now)...)
	}
	if s.supervisor.drained.Load() {
		changes = append(changes, p.handOver()...)
	}
	if err := s.commit(ctx, changes); err != nil && ctx.Err() == nil {
		s.config.Logger.Debug("cannot yet place links", "error", err)
	}
}

func (p *placer) lead(now time.Duration) []placement.Change {
	table, plans := *p.service.table.Load(), p.service.catalog.latest()
	nodes := withFormerMembers(p.members(), table)
	p.markGone(nodes, now)
	if table == p.settled.table && plans.linkSet == p.settled.links && slices.Equal(nodes, p.settled.nodes) {
		return nil
	}
	changes := placement.Decide(table, toPlace(plans), nodes)
	if len(changes) == 0 {
		p.settled.table, p.settled.links, p.settled.nodes = table, plans.linkSet, nodes
	}
	return changes
}

// markGone turns the nodes that have been away for long enough from Unfit to Gone.
func (p *placer) markGone(nodes []placement.Node, now time.Duration) {
	away := map[cluster.NodeID]time.Duration{}
	for i, n := range nodes {
		if peer := p.service.config.Node.Peers.Peer(n.Node); peer.Alive && peer.Condition != cluster.DiskStalled {
			continue
		}
		since, known := p.awaySince[n.Node]
		if !known {
			since = now
		}
		away[n.Node] = since
		if now-since >= moveAfter {
			nodes[i].Fitness = placement.Gone
		}
	}
	p.awaySince = away
}

// handOver returns the changes that move this node's links, which it must have stopped.
func (p *placer) handOver() []placement.Change {
	s, table, nodes := p.service, *p.service.table.Load(), p.members()
	if table.Len() == 0 {
		return nil
	}
	for i := range nodes {
		if nodes[i].Node == s.self.Node {
			nodes[i].Fitness = placement.Gone
		}
	}
	return slices.DeleteFunc(placement.Decide(table, toPlace(s.catalog.latest()), nodes), func(c placement.Change) bool {
		return table.Get(c.Link).Process != s.self
	})
}

func (p *placer) members() (nodes []placement.Node) {
	node := p.service.config.Node
	members := node.Members.List()
	for _, m := range members {
		peer, fitness := node.Peers.Peer(m.ID), placement.Healthy
		switch {
		case !peer.Alive, peer.Condition == cluster.DiskStalled, 2*(peer.Reach+1) <= len(members), p.service.outOfService(m.ID):
			fitness = placement.Unfit
		case peer.Condition == cluster.Draining:
			fitness = placement.Draining
		case peer.Condition == cluster.Starting:
			fitness = placement.Starting
		}
		nodes = append(nodes, placement.Node{Process: placement.Process{Node: m.ID, Incarnation: peer.Incarnation}, Fitness: fitness})
	}
	return nodes
}

func (s *Service) outOfService(id cluster.NodeID) bool {
	state := s.config.Node.Members.State(id)
	return state.Drained || state.Leaving
}

// withFormerMembers adds the nodes that have links and have been replaced or forgotten.
func withFormerMembers(nodes []placement.Node, table placement.Table) []placement.Node {
	for a := range table.Values() {
		if !slices.ContainsFunc(nodes, func(n placement.Node) bool { return n.Node == a.Node }) {
			nodes = append(nodes, placement.Node{Process: a.Process, Fitness: placement.Unfit})
		}
	}
	return nodes
}

func toPlace(plans *plans) []placement.Link {
	links := make([]placement.Link, len(plans.links))
	for i, p := range plans.links {
		links[i] = placement.Link{ID: p.id, Paused: p.Paused, Near: homeOf(plans.view, p.From, p.To)}
	}
	return links
}

// homeOf returns the home of the first end that is a queue of this cluster, or 0.
func homeOf(view *router.View, ends ...End) cluster.NodeID {
	for _, end := range ends {
		if !end.Local() || end.Queue == "" {
			continue
		}
		if q, err := view.Queue(end.Vhost, end.Queue, router.Owner{}); err == nil {
			return q.Home
		}
	}
	return 0
}
