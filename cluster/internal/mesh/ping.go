package mesh

import (
	"time"

	wire "github.com/warrenmq/warren/internal/codec"
)

// deafAfter is the silence after which a node tells a peer that it does not hear it. It is longer
// than suspectAfter, so that a node that is merely busy is not shunned for it.
const deafAfter = time.Second

// A ping is what a node tells each peer, ten times a second.
type ping struct {
	clock int64 // Unix nanoseconds
	deaf  bool  // it does not hear the receiver
	account
}

// An account is what a node says of itself.
type account struct {
	Health
	reach int
}

func (p ping) encode() []byte {
	b := wire.AppendBool(make([]byte, 0, 24), p.deaf)
	return wire.AppendUint(b, uint64(p.clock), uint64(p.Condition), uint64(p.Disk), uint64(p.reach))
}

func decodePing(data []byte) (p ping, ok bool) {
	r := wire.NewReader(data)
	p.deaf, p.clock = r.Bool(), int64(r.Uint())
	p.account = account{Health{Condition(r.Uint()), time.Duration(r.Uint())}, int(r.Uint())}
	return p, r.Err() == nil
}

// SetHealth changes what this node tells its peers of itself.
func (m *Mesh) SetHealth(h Health) { m.health.Store(&h) }

func (m *Mesh) account() account {
	a := account{Health: *m.health.Load()}
	for _, p := range *m.peers.Load() {
		if p.inTouch() {
			a.reach++
		}
	}
	return a
}

func (m *Mesh) pinged(p *peer, data []byte) {
	ping, ok := decodePing(data)
	if !ok {
		return
	}
	m.sampleClock(p, ping.clock)
	if *p.account.Load() != ping.account {
		p.account.Store(&ping.account)
	}
	if ping.deaf == p.deaf.Load() {
		return
	}
	m.events.Lock()
	defer m.events.Unlock()
	p.deafSince.Store(m.awake.Load())
	if p.deaf.Store(ping.deaf); ping.deaf {
		m.announce(PeerEvent{p.id, PeerSuspected})
	} else {
		m.announce(PeerEvent{p.id, PeerLinked})
	}
}
