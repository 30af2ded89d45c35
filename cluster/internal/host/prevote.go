package host

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// founderPatience is how long a new group waits for its preferred founder to start on a live node.
	founderPatience = 500 * time.Millisecond
	// rivalPatience is how long a replica that could win leaves the election to a better one, which
	// may not reach a majority itself.
	rivalPatience = 2 * time.Second
)

type role uint8

const (
	roleAbsent   role = iota // the node answers, but does not run that replica
	roleLearner              // not a voter, as far as its own log says
	roleVoter                // follows, or waits for a leader
	roleStanding             // its election may still succeed
	roleLeading
)

// A report is a replica's answer to a poll.
type report struct {
	role   role
	term   uint64
	last   position
	leader mesh.NodeID // the leader that it sees in that term, if any
}

// A poll is all that a replica without a leader knows of its group.
type poll struct {
	group     GroupID
	self      ReplicaID
	preferred ReplicaID
	voters    []ReplicaID
	reluctant []ReplicaID          // those of them that would hand the leadership over at once
	reports   map[ReplicaID]report // of the voters that have answered, this one included
	awaited   int                  // voters on live nodes that may still answer
	overdue   int                  // those that are no longer waited for
	waited    time.Duration        // for how long there has been a majority without a leader
}

type verdict uint8

const (
	verdictIncomplete verdict = iota // wait for more reports
	verdictLed                       // there is a leader, or no majority is sure that there is none
	verdictNoMajority
	verdictElecting // an election is under way
	verdictDeferred // the preferred founder is about to start
	verdictStand    // candidate should stand, in a term above term
)

type decision struct {
	verdict   verdict
	candidate ReplicaID
	term      uint64
}

// decide is the supervisor's pre-vote. Replicas that see the same reports pick the same candidate, so
// votes are seldom split.
func (p *poll) decide() decision {
	term, present, blind := p.tally()
	needed := majority(len(p.voters))
	unled := term <= 1 // nobody has ever stood
	switch {
	case p.someone(roleLeading, term):
		return decision{verdict: verdictLed}
	case p.awaited > 0 && (!unled || p.self != p.preferred || blind < needed):
		return decision{verdict: verdictIncomplete}
	case present < needed:
		return decision{verdict: verdictNoMajority}
	case p.someone(roleStanding, 0):
		return decision{verdict: verdictElecting}
	case blind < needed:
		return decision{verdict: verdictLed}
	}
	if r, answered := p.reports[p.preferred]; unled && answered && r.role == roleAbsent && p.waited < founderPatience {
		return decision{verdict: verdictDeferred}
	}
	if p.waited >= rivalPatience && p.canWin(p.self) {
		return decision{verdictStand, p.self, term}
	}
	best, found := p.best()
	if !found {
		return decision{verdict: verdictNoMajority}
	}
	return decision{verdictStand, best, term}
}

// tally returns the highest term, how many voters run, and how many of those see no leader.
func (p *poll) tally() (term uint64, present, blind int) {
	for _, r := range p.reports {
		if r.role == roleAbsent {
			continue
		}
		term = max(term, r.term)
		present++
		if r.leader == 0 || p.denies(r.leader, r.term) {
			blind++
		}
	}
	return term, present, blind
}

// denies reports whether a node has said itself that it does not lead in a term.
func (p *poll) denies(node mesh.NodeID, term uint64) bool {
	denied := false
	for id, r := range p.reports {
		if id.Node == node {
			if r.role != roleAbsent && (r.term < term || r.term == term && r.role >= roleStanding) {
				return false // it leads, or may have won since it answered
			}
			denied = true
		}
	}
	return denied
}

func (p *poll) someone(in role, fromTerm uint64) bool {
	for _, r := range p.reports {
		if r.role == in && r.term >= fromTerm {
			return true
		}
	}
	return false
}

// canWin reports whether a majority would vote for a replica.
func (p *poll) canWin(id ReplicaID) bool {
	candidate, votes := p.reports[id], 0
	for _, r := range p.reports {
		if r.role != roleAbsent && !candidate.last.behind(r.last) {
			votes++
		}
	}
	return candidate.role == roleVoter && votes >= majority(len(p.voters))
}

// best returns the replica with the longest log among those that can win, a willing one if there is any.
func (p *poll) best() (best ReplicaID, found bool) {
	for _, id := range p.voters {
		if p.canWin(id) && (!found || p.better(id, best)) {
			best, found = id, true
		}
	}
	return best, found
}

func (p *poll) better(a, b ReplicaID) bool {
	if reluctant := slices.Contains(p.reluctant, b); reluctant != slices.Contains(p.reluctant, a) {
		return reluctant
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
