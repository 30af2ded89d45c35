package placement

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/cluster"
)

// nearSlack is how many more links than the least loaded node one may have, and still get a link that is near it.
const nearSlack = 2

// A Fitness says how well a node would run links. A greater one is worse, and gets links only if no node is better.
type Fitness uint8

// The fitnesses.
const (
	Healthy Fitness = iota
	Starting
	// Draining nodes are stopping, or have a slow disk.
	Draining
	// Unfit nodes get no link, but keep those they have, which they may still be running.
	Unfit
	// Gone nodes have stopped their links.
	Gone
)

// A Node is a member of the cluster, in its latest known incarnation.
type Node struct {
	Process
	Fitness Fitness
}

// A Link is one that should exist.
type Link struct {
	ID     string
	Paused bool
	// Near is the node on which its messages take the shortest way, or 0.
	Near cluster.NodeID
}

// Decide returns the changes that give a node to each link that needs one. It never moves a link to even out the
// load, since a move interrupts it. An assignment to a node that is not listed stays as it is.
func Decide(table Table, links []Link, nodes []Node) (changes []Change) {
	takers, load := fittest(nodes), map[cluster.NodeID]int{}
	if len(takers) == 0 {
		return nil
	}
	var unplaced []Link
	planned := make(map[string]bool, len(links))
	for _, l := range links {
		planned[l.ID] = true
		switch a := table.Get(l.ID); {
		case l.Paused: // it is moved when it is started or deleted
		case a.Index == 0 || ended(a.Process, nodes):
			unplaced = append(unplaced, l)
		default:
			load[a.Node]++
		}
	}
	for id, a := range table.All {
		if !planned[id] && ended(a.Process, nodes) { // another node is to clean up after it
			unplaced = append(unplaced, Link{ID: id})
		}
	}
	for _, l := range unplaced {
		to := slices.MinFunc(takers, func(a, b Process) int { return cmp.Compare(load[a.Node], load[b.Node]) })
		near := slices.IndexFunc(takers, func(p Process) bool { return p.Node == l.Near })
		if near >= 0 && load[l.Near] < load[to.Node]+nearSlack {
			to = takers[near]
		}
		load[to.Node]++
		changes = append(changes, Change{Link: l.ID, Replaces: table.Get(l.ID).Index, To: to})
	}
	return changes
}

func fittest(nodes []Node) (takers []Process) {
	for fitness := Healthy; fitness < Unfit && len(takers) == 0; fitness++ {
		for _, n := range nodes {
			if n.Fitness == fitness {
				takers = append(takers, n.Process)
			}
		}
	}
	return takers
}

func ended(p Process, nodes []Node) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool {
		return n.Node == p.Node && (n.Fitness == Gone || n.Incarnation > p.Incarnation)
	})
}
