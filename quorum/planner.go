package quorum

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const (
	planInterval = 200 * time.Millisecond
	// planTimeout bounds the wait for one step of a plan. The next plan starts from what took effect.
	planTimeout = 10 * time.Second
	// rearrangementsPerCommand keeps a command's apply short.
	rearrangementsPerCommand = 1024
)

// A Planner decides which nodes hold each queue. It places new queues and, while its node leads the metadata,
// keeps the records of the others in line with the members. Each queue's leader then moves the replicas.
type Planner struct {
	node   *cluster.Node
	router *router.Router
	logger *slog.Logger
	placed atomic.Uint64 // counts the queues that this node has placed

	// What the last plan that was carried out saw. Only plan touches these.
	view    *router.View
	members []placement.Member
	lost    map[router.QueueID]bool
}

// membersOf returns the cluster's members as placement sees them.
func membersOf(node *cluster.Node) (members []placement.Member) {
	for _, m := range node.Members.List() {
		peer := node.Peers.Peer(m.ID)
		members = append(members, placement.Member{
			ID: m.ID, Zone: m.Zone, MemberState: node.Members.State(m.ID),
			Up: isUp(peer), Healthy: peer.Alive && peer.Condition == cluster.Healthy,
		})
	}
	return members
}

// Place chooses a new queue's nodes.
func (p *Planner) Place(settings router.Settings, replicated bool) router.Placement {
	self := p.node.ID()
	chosen := router.Placement{Home: self, Incarnation: p.node.Incarnation()}
	if replicated {
		turn := uint64(self) + p.placed.Add(1)
		chosen.Replicas = placement.New(membersOf(p.node), self, settings, turn, p.router.View().Queues())
		chosen.Home = chosen.Replicas[0]
	}
	return chosen
}

// plan takes one step, if this node leads the metadata and something has changed since the last.
func (p *Planner) plan(ctx context.Context) {
	if !p.node.Metadata.Leading() || !p.node.Metadata.Leased() {
		p.view = nil
		return
	}
	view, members := p.router.View(), membersOf(p.node)
	anyLeaving := slices.ContainsFunc(members, func(m placement.Member) bool { return m.Leaving })
	if view == p.view && slices.Equal(members, p.members) && !anyLeaving {
		return
	}
	p.view, p.members = view, members
	if err := p.step(ctx); err != nil {
		p.view = nil
	}
}

func (p *Planner) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	p.reportLost()
	changes, balanced := placement.Plan(p.members, p.view.Queues())
	if err := p.rearrange(ctx, changes); err != nil {
		return err
	}
	for _, m := range p.members {
		if m.Leaving && !holdsReplicas(p.view, m.ID) {
			p.node.Members.Expel(m.ID)
		} else if balanced && m.NeedsRebalancing && m.Up && !m.Drained && !m.Leaving {
			if err := p.node.Members.Change(ctx, cluster.MarkRebalanced, m.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Planner) rearrange(ctx context.Context, changes []router.PlacementChange) error {
	for batch := range slices.Chunk(changes, rearrangementsPerCommand) {
		p.logger.Info("rearranging queues", "count", len(batch))
		if err := p.router.ChangePlacement(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}

// placeAllHere makes this node the only replica in the record of every replicated queue.
func (p *Planner) placeAllHere(ctx context.Context) error {
	view, err := p.router.Current(ctx)
	if err != nil {
		return err
	}
	var changes []router.PlacementChange
	for q := range view.Queues() {
		if len(q.Replicas) > 0 {
			self, _ := q.ReplicaOn(p.node.ID())
			self.Node = p.node.ID()
			changes = append(changes, router.PlacementChange{From: q, Home: self.Node, Replicas: []cluster.ReplicaID{self}})
		}
	}
	return p.rearrange(ctx, changes)
}

// reportLost names each queue that has no copy left, once. Its record stays, so that its publishers
// get no confirm until somebody has seen the loss, and has revived or deleted the queue.
func (p *Planner) reportLost() {
	reported := p.lost
	p.lost = map[router.QueueID]bool{}
	for q := range p.view.Queues() {
		if !placement.Lost(q, p.members) {
			continue
		}
		p.lost[q.ID] = true
		if !reported[q.ID] {
			p.logger.Error("a queue has lost every replica, and all its messages: revive it empty, or delete it", "vhost", q.Vhost, "queue", q.Name)
		}
	}
}

func holdsReplicas(view *router.View, node cluster.NodeID) bool {
	for q := range view.Queues() {
		if _, holds := q.ReplicaOn(node); holds {
			return true
		}
	}
	return false
}

// isUp reports whether a node can do a replica's work: it is heard, and its disk finishes writes.
func isUp(peer cluster.Peer) bool { return peer.Alive && peer.Condition != cluster.DiskStalled }
