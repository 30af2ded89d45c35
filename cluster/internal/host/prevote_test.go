package host

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

func TestDecide(t *testing.T) {
	type reports = map[mesh.NodeID]report
	var (
		absent        = report{}
		fresh         = report{role: roleVoter, term: 1, last: position{1, 1}}
		withoutLeader = report{role: roleVoter, term: 4, last: position{10, 4}}
		longer        = report{role: roleVoter, term: 4, last: position{11, 4}}
		stale         = report{role: roleVoter, term: 9, last: position{50, 3}}
		sees3         = report{role: roleVoter, term: 4, last: position{10, 4}, leader: 3}
		earlier       = report{role: roleVoter, term: 3, last: position{9, 3}}
		as            = func(role role, r report) report { r.role = role; return r }
		campaign      = func(node mesh.NodeID, term uint64) decision { return decision{resultCampaign, on(node)[0], term} }
		only          = func(v result) decision { return decision{result: v} }
	)
	// The voters are nodes 1, 2 and 3, and node 1 is preferred.
	for _, tc := range []struct {
		name    string
		self    mesh.NodeID
		reports reports
		awaited int
		waited  time.Duration
		want    decision
	}{
		{"answers are missing", 1, reports{1: withoutLeader, 2: withoutLeader}, 1, 0, only(resultIncomplete)},
		{"a new group's founder needs only a majority", 1, reports{1: fresh, 2: fresh}, 1, 0, campaign(1, 1)},
		{"the others hear everyone", 2, reports{2: fresh, 3: fresh}, 1, 0, only(resultIncomplete)},
		{"the founder is about to start", 2, reports{1: absent, 2: fresh, 3: fresh}, 0, 0, only(resultDeferred)},
		{"the founder is too late", 2, reports{1: absent, 2: fresh, 3: fresh}, 0, founderTimeout, campaign(2, 1)},
		{"the founder's node is down", 2, reports{2: fresh, 3: fresh}, 0, 0, campaign(2, 1)},
		{"an old group waits for no founder", 2, reports{1: absent, 2: withoutLeader, 3: longer}, 0, 0, campaign(3, 4)},
		{"alone", 1, reports{1: withoutLeader}, 0, 0, only(resultNoMajority)},
		{"nodes without replicas", 1, reports{1: withoutLeader, 2: absent, 3: absent}, 0, 0, only(resultNoMajority)},
		{"equal logs", 2, reports{1: withoutLeader, 2: withoutLeader, 3: withoutLeader}, 0, 0, campaign(1, 4)},
		{"a longer log", 1, reports{1: withoutLeader, 2: longer, 3: withoutLeader}, 0, 0, campaign(2, 4)},
		{"a later term beats a longer log", 1, reports{1: stale, 2: withoutLeader}, 0, 0, campaign(2, 9)},
		{"the leader answers", 1, reports{1: withoutLeader, 2: withoutLeader, 3: as(roleLeader, sees3)}, 0, 0, only(resultHasLeader)},
		{"another still sees the leader", 1, reports{1: withoutLeader, 2: sees3}, 0, time.Hour, only(resultHasLeader)},
		{"that leader has restarted", 1, reports{1: sees3, 2: sees3, 3: absent}, 0, 0, campaign(1, 4)},
		{"that leader has stepped down", 1, reports{1: sees3, 2: sees3, 3: withoutLeader}, 0, 0, campaign(1, 4)},
		{"that leader answered before it won", 1, reports{1: sees3, 2: sees3, 3: earlier}, 0, 0, only(resultHasLeader)},
		{"an election is under way", 1, reports{1: withoutLeader, 2: as(roleCandidate, withoutLeader)}, 0, 0, only(resultElecting)},
		{"a learner does not campaign", 1, reports{1: as(roleLearner, withoutLeader), 2: withoutLeader}, 0, 0, campaign(2, 4)},
		{"nobody can win", 1, reports{1: withoutLeader, 2: as(roleLearner, longer)}, 0, 0, only(resultNoMajority)},
		{"the better replica never campaigns", 2, reports{1: longer, 2: withoutLeader, 3: withoutLeader}, 0, betterCandidateTimeout, campaign(2, 4)},
		{"but a loser keeps waiting", 2, reports{1: longer, 2: withoutLeader}, 0, betterCandidateTimeout, campaign(1, 4)},
	} {
		p := preVote{self: on(tc.self)[0], preferred: on(1)[0], voters: on(1, 2, 3), reports: map[ReplicaID]report{}, awaited: tc.awaited, waited: tc.waited}
		for rank(p.group, 2, 1) < rank(p.group, 3, 1) {
			p.group++ // until node 2 goes before node 3
		}
		for node, r := range tc.reports {
			p.reports[on(node)[0]] = r
		}
		if got := p.decide(); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", tc.name, got, tc.want)
		}
	}
}
