// Package placement decides which nodes hold a queue's replicas, and which of them should lead it.
// It reads no clock and no random source: the same members and records give the same plan.
//
// Invariants of a plan:
//   - No replica is ever dropped. One that is no longer wanted becomes Leaving, and only the queue's
//     own leader, who knows what its group has committed, takes it off that list.
//   - A queue has at most one wanted replica on a node, and its Home is one of those nodes.
//   - Nothing moves for the sake of balance unless a member needs rebalancing.
//   - Applying plans over and over converges on an empty one.
package placement

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// A Member is a node as placement sees it.
type Member struct {
	ID cluster.NodeID
	Up bool
	cluster.MemberState
}

// penalty ranks members for new work: the lowest is chosen first, and 0 is one that is fully available.
func (m Member) penalty() int {
	switch {
	case m.Leaving:
		return 3
	case !m.Up:
		return 2
	case m.Drained:
		return 1
	}
	return 0
}

// New chooses the nodes of a queue that is declared on self, its home first. Members are taken in turn,
// and one that is down only if the queue would otherwise be short.
func New(members []Member, self cluster.NodeID, settings router.Settings, turn uint64, queues iter.Seq[*router.Queue]) []cluster.NodeID {
	first := int(turn % uint64(len(members)))
	members = slices.Concat(members[first:], members[:first])
	slices.SortStableFunc(members, func(a, b Member) int { return a.penalty() - b.penalty() })
	home := slices.IndexFunc(members, func(m Member) bool { return m.ID == self && m.penalty() == 0 })
	if settings.BalancedLeader || home < 0 {
		homes := map[cluster.NodeID]int{}
		for q := range queues {
			if len(q.Replicas) > 0 {
				homes[q.Home]++
			}
		}
		home = slices.Index(members, slices.MinFunc(members, func(a, b Member) int {
			return cmp.Or(a.penalty()-b.penalty(), homes[a.ID]-homes[b.ID])
		}))
	}
	nodes := []cluster.NodeID{members[home].ID}
	for i, m := range members {
		if i != home && !m.Leaving && len(nodes) < settings.GroupSize {
			nodes = append(nodes, m.ID)
		}
	}
	return nodes
}

// Lost reports whether every replica of a queue was on a node that is no member any more.
func Lost(q *router.Queue, members []Member) bool {
	return len(q.Replicas) > 0 && !slices.ContainsFunc(members, func(m Member) bool {
		_, holds := q.ReplicaOn(m.ID)
		return holds
	})
}

// HasQuorum reports whether most of a queue's replicas are on nodes that count. While it moves, the
// record does not say which replicas vote, so that must hold both before and after.
func HasQuorum(q *router.Queue, counts func(cluster.NodeID) bool) bool {
	most := func(replicas []cluster.ReplicaID) bool {
		n := 0
		for _, id := range replicas {
			if counts(id.Node) {
				n++
			}
		}
		return 2*n > len(replicas)
	}
	if len(q.Leaving) == 0 {
		return most(q.Replicas)
	}
	oldest := slices.SortedStableFunc(slices.Values(slices.Concat(q.Replicas, q.Leaving)), func(a, b cluster.ReplicaID) int {
		return cmp.Compare(a.Number, b.Number)
	})
	return most(q.Replicas) && most(oldest[:len(q.Replicas)])
}
