package host

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// The pause between a replica's pre-votes doubles from the one to the other while nothing happens.
	minPreVotePause = 20 * time.Millisecond
	maxPreVotePause = 2 * time.Second
	// preVoteTimeout is how long a pre-vote waits for a node that is not suspected. It doubles each time that
	// this leaves no majority, or a node that is merely slow would never be heard.
	preVoteTimeout      = 500 * time.Millisecond
	maxPreVoteDoublings = 5
	// majorityTimeout is how long a leader outlasts the silence of its majority.
	majorityTimeout = 2 * time.Second
	// leaderlessAfter keeps a node that is still linking up from taking its groups for leaderless.
	leaderlessAfter = time.Second
)

// A watch is the supervisor's record of a replica that needs attention.
type watch struct {
	next        time.Time // when to look again
	pause       time.Duration
	urgent      bool   // something has happened: pre-vote without a pause
	checkLeader bool   // ask the leader, though it seems alive, whether it still leads
	round       *round // nil between pre-votes
	queued      bool   // it waits for its turn to hold a pre-vote
	timeouts    int    // pre-votes that gave up on a live voter, and so found no majority

	noMajoritySince time.Time // since when no majority has been found
	leaderlessSince time.Time // since when a majority has been without a leader or an election
}

// A round is one pre-vote of a group's voters.
type round struct {
	number   uint64
	deadline time.Time
	voters   []ReplicaID
	reports  map[ReplicaID]report
	last     position // of this log when it asked: the answers are no newer than that
	believed heard    // the leader that this replica followed before it asked, until that one answers
}

// restart drops a pre-vote whose messages may have been lost, or whose answers may be out of date.
func (w *watch) restart() {
	w.dropRound()
	w.urgent, w.pause = true, 0
}

// dropRound ends a round. A leader that has not answered is asked again in the next.
func (w *watch) dropRound() {
	w.checkLeader = w.checkLeader || w.round != nil && w.round.believed.term != 0
	w.round = nil
}

func (r *round) record(g *Group, from ReplicaID, answer report) {
	if slices.Contains(r.voters, from) {
		r.reports[from] = answer
	}
	// It was asked after it had been heard to lead, so this is not an answer from before its election.
	if from == r.believed.leader {
		if answer.role != roleLeader || answer.term != r.believed.term {
			g.forget(r.believed.term)
		}
		r.believed = heard{}
	}
}

// examine does what a replica needs now, and reports whether it needs more at w.next.
func (s *supervisor) examine(g *Group, w *watch, now time.Time) bool {
	if g.stopped() {
		return false
	}
	if l := g.leader.Load(); l != nil {
		g.setLeaderless(false)
		*w = watch{next: now.Add(majorityTimeout / 8)}
		return !s.holdsMajority(g, l)
	}
	if !s.host.working(g.config.Self.Node) {
		w.restart()
		w.next = now.Add(preVoteTimeout)
		return true
	}
	_, heard := g.following()
	if heard.term != 0 && !w.checkLeader && (w.round == nil || w.round.believed.term == 0) {
		g.setLeaderless(false)
		return false
	}
	if w.round == nil {
		if g.campaigning(now) {
			w.next, w.leaderlessSince = now.Add(minPreVotePause), time.Time{}
			return true
		}
		if !w.urgent && now.Before(w.next) {
			return true
		}
		if !s.admit(g, w) {
			w.next = now.Add(maxPreVotePause)
			return true
		}
		s.beginRound(g, w, heard, now)
	}
	s.conclude(g, w, now)
	return true
}

// holdsMajority reports whether a leader's majority is alive, and has one that lost it long ago step down.
func (s *supervisor) holdsMajority(g *Group, l *leaderState) bool {
	voters := g.members.Load().voters
	alive, recent := 0, 0
	for _, id := range voters {
		peer := s.host.mesh.Peer(id.Node)
		if peer.Alive {
			alive++
		}
		if peer.Alive || peer.Silent < majorityTimeout {
			recent++
		}
	}
	if recent < majority(len(voters)) {
		g.inbox.put(message{kind: kindStepDown, sender: g.config.Self, term: l.term})
	}
	return alive >= majority(len(voters))
}

