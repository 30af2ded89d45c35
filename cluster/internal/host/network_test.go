package host

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

const (
	latency      = 100 * time.Microsecond
	suspectAfter = 300 * time.Millisecond
)

// A network is an in-memory mesh that keeps the real one's promises, and can kill, freeze, cut and drop.
type network struct {
	mu           sync.Mutex
	ends         map[mesh.NodeID]*end // the running ones
	incarnations map[mesh.NodeID]uint64
	cuts         map[route]bool
	pipes        map[pipeKey]*pipe
	sent         int
	// tellsReach lets leaders see which nodes are better connected. Without it they stay where they were elected.
	tellsReach bool
	banned     mesh.NodeID
	// lag is added to the time that each flight of messages takes, and lagPerSignal for each signal in it.
	lag, lagPerSignal time.Duration
	// roundTrip is what the peers say of each other, whatever messages take.
	roundTrip time.Duration
	// intercept, if set, sees each message as it is sent, and loses it by returning false.
	intercept func(r route, m message) bool
}

type route struct{ from, to mesh.NodeID }

type pipeKey struct {
	route
	bulk bool
}

type pipe struct {
	queue   []packet
	flowing bool
}

type packet struct {
	topic mesh.Topic
	data  []byte
}

// An end is one incarnation of a node.
type end struct {
	net      *network
	id       mesh.NodeID
	handlers map[mesh.Topic]func(mesh.NodeID, []byte)
	watcher  func(mesh.PeerEvent)
	frozen   bool
	alive    map[mesh.NodeID]bool
	lost     map[mesh.NodeID]time.Time
	born     time.Time
	health   mesh.Health
}

func newNetwork() *network {
	return &network{ends: map[mesh.NodeID]*end{}, incarnations: map[mesh.NodeID]uint64{}, cuts: map[route]bool{}, pipes: map[pipeKey]*pipe{}}
}

func (n *network) newEnd(id mesh.NodeID) *end {
	return &end{
		net: n, id: id, born: time.Now(), handlers: map[mesh.Topic]func(mesh.NodeID, []byte){},
		alive: map[mesh.NodeID]bool{}, lost: map[mesh.NodeID]time.Time{},
	}
}

func (e *end) Self() mesh.NodeID                                { return e.id }
func (e *end) Handle(t mesh.Topic, h func(mesh.NodeID, []byte)) { e.handlers[t] = h }
func (e *end) Watch(w func(mesh.PeerEvent))                     { e.watcher = w }

func (*end) Paused() bool { return false }

func (e *end) SetHealth(h mesh.Health) {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	e.health = h
}

func (e *end) Peer(id mesh.NodeID) mesh.Peer {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	p := mesh.Peer{Alive: id == e.id || e.alive[id], Incarnation: e.net.incarnations[id], RoundTrip: e.net.roundTrip}
	if peer := e.net.ends[id]; peer != nil && p.Alive {
		p.Health = peer.health
		for _, alive := range peer.alive {
			if alive && e.net.tellsReach {
				p.Reach++
			}
		}
	}
	p.Banned = e.net.banned == id
	if at, ok := e.lost[id]; !p.Alive && ok {
		p.Silent = time.Since(at)
	} else if !p.Alive {
		p.Silent = time.Since(e.born)
	}
	return p
}

func (e *end) Send(to mesh.NodeID, t mesh.Topic, _ uint64, parts ...[]byte) bool {
	n, r, data := e.net, route{e.id, to}, bytes.Join(parts, nil)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ends[e.id] != e || n.ends[to] == nil || n.cuts[r] {
		return false
	}
	n.sent++
	if n.intercept != nil {
		if m, _ := decodeMessage(data); !n.intercept(r, m) {
			return true
		}
	}
	key := pipeKey{r, t == mesh.TopicRaft}
	if n.pipes[key] == nil {
		n.pipes[key] = &pipe{}
	}
	n.pipes[key].queue = append(n.pipes[key].queue, packet{t, data})
	n.pump(key)
	return true
}

