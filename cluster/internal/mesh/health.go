package mesh

import (
	"encoding/binary"
	"time"
)

const (
	pingInterval = 100 * time.Millisecond
	suspectAfter = 500 * time.Millisecond

	// An idle bulk stream carries a keepalive every so many pings, to draw a receipt.
	pingsPerKeepalive = 10
	receiptInterval   = 800 * time.Millisecond
	resetAfter        = 5 * time.Second // without a receipt
)

// Peer returns what is known of a node's health. This node is always alive.
func (m *Mesh) Peer(id NodeID) Peer {
	if id == m.config.Self {
		return Peer{Alive: true, Run: m.config.Run}
	}
	p := m.peer(id)
	if p == nil {
		return Peer{Silent: time.Duration(m.awake.Load())}
	}
	return Peer{Alive: p.alive.Load(), Run: p.run.Load(), Silent: m.awakeSince(p.heard.Load())}
}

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
	if p.alive.Swap(false) && m.ctx.Err() == nil {
		m.announce(PeerEvent{p.id, PeerSuspected})
	}
}

func (m *Mesh) announce(event PeerEvent) {
	for _, watch := range m.watchers {
		watch(event)
	}
}

// patrol is the mesh's one timer: it pings every peer, and judges their silence.
func (m *Mesh) patrol() {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-ticker.C:
		case <-m.ctx.Done():
			return
		}
		// A ticker drops the ticks that a frozen or starved process misses, so
		// counting them leaves out the time in which it could not have heard anyone.
		m.awake.Add(int64(pingInterval))
		ping := binary.BigEndian.AppendUint64(nil, uint64(m.config.WallClock().UnixNano()))
		for _, p := range *m.peers.Load() {
			m.Send(p.id, topicPing, 0, ping)
			m.inspect(p, tick%pingsPerKeepalive == 0)
		}
		m.setClock()
	}
}

func (m *Mesh) inspect(p *peer, keepalive bool) {
	if p.alive.Load() && m.awakeSince(p.heard.Load()) > suspectAfter {
		m.suspect(p)
	}
	for c := range classCount {
		switch box := p.out[c].box.Load(); {
		case box == nil:
		case m.awakeSince(box.receipted.Load()) > resetAfter:
			box.reset(errNoReceipt)
		case c == bulk && keepalive:
			box.put(flowKey{topic: topicKeepalive}, nil)
		}
	}
}