func (s *supervisor) beginRound(g *Group, w *watch, believed heard, now time.Time) {
	s.lastRound++
	w.urgent, w.checkLeader = false, false
	w.round = &round{
		number: s.lastRound, deadline: now.Add(preVoteTimeout << min(w.timeouts, maxPreVoteDoublings)), voters: g.knownVoters(),
		reports: map[ReplicaID]report{}, last: g.store.last(), believed: believed,
	}
	asked := w.round.voters
	if believed.term != 0 && !slices.Contains(asked, believed.leader) {
		asked = append(slices.Clip(asked), believed.leader) // this log is too short to list it
	}
	for _, id := range asked {
		if s.host.working(id.Node) {
			s.send(id.Node, signal{kind: signalPreVote, address: g.addressTo(id), round: w.round.number})
		}
	}
}

// conclude acts on a round if it has enough answers.
func (s *supervisor) conclude(g *Group, w *watch, now time.Time) {
	own := g.report(now)
	own.last = w.round.last
	p := s.preVoteOf(g, w, own, now)
	d := p.decide()
	if d.result == resultIncomplete {
		w.next = w.round.deadline
		return
	}
	if d.result == resultNoMajority && p.overdue > 0 {
		w.timeouts++
	}
	w.dropRound()
	w.pause = min(max(2*w.pause, minPreVotePause), maxPreVotePause)
	w.next = now.Add(w.pause)
	w.noMajoritySince = since(w.noMajoritySince, d.result == resultNoMajority, now)
	w.leaderlessSince = since(w.leaderlessSince, d.result == resultCampaign || d.result == resultDeferred, now)
	g.setLeaderless(d.result == resultNoMajority && now.Sub(w.noMajoritySince) >= leaderlessAfter)
	switch {
	case d.result == resultCampaign && d.candidate == g.config.Self:
		g.requestCampaign(own.term, d.term)
		w.pause, w.next = 0, now.Add(minPreVotePause)
	case d.result == resultCampaign:
		s.send(d.candidate.Node, signal{kind: signalCampaign, address: g.addressTo(d.candidate)})
	case d.result == resultDeferred:
		w.next = w.leaderlessSince.Add(founderTimeout + minPreVotePause)
	}
	if w.urgent {
		w.next = now
	}
}

func (s *supervisor) preVoteOf(g *Group, w *watch, own report, now time.Time) *preVote {
	p := &preVote{group: g.config.ID, self: g.config.Self, voters: w.round.voters, reports: w.round.reports}
	if len(g.config.Founders) > 0 {
		p.preferred = g.config.Founders[0]
	}
	if !w.leaderlessSince.IsZero() {
		p.waited = now.Sub(w.leaderlessSince)
	}
	for _, id := range p.voters {
		if s.host.mesh.Peer(id.Node).Condition >= mesh.Draining {
			p.draining = append(p.draining, id)
		}
		_, answered := p.reports[id]
		switch {
		case id == p.self:
			p.reports[id] = own
		case answered || id.Node == p.self.Node || !s.host.working(id.Node):
		case now.Before(w.round.deadline):
			p.awaited++
		default:
			p.overdue++
		}
	}
	return p
}

// since keeps the time at which a condition began to hold, or zero while it does not.
func since(began time.Time, holds bool, now time.Time) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case began.IsZero():
		return now
	}
	return began
}

// knownVoters returns the voters to hold a pre-vote. A replica that has not been added yet knows only the founders.
func (g *Group) knownVoters() []ReplicaID {
	if voters := g.members.Load().voters; len(voters) > 0 {
		return voters
	}
	return g.config.Founders
}

func (g *Group) report(now time.Time) report {
	// In this order, a candidate that wins meanwhile is seen as one or the other.
	campaigning, status := g.campaigning(now), g.Status()
	r := report{role: roleLearner, term: status.Term, last: g.store.last(), leader: status.Leader}
	switch {
	case g.stopped():
		return report{role: roleAbsent}
	case status.Leading:
		r.role = roleLeader
	case campaigning:
		r.role = roleCandidate
	case g.members.Load().votes(g.config.Self):
		r.role = roleVoter
	}
	return r
}

func (g *Group) setLeaderless(leaderless bool) {
	was := g.leaderless.Swap(leaderless)
	if was != leaderless {
		g.notify()
	}
}
