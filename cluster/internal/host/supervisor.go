package host

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// maxWaitingSignals bounds the signals that wait for the supervisor. What does not fit counts as lost on the link.
	maxWaitingSignals = 1 << 17
	// maxSignalsPerMessage keeps a batch from delaying the pings that share its connection.
	maxSignalsPerMessage = 1024
	// maxPreVotes may be open at once. Were thousands of groups to hold a pre-vote together, a busy node would
	// answer all of them too late, and be kept busy by their repeats.
	maxPreVotes = 256
)

// The supervisor sees to it that every group has a leader. Events only make it look at a replica: what it does follows
// from the state that it finds, and it keeps looking until that state is sound. It holds nothing for
// a replica that leads a live majority or follows a live leader.
type supervisor struct {
	host *Host
	wake chan struct{}
	done chan struct{}

	mu       sync.Mutex
	events   events
	stopping bool

	// Only the supervisor's goroutine touches the rest.
	watches   map[*Group]*watch
	due       map[*Group]struct{} // to examine in this turn
	preVoting map[*Group]struct{} // those whose watch has a round
	queue     []*Group            // those that wait to begin one
	nextSweep time.Time           // no watch is due earlier; zero if there is none
	lastRound uint64
	outbox    map[mesh.NodeID][]signal
}

// events are what has happened since the supervisor's last turn.
type events struct {
	looks    map[*Group]struct{}
	peers    map[mesh.NodeID]bool // true if linked, false if only suspected
	incoming []envelope
	outgoing []envelope
}

// An envelope is a signal with the node that it comes from or goes to.
type envelope struct {
	node mesh.NodeID
	signal
}

func newEvents() events { return events{looks: map[*Group]struct{}{}, peers: map[mesh.NodeID]bool{}} }

func startSupervisor(h *Host) *supervisor {
	s := &supervisor{
		host: h, wake: make(chan struct{}, 1), done: make(chan struct{}), events: newEvents(),
		watches: map[*Group]*watch{}, due: map[*Group]struct{}{}, preVoting: map[*Group]struct{}{},
		outbox: map[mesh.NodeID][]signal{}, lastRound: h.lastCall.Load(),
	}
	go s.run()
	return s
}

func (s *supervisor) post(write func(*events)) {
	s.mu.Lock()
	if !s.stopping {
		write(&s.events)
	}
	s.mu.Unlock()
	work.Wake(s.wake)
}

func (s *supervisor) look(g *Group) {
	s.post(func(m *events) { m.looks[g] = struct{}{} })
}

func (s *supervisor) peerChanged(e mesh.PeerEvent) {
	s.post(func(m *events) { m.peers[e.Node] = m.peers[e.Node] || e.Kind == mesh.PeerLinked })
}

func (s *supervisor) received(from mesh.NodeID, signals []signal) {
	s.post(func(m *events) {
		if len(m.incoming) >= maxWaitingSignals {
			m.peers[from] = true
			return
		}
		for _, signal := range signals {
			m.incoming = append(m.incoming, envelope{from, signal})
		}
	})
}

// started announces a replica to every peer, since it cannot know which of them have calls parked for it.
func (s *supervisor) started(g *Group, peers []mesh.NodeID) {
	s.post(func(m *events) {
		m.looks[g] = struct{}{}
		for _, node := range peers {
			m.outgoing = append(m.outgoing, envelope{node, signal{kind: signalStarted, address: g.addressTo(ReplicaID{})}})
		}
	})
}

func (s *supervisor) resigned(g *Group, term uint64) {
	s.post(func(m *events) {
		for _, id := range g.members.Load().all() {
			m.outgoing = append(m.outgoing, envelope{id.Node, signal{kind: signalResigned, address: g.addressTo(id), report: report{term: term}}})
		}
	})
}

// stop lets the supervisor send what it has, such as the resignations of a closing host.
func (s *supervisor) stop() {
	s.mu.Lock()
	s.stopping = true
	s.mu.Unlock()
	work.Wake(s.wake)
	<-s.done
}

func (s *supervisor) run() {
	defer close(s.done)
	timer := time.NewTimer(never)
	defer timer.Stop()
	for stopping := false; !stopping; {
		select {
		case <-s.wake:
		case <-timer.C:
		}
		s.mu.Lock()
		m := s.events
		s.events, stopping = newEvents(), s.stopping
		s.mu.Unlock()

		s.turn(m, time.Now())
		if s.nextSweep.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(s.nextSweep))
		}
	}
}

