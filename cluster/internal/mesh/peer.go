package mesh

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
)

// A class is one of the two links to a peer.
type class uint8

const (
	control class = iota
	bulk
	classCount
)

func (t Topic) class() class {
	if t == TopicRaft || t == TopicReply || t == TopicVerifiers {
		return bulk
	}
	return control
}

type peer struct {
	id     NodeID
	ctx    context.Context // ends when the node is banned or the mesh closes
	cancel context.CancelFunc

	out [classCount]outlet
	in  [classCount]inlet

	alive       atomic.Bool   // changes under Mesh.events
	heard       atomic.Int64  // awake time
	incarnation atomic.Uint64 // the highest in a handshake; changes under mu
	level       atomic.Uint32 // of that incarnation; changes under mu

	// What its pings say.
	notHearing      atomic.Bool  // it does not hear this node; changes under Mesh.events
	notHearingSince atomic.Int64 // awake time
	selfReport      atomic.Pointer[selfReport]
	roundTrip       atomic.Int64 // as meter has it

	mu                 sync.Mutex
	address            string
	addressIncarnation uint64
	clock              peerClock
	meter              roundTripMeter
}

type outlet struct {
	box    atomic.Pointer[outbox] // nil while the link is down
	redial chan struct{}
	abort  context.CancelCauseFunc // ends the present attempt; under peer.mu
}

type inlet struct {
	mu      sync.Mutex              // held while delivering
	current atomic.Pointer[inbound] // is replaced under mu
}

func (m *Mesh) peer(id NodeID) *peer { return (*m.peers.Load())[id] }

// Peers returns the nodes whose addresses are known.
func (m *Mesh) Peers() []NodeID { return slices.Collect(maps.Keys(*m.peers.Load())) }

// SetAddress says where an incarnation of a node listens, and links to it from then on.
// The address of an earlier incarnation than one already known is ignored.
func (m *Mesh) SetAddress(id NodeID, incarnation uint64, address string) {
	m.locate(id, incarnation, address)
}

// locate returns nil for an ID that cannot be a peer.
func (m *Mesh) locate(id NodeID, incarnation uint64, address string) *peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if id == 0 || id == m.config.Self || m.banned[id] || m.ctx.Err() != nil {
		return nil
	}
	if p := m.peer(id); p != nil {
		p.move(incarnation, address)
		return p
	}

	p := &peer{id: id, address: address, addressIncarnation: incarnation}
	p.ctx, p.cancel = context.WithCancel(m.ctx)
	p.selfReport.Store(&selfReport{Health: Health{Condition: Starting}})
	for c := range classCount {
		p.out[c].redial = make(chan struct{}, 1)
		p.out[c].abort = func(error) {}
	}
	peers := maps.Clone(*m.peers.Load())
	peers[id] = p
	m.peers.Store(&peers)
	for c := range classCount {
		m.tasks.Go(func() { m.keepLinked(p, c) })
	}
	return p
}

// Ban cuts the links to a replaced node and refuses it for good. It does not block.
func (m *Mesh) Ban(id NodeID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.banned[id] = true
	if p := m.peer(id); p != nil {
		p.cancel()
		peers := maps.Clone(*m.peers.Load())
		delete(peers, id)
		m.peers.Store(&peers)
		m.tasks.Go(func() { m.suspect(p) })
	}
}

func (m *Mesh) isBanned(id NodeID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.banned[id]
}

// move takes the address of a later incarnation, and gives up on the earlier one at
// once: a machine that lost power never closed its connections.
func (p *peer) move(incarnation uint64, address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if incarnation <= p.addressIncarnation {
		return
	}
	moved := address != p.address
	p.address, p.addressIncarnation = address, incarnation
	for c := range p.out {
		out := &p.out[c]
		if box := out.box.Load(); box != nil && box.incarnation < incarnation || box == nil && moved {
			out.abort(errMoved)
		}
		work.Wake(out.redial)
	}
}

// beginAttempt returns the address to dial.
func (p *peer) beginAttempt(c class, abort context.CancelCauseFunc) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.out[c].abort = abort
	return p.address
}

func (p *peer) sawHandshake(incarnation uint64, level FeatureLevel) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if incarnation > p.incarnation.Load() {
		// What the process before said of its health must not pass for this one's until the first ping.
		p.selfReport.Store(&selfReport{Health: Health{Condition: Starting}})
	}
	if incarnation >= p.incarnation.Load() {
		p.level.Store(uint32(level))
		p.incarnation.Store(incarnation)
	}
}

// Address returns where a node was last known to listen, or "".
func (m *Mesh) Address(id NodeID) string {
	p := m.peer(id)
	if p == nil {
		return ""
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.address
}
