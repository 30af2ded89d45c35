package placement

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// maxMoving bounds the queues that are on their way to other nodes for the sake of zones or balance.
const maxMoving = 256

// A node is a member, with what the plan so far gives it.
type node struct {
	Member
	replicas, homes int
}

func (n *node) awaitsRebalancing() bool { return n.NeedsRebalancing && n.penalty() == 0 }

// A draft is a queue's record, as the plan so far changes it.
type draft struct {
	router.PlacementChange
	changed bool
}

type planner struct {
	nodes  []*node
	byID   map[cluster.NodeID]*node
	drafts []*draft
	moving int // queues that are on their way to other nodes, and can get there
}

// Plan returns the next changes. balanced says that every available member that needs rebalancing has its share.
func Plan(members []Member, queues iter.Seq[*router.Queue]) (changes []router.PlacementChange, balanced bool) {
	p := newPlanner(members, queues)
	p.repairAll()
	for _, d := range p.drafts {
		if len(d.Leaving) > 0 && p.canMove(d) {
			p.moving++
		}
	}
	p.spreadOverZones()
	if slices.ContainsFunc(p.nodes, (*node).awaitsRebalancing) {
		p.balanceReplicas()
		p.balanceHomes()
	}
	changes = p.changes()
	return changes, len(changes)+p.moving == 0
}

// NeedsNoRepair reports whether no queue needs a repair that could be made now.
func NeedsNoRepair(members []Member, queues iter.Seq[*router.Queue]) bool {
	p := newPlanner(members, queues)
	p.repairAll()
	return len(p.changes()) == 0
}

func newPlanner(members []Member, queues iter.Seq[*router.Queue]) *planner {
	p := &planner{byID: map[cluster.NodeID]*node{}}
	for _, m := range members {
		n := &node{Member: m}
		p.nodes, p.byID[m.ID] = append(p.nodes, n), n
	}
	for q := range queues {
		if len(q.Replicas) > 0 && !Lost(q, members) {
			p.add(q)
		}
	}
	return p
}

func (p *planner) changes() (changes []router.PlacementChange) {
	for _, d := range p.drafts {
		if d.changed {
			changes = append(changes, d.PlacementChange)
		}
	}
	return changes
}

func (p *planner) add(q *router.Queue) {
	p.drafts = append(p.drafts, &draft{PlacementChange: router.PlacementChange{From: q, Home: q.Home, Replicas: q.Replicas, Leaving: q.Leaving}})
	for _, id := range q.Replicas {
		if n := p.byID[id.Node]; n != nil {
			n.replicas++
			if id.Node == q.Home {
				n.homes++
			}
		}
	}
}

func on(replicas []cluster.ReplicaID, node cluster.NodeID) bool {
	return slices.ContainsFunc(replicas, func(id cluster.ReplicaID) bool { return id.Node == node })
}

func without(replicas []cluster.ReplicaID, id cluster.ReplicaID) []cluster.ReplicaID {
	return slices.DeleteFunc(slices.Clone(replicas), func(other cluster.ReplicaID) bool { return other == id })
}

// addReplica makes a queue want a replica on a node. One that is leaving there stays instead: a new one
// would have to stop it first, and its group may need it.
func (d *draft) addReplica(n *node) {
	id := cluster.ReplicaID{Node: n.ID}
	if on(d.Leaving, n.ID) {
		id, _ = (&router.Queue{Leaving: d.Leaving}).ReplicaOn(n.ID)
	}
	d.Replicas, d.Leaving, d.changed = append(slices.Clip(d.Replicas), id), without(d.Leaving, id), true
	n.replicas++
}

// retire marks a replica as leaving. If it is the queue's home, that passes to successor, or without one to
// the replica whose node is home to the fewest queues.
func (p *planner) retire(d *draft, id cluster.ReplicaID, successor *node) {
	d.Replicas, d.Leaving, d.changed = without(d.Replicas, id), append(slices.Clip(d.Leaving), id), true
	if n := p.byID[id.Node]; n != nil {
		n.replicas--
	}
	if d.Home == id.Node {
		p.setHome(d, cmp.Or(successor, p.leastHomes(d, func(*node) bool { return true })))
	}
}

func (p *planner) setHome(d *draft, to *node) {
	if n := p.byID[d.Home]; n != nil {
		n.homes--
	}
	d.Home, d.changed = to.ID, true
	to.homes++
}

// least returns the first of the eligible nodes that cost least, or nil.
func (p *planner) least(eligible func(*node) bool, compare func(a, b *node) int) (best *node) {
	for _, n := range p.nodes {
		if eligible(n) && (best == nil || compare(n, best) < 0) {
			best = n
		}
	}
	return best
}

