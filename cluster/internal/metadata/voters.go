package metadata

import (
	"slices"

	"github.com/warrenmq/warren/cluster/internal/host"
)

const maxVoters = 5

// layout splits members into the replicas that vote and those that only learn.
func (s *memberStates) layout(members []Member) (voters, learners []host.ReplicaID) {
	chosen := s.voters(members)
	for _, m := range members {
		if slices.Contains(chosen, m) {
			voters = append(voters, m.replica())
		} else {
			learners = append(learners, m.replica())
		}
	}
	return voters, learners
}

func (s *memberStates) voters(members []Member) []Member {
	return chooseVoters(slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return s.of(m.ID).GetLeaving() }))
}

// Voters returns the members that are meant to vote, as far as this node has applied.
func (g *Group) Voters() []Member { return g.states.voters(g.machine.position.Load().members) }

// chooseVoters takes candidates from each zone in turn, the earliest first, and uses up the slice. It stops short of
// maxVoters if only fewer outlive the loss of any zone: of five nodes with three in one zone, three vote.
func chooseVoters(candidates []Member) (voters []Member) {
	inZone := map[string]int{} // a member with no zone shares it with nobody
	fullest, safe := 1, 0
	for len(voters) < maxVoters && len(candidates) > 0 {
		next := slices.MinFunc(candidates, func(a, b Member) int { return inZone[a.Zone] - inZone[b.Zone] })
		voters, candidates = append(voters, next), slices.DeleteFunc(candidates, func(m Member) bool { return m == next })
		if next.Zone != "" {
			inZone[next.Zone]++
			fullest = max(fullest, inZone[next.Zone])
		}
		if 2*fullest < len(voters) {
			safe = len(voters)
		}
	}
	if safe == 0 { // there are fewer than three zones, so no choice would do
		return voters
	}
	return voters[:safe]
}
