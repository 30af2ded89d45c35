package host

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// The pause between a replica's polls doubles from the one to the other while nothing happens.
	minPollPause = 20 * time.Millisecond
	maxPollPause = 2 * time.Second
	// pollPatience is how long a poll waits for a node that is not suspected. It doubles each time that
	// this leaves no majority, or a node that is merely slow would never be heard.
	pollPatience     = 500 * time.Millisecond
	maxPollDoublings = 5
	// majorityPatience is how long a leader outlasts the silence of its majority.
	majorityPatience = 2 * time.Second
	// leaderlessAfter keeps a node that is still linking up from taking its groups for leaderless.
	leaderlessAfter = time.Second
)

// A watch is the supervisor's record of a replica that needs attention.
type watch struct {
	next    time.Time // when to look again
	pause   time.Duration
	hurried bool   // something has happened: poll without a pause
	doubt   bool   // ask the leader, though it seems alive, whether it still leads
	round   *round // nil between polls
	queued  bool   // it waits for its turn to poll
	hasty   int    // polls that gave up on a live voter, and so found no majority

	outnumbered time.Time // since when no majority has been found
	unled       time.Time // since when a majority has been without a leader or an election
}

// A round is one poll of a group's voters.
type round struct {
	number   uint64
	deadline time.Time
	voters   []ReplicaID
	reports  map[ReplicaID]report
	last     position // of this log when it asked: a later one would flatter it against the answers
	believed heard    // the leader that this replica followed before it asked, until that one answers
}

// restart drops a poll whose messages or answers an event has put in doubt.
func (w *watch) restart() {
	w.dropRound()
	w.hurried, w.pause = true, 0
}

// dropRound keeps the doubt about a leader that has not answered.
func (w *watch) dropRound() {
	w.doubt = w.doubt || w.round != nil && w.round.believed.term != 0
	w.round = nil
}

func (r *round) record(g *Group, from ReplicaID, answer report) {
	if slices.Contains(r.voters, from) {
		r.reports[from] = answer
	}
	// It was asked after it had been heard to lead, so this is not an answer from before its election.
	if from == r.believed.leader {
		if answer.role != roleLeading || answer.term != r.believed.term {
			g.forget(r.believed.term)
		}
		r.believed = heard{}
	}
}

// examine does what a replica needs now, and reports whether it needs more at w.next.
func (s *supervisor) examine(g *Group, w *watch, now time.Time) bool {
	if g.ctx.Err() != nil {
		return false
	}
	if r := g.reign.Load(); r != nil {
		g.setLeaderless(false)
		*w = watch{next: now.Add(majorityPatience / 8)}
		return !s.holdsMajority(g, r)
	}
	if !s.host.working(g.config.Self.Node) {
		w.restart()
		w.next = now.Add(pollPatience)
		return true
	}
	_, heard := g.following()
	if heard.term != 0 && !w.doubt && (w.round == nil || w.round.believed.term == 0) {
		g.setLeaderless(false)
		return false
	}
	if w.round == nil {
		if g.standing(now) {
			w.next, w.unled = now.Add(minPollPause), time.Time{}
			return true
		}
		if !w.hurried && now.Before(w.next) {
			return true
		}
		if !s.admit(g, w) {
			w.next = now.Add(maxPollPause)
			return true
		}
		s.beginRound(g, w, heard, now)
	}
	s.conclude(g, w, now)
	return true
}

// holdsMajority reports whether a leader's majority is alive, and retires one that has long lost it.
func (s *supervisor) holdsMajority(g *Group, r *reign) bool {
	voters := g.members.Load().voters
	alive, recent := 0, 0
	for _, id := range voters {
		peer := s.host.mesh.Peer(id.Node)
		if peer.Alive {
			alive++
		}
		if peer.Alive || peer.Silent < majorityPatience {
			recent++
		}
	}
	if recent < majority(len(voters)) {
		g.inbox.put(message{kind: kindStepDown, sender: g.config.Self, term: r.term})
	}
	return alive >= majority(len(voters))
}

func (s *supervisor) beginRound(g *Group, w *watch, believed heard, now time.Time) {
	s.lastRound++
	w.hurried, w.doubt = false, false
	w.round = &round{
		number: s.lastRound, deadline: now.Add(pollPatience << min(w.hasty, maxPollDoublings)), voters: g.electorate(),
		reports: map[ReplicaID]report{}, last: g.store.last(), believed: believed,
	}
	asked := w.round.voters
	if believed.term != 0 && !slices.Contains(asked, believed.leader) {
		asked = append(slices.Clip(asked), believed.leader) // this log is too short to list it
	}
	for _, id := range asked {
		if s.host.working(id.Node) {
			s.send(id.Node, signal{kind: signalPoll, address: g.addressTo(id), round: w.round.number})
		}
	}
}

// conclude acts on a round if it has enough answers.
func (s *supervisor) conclude(g *Group, w *watch, now time.Time) {
	own := g.report(now)
	own.last = w.round.last
	p := s.pollOf(g, w, own, now)
	d := p.decide()
	if d.verdict == verdictIncomplete {
		w.next = w.round.deadline
		return
	}
	if d.verdict == verdictNoMajority && p.overdue > 0 {
		w.hasty++
	}
	w.dropRound()
	w.pause = min(max(2*w.pause, minPollPause), maxPollPause)
	w.next = now.Add(w.pause)
	w.outnumbered = since(w.outnumbered, d.verdict == verdictNoMajority, now)
	w.unled = since(w.unled, d.verdict == verdictStand || d.verdict == verdictDeferred, now)
	g.setLeaderless(d.verdict == verdictNoMajority && now.Sub(w.outnumbered) >= leaderlessAfter)
	switch {
	case d.verdict == verdictStand && d.candidate == g.config.Self:
		g.stand(own.term, d.term)
		w.pause, w.next = 0, now.Add(minPollPause)
	case d.verdict == verdictStand:
		s.send(d.candidate.Node, signal{kind: signalNudge, address: g.addressTo(d.candidate)})
	case d.verdict == verdictDeferred:
		w.next = w.unled.Add(founderPatience + minPollPause)
	}
	if w.hurried {
		w.next = now
	}
}

func (s *supervisor) pollOf(g *Group, w *watch, own report, now time.Time) *poll {
	p := &poll{group: g.config.ID, self: g.config.Self, voters: w.round.voters, reports: w.round.reports}
	if len(g.config.Founders) > 0 {
		p.preferred = g.config.Founders[0]
	}
	if !w.unled.IsZero() {
		p.waited = now.Sub(w.unled)
	}
	for _, id := range p.voters {
		if s.host.mesh.Peer(id.Node).Condition >= mesh.Draining {
			p.reluctant = append(p.reluctant, id)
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

// electorate returns the voters to poll. A replica that has not been added yet knows only the founders.
func (g *Group) electorate() []ReplicaID {
	if voters := g.members.Load().voters; len(voters) > 0 {
		return voters
	}
	return g.config.Founders
}

func (g *Group) report(now time.Time) report {
	// In this order, a candidate that wins meanwhile is seen as one or the other.
	standing, status := g.standing(now), g.Status()
	r := report{role: roleLearner, term: status.Term, last: g.store.last(), leader: status.Leader}
	switch {
	case g.ctx.Err() != nil:
		return report{role: roleAbsent}
	case status.Leading:
		r.role = roleLeading
	case standing:
		r.role = roleStanding
	case g.members.Load().votes(g.config.Self):
		r.role = roleVoter
	}
	return r
}

func (g *Group) setLeaderless(leaderless bool) {
	if g.leaderless.Swap(leaderless) != leaderless {
		g.notify()
	}
}
