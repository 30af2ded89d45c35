package host

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	// maxWaitingSignals bounds the supervisor's mail. What does not fit counts as lost on the link.
	maxWaitingSignals = 1 << 17
	// maxSignalsPerMessage keeps a batch from delaying the pings that share its connection.
	maxSignalsPerMessage = 1024
	// maxPolls may be open at once. Were thousands of groups to poll together, a busy node would
	// answer all of them too late, and be kept busy by their repeats.
	maxPolls = 256
)

// The supervisor keeps every group led. Events only make it look at a replica: what it does follows
// from the state that it finds, and it keeps looking until that state is sound. It holds nothing for
// a replica that leads a live majority or follows a live leader.
type supervisor struct {
	host *Host
	wake chan struct{}
	done chan struct{}

	mu       sync.Mutex
	mail     mail
	stopping bool

	// Only the supervisor's goroutine touches the rest.
	watches   map[*Group]*watch
	due       map[*Group]struct{} // to examine in this turn
	polling   map[*Group]struct{} // those whose watch has a round
	queue     []*Group            // those that wait to begin one
	nextSweep time.Time           // no watch is due earlier; zero if there is none
	lastRound uint64
	outbox    map[mesh.NodeID][]signal
}

// mail is what has happened since the supervisor's last turn.
type mail struct {
	looks    map[*Group]struct{}
	peers    map[mesh.NodeID]bool // true if linked, false if only suspected
	incoming []letter
	outgoing []letter
}

type letter struct {
	node mesh.NodeID
	signal
}

func newMail() mail { return mail{looks: map[*Group]struct{}{}, peers: map[mesh.NodeID]bool{}} }

func startSupervisor(h *Host) *supervisor {
	s := &supervisor{
		host: h, wake: make(chan struct{}, 1), done: make(chan struct{}), mail: newMail(),
		watches: map[*Group]*watch{}, due: map[*Group]struct{}{}, polling: map[*Group]struct{}{},
		outbox: map[mesh.NodeID][]signal{}, lastRound: h.lastCall.Load(),
	}
	go s.run()
	return s
}

func (s *supervisor) post(write func(*mail)) {
	s.mu.Lock()
	if !s.stopping {
		write(&s.mail)
	}
	s.mu.Unlock()
	offer(s.wake, struct{}{})
}

func (s *supervisor) look(g *Group) {
	s.post(func(m *mail) { m.looks[g] = struct{}{} })
}

func (s *supervisor) peerChanged(e mesh.PeerEvent) {
	s.post(func(m *mail) { m.peers[e.Node] = m.peers[e.Node] || e.Kind == mesh.PeerLinked })
}

func (s *supervisor) received(from mesh.NodeID, signals []signal) {
	s.post(func(m *mail) {
		if len(m.incoming) >= maxWaitingSignals {
			m.peers[from] = true
			return
		}
		for _, signal := range signals {
			m.incoming = append(m.incoming, letter{from, signal})
		}
	})
}

// started announces a replica to every peer, since it cannot know which of them have calls parked for it.
func (s *supervisor) started(g *Group, peers []mesh.NodeID) {
	s.post(func(m *mail) {
		m.looks[g] = struct{}{}
		for _, node := range peers {
			m.outgoing = append(m.outgoing, letter{node, signal{kind: signalStarted, address: g.addressTo(ReplicaID{})}})
		}
	})
}

func (s *supervisor) resigned(g *Group, term uint64) {
	s.post(func(m *mail) {
		for _, id := range g.members.Load().all() {
			m.outgoing = append(m.outgoing, letter{id.Node, signal{kind: signalResigned, address: g.addressTo(id), report: report{term: term}}})
		}
	})
}

// stop lets the supervisor send what it has, such as the resignations of a closing host.
func (s *supervisor) stop() {
	s.mu.Lock()
	s.stopping = true
	s.mu.Unlock()
	offer(s.wake, struct{}{})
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
		m := s.mail
		s.mail, stopping = newMail(), s.stopping
		s.mu.Unlock()

		s.turn(m, time.Now())
		if s.nextSweep.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(s.nextSweep))
		}
	}
}