func (n *network) pump(key pipeKey) {
	p := n.pipes[key]
	if p.flowing || len(p.queue) == 0 {
		return
	}
	p.flowing = true
	time.AfterFunc(n.lag+latency+rand.N(latency), func() {
		n.mu.Lock()
		from, to, lagPerSignal := n.ends[key.from], n.ends[key.to], n.lagPerSignal
		held := from == nil || to == nil || from.frozen || to.frozen
		var packets []packet
		if !held {
			packets, p.queue = p.queue, nil
		}
		n.mu.Unlock()
		for _, packet := range packets {
			if lagPerSignal > 0 {
				m, _ := decodeMessage(packet.data)
				time.Sleep(time.Duration(len(m.signals)) * lagPerSignal)
			}
			to.handlers[packet.topic](key.from, packet.data)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		p.flowing = false
		if !held || from != nil && to != nil && !from.frozen && !to.frozen {
			n.pump(key)
		}
	})
}

// change applies a fault or a repair. Good news and closed sockets are noticed at once, silence later.
func (n *network) change(apply func()) {
	n.mu.Lock()
	apply()
	for key, p := range n.pipes {
		if n.cuts[key.route] || n.ends[key.from] == nil || n.ends[key.to] == nil {
			p.queue = nil
		}
		n.pump(key)
	}
	n.mu.Unlock()
	n.notice(false)
	time.AfterFunc(suspectAfter, func() { n.notice(true) })
}

func (n *network) notice(silence bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range n.ends {
		for id := range n.incarnations {
			peer := n.ends[id]
			heard := peer != nil && !peer.frozen && !n.cuts[route{id, e.id}]
			switch {
			case id == e.id || e.frozen || heard == e.alive[id]:
			case heard:
				e.alive[id] = true
				e.watcher(mesh.PeerEvent{Node: id, Kind: mesh.PeerLinked})
			case silence || peer == nil:
				e.alive[id], e.lost[id] = false, time.Now()
				e.watcher(mesh.PeerEvent{Node: id, Kind: mesh.PeerSuspected})
			}
		}
	}
}

// relink tells both ends of a route that messages may have been lost. It needs mu.
func (n *network) relink(r route) {
	if from, to := n.ends[r.from], n.ends[r.to]; from != nil && to != nil {
		from.watcher(mesh.PeerEvent{Node: r.to, Kind: mesh.PeerLinked})
		to.watcher(mesh.PeerEvent{Node: r.from, Kind: mesh.PeerLinked})
	}
}

func (n *network) join(e *end) {
	n.change(func() {
		n.ends[e.id] = e
		n.incarnations[e.id]++
		for id := range n.ends {
			if id != e.id {
				n.relink(route{e.id, id})
			}
		}
	})
}

func (n *network) leave(id mesh.NodeID) { n.change(func() { delete(n.ends, id) }) }

// freeze holds a node's traffic, and keeps it from noticing anything.
func (n *network) freeze(id mesh.NodeID) { n.change(func() { n.ends[id].frozen = true }) }

// slow makes messages late, until the returned function has let them all arrive.
func (n *network) slow(lag, lagPerSignal time.Duration) (end func()) {
	n.change(func() { n.lag, n.lagPerSignal = lag, lagPerSignal })
	return func() {
		n.change(func() { n.lag, n.lagPerSignal = 0, 0 })
		time.Sleep(time.Minute)
	}
}

func (n *network) cut(routes ...route) {
	n.change(func() {
		for _, r := range routes {
			n.cuts[r] = true
		}
	})
}

func (n *network) isolate(id mesh.NodeID) {
	for _, other := range []mesh.NodeID{1, 2, 3, 4, 5} {
		n.cut(route{id, other}, route{other, id})
	}
}

// drop breaks a route's links for an instant.
func (n *network) drop(r route) {
	n.change(func() {
		for key, p := range n.pipes {
			if key.route == r {
				p.queue = nil
			}
		}
		n.relink(r)
	})
}

// heal thaws every node and repairs every cut.
func (n *network) heal() {
	n.change(func() {
		for _, e := range n.ends {
			e.frozen = false
		}
		for r := range n.cuts {
			if r.from != r.to {
				n.relink(r)
			}
		}
		clear(n.cuts)
	})
}

func (n *network) watchTraffic(intercept func(route, message) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.intercept = intercept
}

// queued returns the bytes that wait on a route's bulk link.
func (n *network) queued(r route) (bytes int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, packet := range n.pipes[pipeKey{r, true}].queue {
		bytes += len(packet.data)
	}
	return bytes
}

func (n *network) messages() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sent
}
