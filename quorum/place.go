package quorum

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// Place chooses a new queue's nodes. Nodes that are up come first, taken in turn.
func (s *Service) Place(settings router.Settings, replicated bool) router.Placement {
	p := router.Placement{Home: s.node.ID(), Run: s.node.Run()}
	if !replicated {
		return p
	}
	view := s.router.View()
	var nodes []cluster.NodeID
	for _, member := range s.node.Members() {
		nodes = append(nodes, member.ID)
	}
	turn := int(uint64(view.LastQueueID()) % uint64(len(nodes)))
	nodes = slices.Concat(nodes[turn:], nodes[:turn])
	rank := func(node cluster.NodeID) int {
		if s.node.Peer(node).Alive {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(nodes, func(a, b cluster.NodeID) int { return rank(a) - rank(b) })
	if settings.BalancedLeader {
		homes := map[cluster.NodeID]int{}
		for q := range view.Queues() {
			if len(q.Replicas) > 0 {
				homes[q.Home]++
			}
		}
		p.Home = slices.MinFunc(nodes, func(a, b cluster.NodeID) int { return cmp.Or(rank(a)-rank(b), homes[a]-homes[b]) })
	}
	nodes = slices.Insert(slices.DeleteFunc(nodes, func(node cluster.NodeID) bool { return node == p.Home }), 0, p.Home)
	p.Replicas = nodes[:min(len(nodes), settings.GroupSize)]
	return p
}
