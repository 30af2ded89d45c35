package placement

import (
	"cmp"
	"slices"
)

// inZone counts the replicas that a queue keeps in a node's zone.
func (p *planner) inZone(d *draft, n *node) (count int) {
	for _, id := range d.Replicas {
		if holder := p.byID[id.Node]; holder != nil && !holder.Leaving && holder.sharesZone(n.Member) {
			count++
		}
	}
	return count
}

// keepsSpread reports whether a queue is spread over the zones no worse after a replica's move.
func (p *planner) keepsSpread(d *draft, from, to *node) bool {
	return from.sharesZone(to.Member) || p.inZone(d, to) < p.inZone(d, from)
}

// spreadOverZones moves a replica out of each queue's most crowded zone, if another zone has two fewer and a
// node to spare. That happens when zones are set or changed, and when a zone was down as the queue was placed.
// The replica that leads stays.
func (p *planner) spreadOverZones() {
	if !slices.ContainsFunc(p.nodes, func(n *node) bool { return n.Zone != "" }) {
		return
	}
	for _, d := range p.drafts {
		if !p.mayStartMove(d) {
			continue
		}
		from := p.least(func(n *node) bool { return on(d.Replicas, n.ID) && n.ID != d.Home }, func(a, b *node) int {
			return cmp.Or(p.inZone(d, b)-p.inZone(d, a), b.replicas-a.replicas)
		})
		to := p.least(func(n *node) bool { return n.settled() && !on(d.Replicas, n.ID) }, func(a, b *node) int {
			return cmp.Or(p.inZone(d, a)-p.inZone(d, b), a.replicas-b.replicas)
		})
		if from != nil && to != nil && p.inZone(d, from) > p.inZone(d, to)+1 {
			p.move(d, from, to)
		}
	}
}
