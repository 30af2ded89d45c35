// Package mesh carries messages between the nodes of a cluster, and tells which
// of them are alive.
//
// A node dials two links to each peer, under mutual TLS with a key derived from
// the cluster secret: one for control (pings, votes, metadata) and one for bulk
// data. Each has one writer, which sends all that is queued in one go. Calls
// that want an answer go by gRPC, to the same port.
//
// Invariants:
//   - Send never blocks, and what waits for a link is bounded.
//   - Messages of one topic and key arrive in order or not at all. Nothing sent
//     on an earlier link is delivered after something sent on a later one.
//   - Every loss is followed by a PeerLinked event at both ends, once they are in touch again.
//   - A peer is alive only if each of the two hears the other, so a one-way cut is a cut at both ends.
//   - Only a node of the same cluster and protocol version, and not a replaced one, is served.
//   - A node below the cluster's feature level is not served, and is told so whoever dials.
//
// A later release keeps the protocol version, so that nodes can be upgraded one by one. It may add a
// field to the messages of package meshpb at once, since unknown ones are ignored there. Any other
// message is dropped if it holds something unknown, so a new field, topic or call needs a new feature
// level, and is not sent until the cluster has that level.
package mesh

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
	"github.com/warrenmq/warren/internal/backref"
)

// Config describes this node to the mesh.
type Config struct {
	Self        NodeID
	Incarnation uint64
	Keys        Keys
	// Listener takes the peers' calls, and Address is where they find it. The mesh closes it.
	Listener net.Listener
	Address  string
	// Status answers another node's Ask.
	Status func() *meshpb.NodeStatus
	// Level is the highest feature level that this node knows.
	Level FeatureLevel
	// NameOf is optional. It returns a node's name for a log line, or "".
	NameOf func(NodeID) string
	// Refused, which must not block, is called when a peer shows that this node cannot be in its
	// cluster. The error is ErrReplaced or a *LevelError.
	Refused func(error)
	// WallClock reads this machine's clock. Nil means time.Now.
	WallClock func() time.Time
	uptime    func() time.Duration // tests replace the function of that name
	Logger    *slog.Logger
}

// A Mesh is one node's links to all the others.
type Mesh struct {
	config Config
	log    *slog.Logger
	server *grpc.Server
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// Fixed once started.
	handlers   [topicCount]func(from NodeID, data []byte)
	watchers   []func(PeerEvent)
	findBodies backref.Finder

	cluster      atomic.Uint64
	clustered    chan struct{} // closed once cluster is set
	clusterLevel atomic.Uint32 // changes under mu

	warnings logLimiter

	// awake is the clock by which silence is measured: the nanoseconds for which
	// this process has been running since Start, in steps of one ping.
	awake atomic.Int64
	// These are readings of Elapsed: that of the latest ping, and the one until which the latest pause is recent.
	pingedAt, pausedUntil atomic.Int64
	events                sync.Mutex // orders the changes of health with their events
	health                atomic.Pointer[Health]

	madeAtUptime time.Duration
	origin       atomic.Int64
	median       median // the monitor's own

	mu     sync.Mutex
	peers  atomic.Pointer[map[NodeID]*peer] // copied on write, under mu
	banned map[NodeID]bool
}

// New returns a mesh that talks to nobody yet.
func New(config Config) *Mesh {
	if config.uptime == nil {
		config.uptime = uptime
	}
	if config.WallClock == nil {
		config.WallClock = time.Now
	}
	m := &Mesh{
		config:       config,
		log:          config.Logger,
		clustered:    make(chan struct{}),
		madeAtUptime: config.uptime(),
		banned:       make(map[NodeID]bool),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.peers.Store(&map[NodeID]*peer{})
	m.SetHealth(Health{})
	m.server = m.newServer()
	m.setClock()
	return m
}

// Self returns this node's ID.
func (m *Mesh) Self() NodeID { return m.config.Self }

// Handle registers a topic's handler, before Start. It runs on the link's
// reader, so it must not block. The data is the handler's to keep.
func (m *Mesh) Handle(t Topic, h func(from NodeID, data []byte)) { m.handlers[t] = h }

// ShareBodies has each link send a repeated body as a back-reference. find is given the large parts of
// TopicRaft's messages. Call it before Start.
func (m *Mesh) ShareBodies(find backref.Finder) { m.findBodies = find }

// Watch registers, before Start, a callback that must not block.
func (m *Mesh) Watch(watch func(PeerEvent)) { m.watchers = append(m.watchers, watch) }

// RegisterService serves a gRPC service to the peers. Call it before Start.
func (m *Mesh) RegisterService(desc *grpc.ServiceDesc, service any) {
	m.server.RegisterService(desc, service)
}

// Start begins to take calls. Until SetCluster, only Ask is answered.
func (m *Mesh) Start() {
	m.tasks.Go(m.monitor)
	m.tasks.Go(func() {
		if err := m.server.Serve(m.config.Listener); err != nil && m.ctx.Err() == nil {
			m.log.Error("cannot take calls from peers any more", "error", err)
		}
	})
}

// SetCluster names this node's cluster, once and after Start, and lets the links come up.
func (m *Mesh) SetCluster(id uint64) {
	m.cluster.Store(id)
	close(m.clustered)
}

// Close cuts every link, and returns when no handler or callback runs any more.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.cancel()
	m.peers.Store(&map[NodeID]*peer{})
	m.mu.Unlock()
	m.server.Stop()
	_ = m.config.Listener.Close() // Stop has done so, unless the mesh never started
	m.tasks.Wait()
}

// Send queues the concatenation of parts, up to 1 GiB, for a peer. It never
// blocks, and the parts' bytes must not change afterwards. The message may be
// lost; false means that it certainly was.
func (m *Mesh) Send(to NodeID, t Topic, key uint64, parts ...[]byte) bool {
	p := m.peer(to)
	if p == nil {
		return false
	}
	box := p.out[t.class()].box.Load()
	return box != nil && box.put(flowKey{t, key}, parts)
}