func (p *planner) leastHomes(d *draft, eligible func(*node) bool) *node {
	return p.least(func(n *node) bool { return on(d.Replicas, n.ID) && eligible(n) },
		func(a, b *node) int { return cmp.Or(a.penalty()-b.penalty(), a.homes-b.homes) })
}

func (p *planner) repairAll() {
	for _, d := range p.drafts {
		p.repair(d)
	}
}

// repair brings a queue up to its size, and takes it off the nodes that have left or are leaving.
func (p *planner) repair(d *draft) {
	var unwanted []cluster.ReplicaID
	for _, id := range d.Replicas {
		if n := p.byID[id.Node]; n == nil || n.Leaving {
			unwanted = append(unwanted, id)
		}
	}
	free := func(n *node) bool { return !n.Leaving && !on(d.Replicas, n.ID) }
	lacksData := func(n *node) bool { return !on(d.Leaving, n.ID) }
	var successor *node
	staying := len(d.Replicas) - len(unwanted)
	for ; staying < d.From.Settings.GroupSize; staying++ {
		n := p.least(func(n *node) bool { return n.Up && free(n) }, func(a, b *node) int {
			return cmp.Or(falseFirst(lacksData(a), lacksData(b)), p.inZone(d, a)-p.inZone(d, b), a.penalty()-b.penalty(), a.replicas-b.replicas)
		})
		if n == nil {
			break
		}
		d.addReplica(n)
		successor = cmp.Or(successor, n)
	}
	// A copy that works is kept for as long as a member that is down could take its place.
	awaited := staying < d.From.Settings.GroupSize && slices.ContainsFunc(p.nodes, free)
	for _, id := range unwanted {
		if n := p.byID[id.Node]; staying > 0 && (n == nil || !n.Up || !awaited) {
			p.retire(d, id, successor)
		}
	}
}

// canMove reports whether a queue can move now: its replicas' nodes are up, and those that it is leaving are members.
func (p *planner) canMove(d *draft) bool {
	return !slices.ContainsFunc(d.Replicas, func(id cluster.ReplicaID) bool { return p.byID[id.Node] == nil || !p.byID[id.Node].Up }) &&
		!slices.ContainsFunc(d.Leaving, func(id cluster.ReplicaID) bool { return p.byID[id.Node] == nil })
}

// mayStartMove reports whether a queue can begin a move that could also wait. It moves one replica at a time.
func (p *planner) mayStartMove(d *draft) bool {
	return p.moving < maxMoving && !d.changed && len(d.Leaving) == 0 && p.canMove(d)
}

// move replaces a queue's replica on one node with one on another.
func (p *planner) move(d *draft, from, to *node) {
	id, _ := d.From.ReplicaOn(from.ID)
	d.addReplica(to)
	p.retire(d, id, nil)
	p.moving++
}

// keepsLeader reports whether a queue asked to be led by a node, and no operator has since asked to rebalance that node.
func (d *draft) keepsLeader(n *node) bool {
	return d.From.Settings.LocalLeader && d.Home == n.ID && !n.NeedsRebalancing
}

// balanceReplicas moves replicas from the fullest nodes to those that need rebalancing.
func (p *planner) balanceReplicas() {
	for _, d := range p.drafts {
		if !p.mayStartMove(d) {
			continue
		}
		var from, to *node
		widest := 1 // a move over a gap of one would only reverse it
		for _, id := range d.Replicas {
			source := p.byID[id.Node]
			target := p.least(func(n *node) bool {
				return n.awaitsRebalancing() && !on(d.Replicas, n.ID) && p.keepsSpread(d, source, n)
			},
				func(a, b *node) int { return a.replicas - b.replicas })
			if target != nil && source.replicas-target.replicas > widest && !d.keepsLeader(source) {
				from, to, widest = source, target, source.replicas-target.replicas
			}
		}
		if from != nil {
			p.move(d, from, to)
		}
	}
}

// balanceHomes does the same for leaderships. A newcomer stops at the average, so that the others keep
// what their clients chose unless they too need rebalancing.
func (p *planner) balanceHomes() {
	available := len(slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.penalty() > 0 }))
	for _, d := range p.drafts {
		source, target := p.byID[d.Home], p.leastHomes(d, (*node).awaitsRebalancing)
		if source == nil || target == nil || !source.Up || d.keepsLeader(source) {
			continue
		}
		if source.homes > target.homes+1 && (source.NeedsRebalancing || target.homes*available < len(p.drafts)) {
			p.setHome(d, target)
		}
	}
}
