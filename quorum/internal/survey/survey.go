// Package survey works out why a queue has no leader, and which of its copies it could best go on from.
// It is pure: the queue's record and the nodes' answers go in, and an assessment comes out.
//
// The record alone cannot tell. It lists the replicas that the queue should have, and those that have taken the
// place of lost ones are empty, and have no vote, until a majority of the old ones lets them in.
package survey

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A State is the condition of a copy.
type State uint8

// The states.
const (
	Unknown State = iota // its node is up, but has not started it yet or did not say
	Running
	Suspect // it may have lost records, so it must not vote, but what is left can be read
	Damaged // it cannot run at all
	// Unreadable is a lasting fault that does not show the data to be bad, such as a disk that fails reads.
	Unreadable
)

// A Copy is a node's answer about its replica of a queue.
type Copy struct {
	Replica cluster.ReplicaID
	State   State
	Led     bool // it leads, or follows a live leader

	Term, Index uint64              // of its last entry
	Voters      []cluster.ReplicaID // as its log has them, if it is Running
	Depth       machine.Depth
	LastChange  int64 // in microseconds; 0 if it has nothing of the queue
}

// A Cause says why a queue has no leader.
type Cause uint8

// The causes.
const (
	HasLeader      Cause = iota // though perhaps not one that this node reaches
	Electing                    // nothing shows that the replicas which are up cannot elect one
	MajorityDown                // starting the nodes that are down may bring a majority back
	MajorityLost                // too few copies exist for a majority, ever
	NoCopy                      // no member has a copy that can be read
	CopyUnreadable              // as MajorityDown, but the nodes are up, and cannot read their copies
)

// An Assessment is what the answers about a queue add up to.
type Assessment struct {
	Cause Cause
	// Down are the members that should have a replica, and are not up.
	Down []cluster.NodeID
	// Unreadable are those that are up and cannot read theirs. They count as down, since the fault may be mended.
	Unreadable []cluster.NodeID
	// Best is the copy to go on from, or nil if no node that is up has one.
	Best *Copy
	// Voters is the size of the group, and Left how many of those still have their copies, up or down.
	Voters, Left int
}

// Holders lists the nodes that should run a replica of a queue.
func Holders(q *router.Queue) (nodes []cluster.NodeID) {
	for _, id := range slices.Concat(q.Replicas, q.Leaving) {
		if !slices.Contains(nodes, id.Node) {
			nodes = append(nodes, id.Node)
		}
	}
	return nodes
}

// Assess takes a copy for each holder that is up. The other holders are down, if they are still members.
func Assess(q *router.Queue, copies []Copy, isMember func(cluster.NodeID) bool) (a Assessment) {
	var down, running, holding []cluster.ReplicaID
	for _, node := range Holders(q) {
		if isMember(node) && !slices.ContainsFunc(copies, func(c Copy) bool { return c.Replica.Node == node }) {
			id, _ := q.ReplicaOn(node)
			down, a.Down = append(down, id), append(a.Down, node)
		}
	}
	var furthest *Copy // of those that run: no other can win its vote
	for i := range copies {
		c := &copies[i]
		if c.State == Unreadable {
			down, a.Unreadable = append(down, c.Replica), append(a.Unreadable, c.Replica.Node)
		}
		if c.State == Running {
			running = append(running, c.Replica)
			if furthest == nil || compareLogs(c, furthest) > 0 {
				furthest = c
			}
		}
		if c.State == Running && c.LastChange != 0 {
			holding = append(holding, c.Replica)
		}
		if (c.State == Running || c.State == Suspect) && c.LastChange != 0 && (a.Best == nil || better(c, a.Best)) {
			a.Best = c
		}
	}
	voters := q.Replicas
	if furthest != nil && len(furthest.Voters) > 0 {
		voters = furthest.Voters
	} else {
		running = nil // none has been let into the group
	}
	a.Voters, a.Left = len(voters), count(voters, running)+count(voters, down)

	switch {
	case slices.ContainsFunc(copies, func(c Copy) bool { return c.Led }):
		a.Cause = HasLeader
	case slices.ContainsFunc(copies, func(c Copy) bool { return c.State == Unknown }), 2*count(voters, running) > len(voters):
		a.Cause = Electing
	// The group may have moved on to the record's replicas after the best copy last heard of it.
	case len(down) > 0 && (a.Best == nil || 2*a.Left > a.Voters || 2*count(q.Replicas, slices.Concat(holding, down)) > len(q.Replicas)):
		a.Cause = MajorityDown
		if len(a.Down) == 0 {
			a.Cause = CopyUnreadable
		}
	case a.Best != nil:
		a.Cause = MajorityLost
	default:
		a.Cause = NoCopy
	}
	return a
}

// count is how many of some replicas are among others.
func count(some, among []cluster.ReplicaID) (n int) {
	for _, id := range some {
		if slices.Contains(among, id) {
			n++
		}
	}
	return n
}

// compareLogs is Raft's comparison: the greater log has every committed entry that the other has.
func compareLogs(a, b *Copy) int {
	return cmp.Or(cmp.Compare(a.Term, b.Term), cmp.Compare(a.Index, b.Index))
}

// better prefers a sound copy, since a suspect one may have holes anywhere.
func better(a, b *Copy) bool {
	if a.State != b.State {
		return a.State == Running
	}
	return cmp.Or(compareLogs(a, b), cmp.Compare(b.Replica.Node, a.Replica.Node)) > 0
}