func (s *supervisor) turn(m events, now time.Time) {
	for node, linked := range m.peers {
		s.reviewPeer(node, linked)
	}
	for g := range m.looks {
		s.watch(g).urgent = true
	}
	for _, e := range m.incoming {
		s.read(e, now)
	}
	for _, e := range m.outgoing {
		s.send(e.node, e.signal)
	}
	s.sweep(now)
	for g := range s.due {
		s.attend(g, s.watches[g], now)
	}
	s.due = map[*Group]struct{}{}
	for len(s.queue) > 0 && len(s.preVoting) < maxPreVotes {
		g := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		if w := s.watches[g]; w != nil && w.queued {
			w.queued, w.urgent = false, true
			s.attend(g, w, now)
		}
	}
	s.flush()
}

// attend examines a replica, and keeps its watch only if it needs more attention.
func (s *supervisor) attend(g *Group, w *watch, now time.Time) {
	delete(s.preVoting, g)
	if !s.examine(g, w, now) {
		delete(s.watches, g)
		return
	}
	s.sweepBy(w.next)
	if w.round != nil {
		s.preVoting[g] = struct{}{}
	}
}

// admit reports whether a replica may hold a pre-vote now, and queues it if not. The metadata
// group is never queued, because everything else waits for it.
func (s *supervisor) admit(g *Group, w *watch) bool {
	if g.config.ID == MetadataGroup || !w.queued && len(s.preVoting) < maxPreVotes {
		return true
	}
	if !w.queued {
		w.queued, s.queue = true, append(s.queue, g)
	}
	return false
}

// watch returns a replica's watch, and has it examined in this turn.
func (s *supervisor) watch(g *Group) *watch {
	s.due[g] = struct{}{}
	if s.watches[g] == nil {
		s.watches[g] = &watch{}
	}
	return s.watches[g]
}

// sweep finds the watches whose time has come. It takes those of the next moment along, so that
// their pre-votes share messages and sweeps stay few.
func (s *supervisor) sweep(now time.Time) {
	if s.nextSweep.IsZero() || now.Before(s.nextSweep) {
		return
	}
	s.nextSweep = time.Time{}
	for g, w := range s.watches {
		if w.next.Before(now.Add(minPreVotePause / 2)) {
			w.next = now
			s.due[g] = struct{}{}
		} else {
			s.sweepBy(w.next)
		}
	}
}

func (s *supervisor) sweepBy(t time.Time) {
	if s.nextSweep.IsZero() || t.Before(s.nextSweep) {
		s.nextSweep = t
	}
}

// reviewPeer looks at the groups that a node belongs to. After a new link anything may have been
// missed, even that the node has restarted and leads no longer.
func (s *supervisor) reviewPeer(node mesh.NodeID, linked bool) {
	if linked {
		s.host.probeAbandoned(node)
	}
	on := func(id ReplicaID) bool { return id.Node == node }
	for _, g := range s.host.running() {
		if linked {
			g.peerReturned(node)
		}
		g.mu.Lock()
		led := g.heard.leader.Node == node
		g.mu.Unlock()
		if !led && !slices.ContainsFunc(g.knownVoters(), on) {
			continue
		}
		w := s.watch(g)
		w.restart()
		if linked {
			w.checkLeader = w.checkLeader || led
			w.noMajoritySince = time.Time{}
			g.setLeaderless(false)
		}
		if led {
			g.notify()
		}
	}
}

func (s *supervisor) read(e envelope, now time.Time) {
	sender := ReplicaID{e.node, e.from}
	if e.kind == signalStarted {
		if g := s.host.replicaOf(e.group); g != nil {
			g.peerReturned(e.node)
			w := s.watch(g)
			w.restart()
			w.checkLeader = w.checkLeader || g.Status().Leader == e.node
		}
		return
	}
	g := s.host.find(e.node, e.address)
	switch {
	case e.kind == signalPreVote && !s.host.working(s.host.mesh.Self()): // it could not act on what it reported
	case e.kind == signalPreVote:
		answer := signal{kind: signalReport, address: e.reversed(), round: e.round}
		if g != nil {
			answer.report = g.report(now)
			if l := g.leader.Load(); l != nil {
				l.repeatNotices(func(id ReplicaID) bool { return id == sender })
			}
		}
		s.send(e.node, answer)
	case g == nil:
	case e.kind == signalReport:
		if w := s.watches[g]; w != nil && w.round != nil && w.round.number == e.round {
			s.watch(g).round.record(g, sender, e.report)
		}
	case e.kind == signalResigned:
		g.forget(e.report.term)
	case e.kind == signalCampaign:
		w := s.watch(g)
		w.checkLeader, w.urgent = true, true
	}
}

func (s *supervisor) send(to mesh.NodeID, signal signal) {
	if to != s.host.mesh.Self() {
		s.outbox[to] = append(s.outbox[to], signal)
	}
}

func (s *supervisor) flush() {
	for node, signals := range s.outbox {
		for batch := range slices.Chunk(signals, maxSignalsPerMessage) {
			s.host.send(node, &message{kind: kindSignals, signals: batch})
		}
	}
	clear(s.outbox)
}