func (s *supervisor) turn(m mail, now time.Time) {
	for node, linked := range m.peers {
		s.reviewPeer(node, linked)
	}
	for g := range m.looks {
		s.watch(g).hurried = true
	}
	for _, l := range m.incoming {
		s.read(l, now)
	}
	for _, l := range m.outgoing {
		s.send(l.node, l.signal)
	}
	s.sweep(now)
	for g := range s.due {
		s.attend(g, s.watches[g], now)
	}
	s.due = map[*Group]struct{}{}
	for len(s.queue) > 0 && len(s.polling) < maxPolls {
		g := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		if w := s.watches[g]; w != nil && w.queued {
			w.queued, w.hurried = false, true
			s.attend(g, w, now)
		}
	}
	s.flush()
}

// attend examines a replica, and files its watch by what comes of that.
func (s *supervisor) attend(g *Group, w *watch, now time.Time) {
	delete(s.polling, g)
	if !s.examine(g, w, now) {
		delete(s.watches, g)
		return
	}
	if s.sweepBy(w.next); w.round != nil {
		s.polling[g] = struct{}{}
	}
}

// admit reports whether a replica may poll now, and queues it if not. All else waits for the metadata,
// so that never does.
func (s *supervisor) admit(g *Group, w *watch) bool {
	if g.config.ID == MetadataGroup || !w.queued && len(s.polling) < maxPolls {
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
// their polls share messages and sweeps stay few.
func (s *supervisor) sweep(now time.Time) {
	if s.nextSweep.IsZero() || now.Before(s.nextSweep) {
		return
	}
	s.nextSweep = time.Time{}
	for g, w := range s.watches {
		if w.next.Before(now.Add(minPollPause / 2)) {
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
	on := func(id ReplicaID) bool { return id.Node == node }
	for _, g := range s.host.running() {
		if linked {
			g.returned(node)
		}
		g.mu.Lock()
		led := g.heard.leader.Node == node
		g.mu.Unlock()
		if !led && !slices.ContainsFunc(g.electorate(), on) {
			continue
		}
		w := s.watch(g)
		w.restart()
		if linked {
			w.doubt = w.doubt || led
			w.outnumbered = time.Time{}
			g.setLeaderless(false)
		}
		if led {
			g.notify()
		}
	}
}

func (s *supervisor) read(l letter, now time.Time) {
	sender := ReplicaID{l.node, l.from}
	if l.kind == signalStarted {
		if g := s.host.replicaOf(l.group); g != nil {
			g.returned(l.node)
			w := s.watch(g)
			w.restart()
			w.doubt = w.doubt || g.Status().Leader == l.node
		}
		return
	}
	g := s.host.find(l.node, l.address)
	switch {
	case l.kind == signalPoll && !s.host.working(s.host.mesh.Self()): // it could not act on what it reported
	case l.kind == signalPoll:
		answer := signal{kind: signalReport, address: address{l.group, l.from, l.to}, round: l.round}
		if g != nil {
			answer.report = g.report(now)
			if r := g.reign.Load(); r != nil {
				r.remind(func(id ReplicaID) bool { return id == sender })
			}
		}
		s.send(l.node, answer)
	case g == nil:
	case l.kind == signalReport:
		if w := s.watches[g]; w != nil && w.round != nil && w.round.number == l.round {
			s.watch(g).round.record(g, sender, l.report)
		}
	case l.kind == signalResigned:
		g.forget(l.report.term)
	case l.kind == signalNudge:
		w := s.watch(g)
		w.doubt, w.hurried = true, true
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
			m := message{kind: kindSignals, signals: batch}
			s.host.mesh.Send(node, m.topic(), 0, m.encode()...)
		}
	}
	clear(s.outbox)
}
