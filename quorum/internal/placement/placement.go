// Package placement decides which nodes hold a queue's replicas, and which of them should lead it.
// It reads no clock and no random source: the same members and records give the same plan.
//
// Invariants of a plan:
//   - No replica is ever dropped. One that is no longer wanted becomes Leaving, and only the queue's
//     own leader, who knows what its group has committed, takes it off that list.
//   - A queue has at most one wanted replica on a node, and its Home is one of those nodes.
//   - Once all members are available, no zone has two more of a queue's replicas than a zone with a node to spare.
//   - No replica moves for the sake of balance unless a member needs rebalancing, and none to a more crowded zone.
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
	// Zone is shared by the members that may fail together. One with none shares it with no other.
	Zone string
	Up   bool
	// Healthy says that it has caught up since its start, is not stopping, and has a disk that keeps up.
	Healthy bool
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

// settled reports whether a member can be given work that could also wait.
func (m Member) settled() bool { return m.penalty() == 0 && m.Healthy }

func (m Member) sharesZone(other Member) bool {
	return m.ID == other.ID || m.Zone != "" && m.Zone == other.Zone
}

// New chooses the nodes of a queue that is declared on self, its home first. Members are taken in turn,
// from the zones that have the fewest of its replicas. One that is down is taken only if the queue would otherwise be short.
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
	last := members[home]
	nodes, inZone := []cluster.NodeID{last.ID}, map[string]int{}
	for len(nodes) < settings.GroupSize {
		members = slices.DeleteFunc(members, func(m Member) bool { return m.ID == last.ID || m.Leaving })
		if len(members) == 0 {
			break
		}
		if last.Zone != "" {
			inZone[last.Zone]++
		}
		last = slices.MinFunc(members, func(a, b Member) int {
			return cmp.Or(falseFirst(!a.Up, !b.Up), inZone[a.Zone]-inZone[b.Zone])
		})
		nodes = append(nodes, last.ID)
	}
	return nodes
}

// falseFirst compares two booleans.
func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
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
