package mesh

import (
	"time"

	"github.com/warrenmq/warren/internal/tick"
)

const (
	pingInterval = 100 * time.Millisecond
	suspectAfter = 500 * time.Millisecond

	// A gap of pauseGap between two pings is a pause, and counts as recent for pauseMemory.
	pauseGap    = 250 * time.Millisecond
	pauseMemory = 2 * time.Second

	// An idle bulk link carries a keepalive every so many pings, to draw a receipt.
	pingsPerKeepalive = 10
	receiptInterval   = 800 * time.Millisecond
	resetAfter        = 5 * time.Second // without a receipt
	// A link from a peer is closed when it has been silent for so long that the peer must have given it up.
	abandonAfter = 2 * resetAfter
)

// Peer returns what is known of a node's health. This node is always alive.
func (m *Mesh) Peer(id NodeID) Peer {
	if id == m.config.Self {
		own := m.selfReport()
		return Peer{Alive: true, Incarnation: m.config.Incarnation, Level: m.Level(), Health: own.Health, Reach: own.reach}
	}
	p := m.peer(id)
	if p == nil {
		return Peer{Silent: time.Duration(m.awake.Load()), Banned: m.isBanned(id)}
	}
	said, touched := p.selfReport.Load(), p.heard.Load()
	if p.notHearing.Load() {
		touched = p.notHearingSince.Load()
	}
	return Peer{
		Alive:       p.inTouch(),
		Incarnation: p.incarnation.Load(),
		Level:       FeatureLevel(p.level.Load()),
		Silent:      m.awakeSince(touched),
		RoundTrip:   time.Duration(p.roundTrip.Load()),
		Health:      said.Health,
		Reach:       said.reach,
	}
}

// Paused reports whether this node has lately stood still. Its peers' Silent may then be too low.
func (m *Mesh) Paused() bool {
	now := m.Elapsed()
	return now-time.Duration(m.pingedAt.Load()) > pauseGap || now < time.Duration(m.pausedUntil.Load())
}

// notePing comes before the monitor sends its pings.
func (m *Mesh) notePing() {
	now := m.Elapsed()
	if last := time.Duration(m.pingedAt.Load()); last != 0 && now-last > pauseGap {
		m.pausedUntil.Store(int64(now + pauseMemory))
	}
	m.pingedAt.Store(int64(now))
}

func (p *peer) inTouch() bool { return p.alive.Load() && !p.notHearing.Load() }

func (m *Mesh) awakeSince(then int64) time.Duration { return time.Duration(m.awake.Load() - then) }

func (m *Mesh) linked(p *peer) {
	m.events.Lock()
	defer m.events.Unlock()
	if p.ctx.Err() == nil {
		p.heard.Store(m.awake.Load())
		p.alive.Store(true)
		m.announce(PeerEvent{p.id, PeerLinked})
	}
}

func (m *Mesh) suspect(p *peer) {
	m.events.Lock()
	defer m.events.Unlock()
	wasAlive := p.alive.Swap(false)
	if wasAlive && m.ctx.Err() == nil {
		m.announce(PeerEvent{p.id, PeerSuspected})
	}
}

func (m *Mesh) announce(event PeerEvent) {
	for _, watch := range m.watchers {
		watch(event)
	}
}

// monitor is the mesh's one timer: it pings every peer, and suspects the silent ones.
func (m *Mesh) monitor() {
	for count := range tick.Every(m.ctx.Done(), pingInterval) {
		// Counting ticks leaves out the time in which a frozen or starved process could not have heard anyone.
		m.awake.Add(int64(pingInterval))
		m.notePing()
		ping := ping{clock: m.config.WallClock().UnixNano(), selfReport: m.selfReport()}
		for _, p := range *m.peers.Load() {
			ping.notHearing = m.awakeSince(p.heard.Load()) > notHearingAfter
			ping.sent = m.Elapsed()
			ping.echo = p.echo(ping.sent)
			m.Send(p.id, topicPing, 0, ping.encode())
			m.inspect(p, count%pingsPerKeepalive == 0)
		}
		m.setClock()
	}
}

func (m *Mesh) inspect(p *peer, keepalive bool) {
	m.cutIfTooOld(p)
	if p.alive.Load() && m.awakeSince(p.heard.Load()) > suspectAfter {
		m.suspect(p)
	}
	for c := range classCount {
		if in := p.in[c].current.Load(); in != nil && m.awakeSince(in.heard.Load()) > abandonAfter {
			in.close()
		}
		switch box := p.out[c].box.Load(); {
		case box == nil:
		case m.awakeSince(box.receipted.Load()) > resetAfter:
			box.reset(errNoReceipt)
		case c == bulk && keepalive:
			box.put(flowKey{topic: topicKeepalive}, nil)
		}
	}
}
