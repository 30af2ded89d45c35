package placement

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// maxMoving bounds the queues that are on their way to other nodes for the sake of balance.
const maxMoving = 256

// A node is a member, with what the plan so far gives it.
type node struct {
	Member
	replicas, homes int
}

func (n *node) takesShare() bool { return n.NeedsRebalancing && n.aversion() == 0 }

// A draft is a queue's record, as the plan so far changes it.
type draft struct {
	router.Rearrangement
	changed bool
}

type planner struct {
	nodes  []*node
	byID   map[cluster.NodeID]*node
	drafts []*draft
}

// Plan returns the next changes. balanced says that the members that are owed a share, and can take it, have it.
func Plan(members []Member, queues iter.Seq[*router.Queue]) (changes []router.Rearrangement, balanced bool) {
	p := newPlanner(members)
	for q := range queues {
		if len(q.Replicas) > 0 && !Lost(q, members) {
			p.add(q)
		}
	}
	for _, d := range p.drafts {
		p.mend(d)
	}
	moving := 0
	if slices.ContainsFunc(p.nodes, (*node).takesShare) {
		moving = p.shareReplicas()
		p.shareHomes()
	}
	for _, d := range p.drafts {
		if d.changed {
			changes = append(changes, d.Rearrangement)
		}
	}
	return changes, len(changes)+moving == 0
}

// Sound reports whether no queue needs a repair that could be made now.
func Sound(members []Member, queues iter.Seq[*router.Queue]) bool {
	members = slices.Clone(members)
	for i := range members {
		members[i].NeedsRebalancing = false
	}
	changes, _ := Plan(members, queues)
	return len(changes) == 0
}

func newPlanner(members []Member) *planner {
	p := &planner{byID: map[cluster.NodeID]*node{}}
	for _, m := range members {
		n := &node{Member: m}
		p.nodes, p.byID[m.ID] = append(p.nodes, n), n
	}
	return p
}

func (p *planner) add(q *router.Queue) {
	p.drafts = append(p.drafts, &draft{Rearrangement: router.Rearrangement{From: q, Home: q.Home, Replicas: q.Replicas, Leaving: q.Leaving}})
	for _, id := range q.Replicas {
		if n := p.byID[id.Node]; n != nil {
			if n.replicas++; id.Node == q.Home {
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

// give makes a queue want a replica on a node. One that is leaving there stays instead: a new one
// would have to stop it first, and its group may need it.
func (d *draft) give(n *node) {
	id := cluster.ReplicaID{Node: n.ID}
	if on(d.Leaving, n.ID) {
		id, _ = (&router.Queue{Leaving: d.Leaving}).ReplicaOn(n.ID)
	}
	d.Replicas, d.Leaving, d.changed = append(slices.Clip(d.Replicas), id), without(d.Leaving, id), true
	n.replicas++
}

// retire makes a replica leave, and gives its heir, if it has one, its leadership too.
func (p *planner) retire(d *draft, id cluster.ReplicaID, heir *node) {
	d.Replicas, d.Leaving, d.changed = without(d.Replicas, id), append(slices.Clip(d.Leaving), id), true
	if n := p.byID[id.Node]; n != nil {
		n.replicas--
	}
	if d.Home == id.Node {
		p.rehome(d, cmp.Or(heir, p.leastHomes(d, func(*node) bool { return true })))
	}
}

func (p *planner) rehome(d *draft, to *node) {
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
		func(a, b *node) int { return cmp.Or(a.aversion()-b.aversion(), a.homes-b.homes) })
}

// mend brings a queue up to its size, and takes it off the nodes that have left or are leaving.
func (p *planner) mend(d *draft) {
	var unwanted []cluster.ReplicaID
	for _, id := range d.Replicas {
		if n := p.byID[id.Node]; n == nil || n.Leaving {
			unwanted = append(unwanted, id)
		}
	}
	free := func(n *node) bool { return !n.Leaving && !on(d.Replicas, n.ID) }
	lacksData := func(n *node) int {
		if on(d.Leaving, n.ID) {
			return 0
		}
		return 1
	}
	var heir *node
	staying := len(d.Replicas) - len(unwanted)
	for ; staying < d.From.Settings.GroupSize; staying++ {
		n := p.least(func(n *node) bool { return n.Up && free(n) }, func(a, b *node) int {
			return cmp.Or(lacksData(a)-lacksData(b), a.aversion()-b.aversion(), a.replicas-b.replicas)
		})
		if n == nil {
			break
		}
		d.give(n)
		heir = cmp.Or(heir, n)
	}
	// A copy that works is kept for as long as a member that is down could take its place.
	awaited := staying < d.From.Settings.GroupSize && slices.ContainsFunc(p.nodes, free)
	for _, id := range unwanted {
		if n := p.byID[id.Node]; staying > 0 && (n == nil || !n.Up || !awaited) {
			p.retire(d, id, heir)
		}
	}
}

// sturdy reports whether a queue has all the nodes that a move needs.
func (p *planner) sturdy(d *draft) bool {
	return !slices.ContainsFunc(d.Replicas, func(id cluster.ReplicaID) bool { return p.byID[id.Node] == nil || !p.byID[id.Node].Up }) &&
		!slices.ContainsFunc(d.Leaving, func(id cluster.ReplicaID) bool { return p.byID[id.Node] == nil })
}

// shareReplicas moves replicas from the fullest nodes to those that are owed some, one of a queue at a
// time. It returns how many queues are moving.
func (p *planner) shareReplicas() (moving int) {
	for _, d := range p.drafts {
		if len(d.Leaving) > 0 && p.sturdy(d) {
			moving++
		}
	}
	for _, d := range p.drafts {
		if moving >= maxMoving || d.changed || len(d.Leaving) > 0 || !p.sturdy(d) {
			continue
		}
		taker := p.least(func(n *node) bool { return n.takesShare() && !on(d.Replicas, n.ID) },
			func(a, b *node) int { return a.replicas - b.replicas })
		giver := slices.MaxFunc(d.Replicas, func(a, b cluster.ReplicaID) int { return p.byID[a.Node].replicas - p.byID[b.Node].replicas })
		if taker != nil && p.byID[giver.Node].replicas > taker.replicas+1 {
			d.give(taker)
			p.retire(d, giver, nil)
			moving++
		}
	}
	return moving
}

// shareHomes does the same for leaderships. A newcomer stops at the average, so that the others keep
// what their clients chose unless they too are owed a share.
func (p *planner) shareHomes() {
	willing := len(slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.aversion() > 0 }))
	for _, d := range p.drafts {
		giver, taker := p.byID[d.Home], p.leastHomes(d, (*node).takesShare)
		if giver != nil && taker != nil && giver.Up && giver.homes > taker.homes+1 && (giver.NeedsRebalancing || taker.homes*willing < len(p.drafts)) {
			p.rehome(d, taker)
		}
	}
}
