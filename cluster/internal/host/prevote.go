package host

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// founderTimeout is how long a new group waits for its preferred founder to start on a live node.
	founderTimeout = 500 * time.Millisecond
	// betterCandidateTimeout is how long a replica that could win leaves the election to a better one, which
	// may not reach a majority itself.
	betterCandidateTimeout = 2 * time.Second
)

type role uint8

const (
	roleAbsent    role = iota // the node answers, but does not run that replica
	roleLearner               // not a voter, as far as its own log says
	roleVoter                 // follows, or waits for a leader
	roleCandidate             // its election may still succeed
	roleLeader
)

// A report is a replica's answer to a pre-vote.
type report struct {
	role   role
	term   uint64
	last   position
	leader mesh.NodeID // the leader that it sees in that term, if any
}

// A preVote is all that a replica without a leader knows of its group.
type preVote struct {
	group     GroupID
	self      ReplicaID
	preferred ReplicaID
	voters    []ReplicaID
	draining  []ReplicaID          // those of them that would transfer the leadership at once
	reports   map[ReplicaID]report // of the voters that have answered, this one included
	awaited   int                  // voters on live nodes that may still answer
	overdue   int                  // those that are no longer waited for
	waited    time.Duration        // for how long there has been a majority without a leader
}

type result uint8

const (
	resultIncomplete result = iota // wait for more reports
	resultHasLeader                // there is a leader, or no majority is sure that there is none
	resultNoMajority
	resultElecting // an election is under way
	resultDeferred // the preferred founder is about to start
	resultCampaign // candidate should campaign, in a term above term
)

type decision struct {
	result    result
	candidate ReplicaID
	term      uint64
}

// decide is the supervisor's pre-vote. Replicas that see the same reports pick the same candidate, so
// votes are seldom split.
func (p *preVote) decide() decision {
	term, present, withoutLeader := p.tally()
	needed := majority(len(p.voters))
	newGroup := term <= 1 // nobody has ever campaigned
	switch {
	case p.someone(roleLeader, term):
		return decision{result: resultHasLeader}
	case p.awaited > 0 && (!newGroup || p.self != p.preferred || withoutLeader < needed):
		return decision{result: resultIncomplete}
	case present < needed:
		return decision{result: resultNoMajority}
	case p.someone(roleCandidate, 0):
		return decision{result: resultElecting}
	case withoutLeader < needed:
		return decision{result: resultHasLeader}
	}
	if r, answered := p.reports[p.preferred]; newGroup && answered && r.role == roleAbsent && p.waited < founderTimeout {
		return decision{result: resultDeferred}
	}
	if p.waited >= betterCandidateTimeout && p.canWin(p.self) {
		return decision{resultCampaign, p.self, term}
	}
	best, found := p.best()
	if !found {
		return decision{result: resultNoMajority}
	}
	return decision{resultCampaign, best, term}
}

// tally returns the highest term, how many voters run, and how many of those see no leader.
func (p *preVote) tally() (term uint64, present, withoutLeader int) {
	for _, r := range p.reports {
		if r.role == roleAbsent {
			continue
		}
		term = max(term, r.term)
		present++
		if r.leader == 0 || p.denies(r.leader, r.term) {
			withoutLeader++
		}
	}
	return term, present, withoutLeader
}

// denies reports whether a node has said itself that it does not lead in a term.
func (p *preVote) denies(node mesh.NodeID, term uint64) bool {
	denied := false
	for id, r := range p.reports {
		if id.Node == node {
			if r.role != roleAbsent && (r.term < term || r.term == term && r.role >= roleCandidate) {
				return false // it leads, or may have won since it answered
			}
			denied = true
		}
	}
	return denied
}

func (p *preVote) someone(in role, fromTerm uint64) bool {
	for _, r := range p.reports {
		if r.role == in && r.term >= fromTerm {
			return true
		}
	}
	return false
}

// canWin reports whether a majority would vote for a replica.
func (p *preVote) canWin(id ReplicaID) bool {
	candidate, votes := p.reports[id], 0
	for _, r := range p.reports {
		if r.role != roleAbsent && !candidate.last.behind(r.last) {
			votes++
		}
	}
	return candidate.role == roleVoter && votes >= majority(len(p.voters))
}

// best returns the replica with the longest log among those that can win, one that is not draining if there is any.
func (p *preVote) best() (best ReplicaID, found bool) {
	for _, id := range p.voters {
		if p.canWin(id) && (!found || p.better(id, best)) {
			best, found = id, true
		}
	}
	return best, found
}

func (p *preVote) better(a, b ReplicaID) bool {
	if draining := slices.Contains(p.draining, b); draining != slices.Contains(p.draining, a) {
		return draining
	}
	ours, theirs := p.reports[a].last, p.reports[b].last
	return theirs.behind(ours) || theirs == ours && rank(p.group, a.Node, p.preferred.Node) > rank(p.group, b.Node, p.preferred.Node)
}

// rank orders nodes that would lead equally well: the preferred one first, and the others differently
// in each group, so that one node's groups spread over the rest.
func rank(group GroupID, node, preferred mesh.NodeID) uint64 {
	if node == preferred {
		return 1 << 63
	}
	x := uint64(node) + uint64(group)*0x9e3779b97f4a7c15 // SplitMix64
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return (x ^ x>>31) >> 1
}
