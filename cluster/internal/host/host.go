// Package host runs a node's replicas of thousands of hashicorp/raft groups over one mesh.
//
// Raft's own timers never fire, so an idle group sends nothing. What they would do is done per
// node instead. A supervisor starts elections and has cut-off leaders step down, going by the mesh's view
// of its peers. Calls wait until their replica is back, and leaders tell followers the commit index.
// A monitor moves leaderships off nodes that would serve badly, and back to where they are preferred.
//
// Invariants:
//   - Every request reaches a replica's raft through its inbox, one at a time. That keeps terms and
//     logs on raft's main goroutine, and lets the inbox repair a request from what it knows of the log.
//   - Nothing is sent in a leader's name after its leadership has ended.
//   - A follower's answer counts only once the leader's own copy is durable.
//   - The mesh's readers and the supervisor never wait for a disk, a peer or a group.
//   - The supervisor only chooses when and where an election starts. Votes are granted by Raft's rules,
//     so a wrong suspicion costs a pause and never an entry.
//   - What is in flight is bounded for each peer and for the node, and no append is on a link twice.
//
// Safety rests on this package as much as on the library, and on behaviour of the library that it does
// not document. docs/raft.md lists that behaviour, with the tests that check it.
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

var (
	// ErrNotLeading means that this replica does not lead, or is transferring the leadership.
	ErrNotLeading = errors.New("this replica does not lead its group")
	// ErrStopped means that the replica has been stopped, or the host closed.
	ErrStopped = errors.New("the replica has stopped")
	// ErrSnapshotBusy means that no snapshot was taken because one is being sent, installed or taken.
	ErrSnapshotBusy = errors.New("a snapshot is under way")
)

// Mesh is what a Host needs of a *mesh.Mesh.
type Mesh interface {
	Self() mesh.NodeID
	Handle(t mesh.Topic, h func(from mesh.NodeID, data []byte))
	Send(to mesh.NodeID, t mesh.Topic, key uint64, parts ...[]byte) bool
	Watch(func(mesh.PeerEvent))
	Peer(id mesh.NodeID) mesh.Peer
	Paused() bool
	SetHealth(mesh.Health)
}

// A Host holds one node's replicas, at most one for each group.
type Host struct {
	mesh        Mesh
	log         *slog.Logger
	raftLog     hclog.Logger
	supervisor  *supervisor
	lastCall    atomic.Uint64 // starts at random, so that a reply meant for an earlier incarnation matches nothing
	calls       sync.Pool
	lastWarning atomic.Int64 // when a malformed message was last logged, in Unix seconds
	starts      sync.WaitGroup

	budgets                          *budgets
	snapshotsSent, snapshotsReceived *semaphore.Weighted // count the transfers under way

	stopMonitor             func()
	metadataDisk, queueDisk writeTimer
	needsBalancing          atomic.Bool // some group may have a better leader than this node
	transfers               errgroup.Group

	healthMu           sync.Mutex
	requestedCondition mesh.Condition
	disk               mesh.Health

	mu     sync.RWMutex
	groups map[GroupID]*Group       // nil while the replica is starting
	peers  map[mesh.NodeID]struct{} // the nodes to tell when a replica starts: all that were ever heard
	closed bool
}

// New makes a host and registers it with the mesh, which must not have started.
func New(m Mesh, log *slog.Logger) *Host {
	h := &Host{
		mesh: m,
		log:  log,
		// Raft reports routine events, such as a call released at step-down, as errors.
		raftLog: hclog.New(&hclog.LoggerOptions{
			Name: "raft", Level: hclog.Error, DisableTime: true,
			Output: slog.NewLogLogger(log.Handler(), slog.LevelDebug).Writer(),
		}),
		groups:            map[GroupID]*Group{},
		peers:             map[mesh.NodeID]struct{}{},
		budgets:           newBudgets(),
		snapshotsSent:     semaphore.NewWeighted(maxSnapshotsSent),
		snapshotsReceived: semaphore.NewWeighted(maxSnapshotsReceived),
	}
	h.lastCall.Store(rand.Uint64N(1 << 40))
	h.calls.New = func() any { return newCall() }
	h.supervisor = startSupervisor(h)
	for _, topic := range []mesh.Topic{mesh.TopicRaft, mesh.TopicVote, mesh.TopicMetadata} {
		m.Handle(topic, h.receive)
	}
	m.Watch(h.peerChanged)
	h.transfers.SetLimit(maxTransfers)
	ctx, cancel := context.WithCancel(context.Background())
	var monitor sync.WaitGroup
	monitor.Go(func() { h.monitor(ctx) })
	h.stopMonitor = func() { cancel(); monitor.Wait() }
	return h
}

func (h *Host) peerChanged(e mesh.PeerEvent) {
	h.mu.Lock()
	h.peers[e.Node] = struct{}{}
	h.mu.Unlock()
	h.supervisor.peerChanged(e)
}

// Start restores a replica from its storage and runs it. It is safe to call concurrently, and
// replicas started together share their fsyncs.
func (h *Host) Start(config GroupConfig) (*Group, error) {
	if err := h.reserve(config); err != nil {
		return nil, err
	}
	defer h.starts.Done()
	g, err := openGroup(h, config)
	if err != nil {
		h.release(config.ID)
		return nil, fmt.Errorf("start replica %s of group %d: %w", config.Self, config.ID, err)
	}
	h.mu.Lock()
	h.groups[config.ID] = g
	peers := slices.Collect(maps.Keys(h.peers))
	h.mu.Unlock()
	h.supervisor.started(g, peers)
	return g, nil
}

func (h *Host) reserve(config GroupConfig) error {
	if config.Self.Node != h.mesh.Self() {
		return fmt.Errorf("replica %s of group %d belongs to another node", config.Self, config.ID)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return ErrStopped
	}
	if _, taken := h.groups[config.ID]; taken {
		return fmt.Errorf("group %d already has a replica on this node", config.ID)
	}
	h.groups[config.ID] = nil
	h.starts.Add(1)
	return nil
}

func (h *Host) release(id GroupID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.groups, id)
}

// Close stops every replica.
func (h *Host) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.starts.Wait()
	h.stopMonitor()
	var stops sync.WaitGroup
	for _, g := range h.running() {
		stops.Go(g.Stop)
	}
	stops.Wait()
	_ = h.transfers.Wait() // each logs its own failure
	h.supervisor.stop()
}

func (h *Host) running() []*Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(h.groups)), func(g *Group) bool { return g == nil })
}

func (h *Host) replicaOf(id GroupID) *Group {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.groups[id]
}

// find returns the replica that a message is meant for. If there is none, the sender will hear of
// every replica that starts from now on, and can then ask again.
func (h *Host) find(from mesh.NodeID, a address) *Group {
	if g := h.replicaOf(a.group); g.takes(a) {
		return g
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if g := h.groups[a.group]; g.takes(a) {
		return g
	}
	h.peers[from] = struct{}{}
	return nil
}

// takes reports whether a message is for this replica, which may be nil, and from one that it listens to.
func (g *Group) takes(a address) bool {
	return g != nil && g.config.Self.Number == a.to && a.from >= g.config.OldestPeer
}

// send queues a message for a node. It may be lost; false means that it certainly was. A group's
// messages on one topic stay in order.
func (h *Host) send(node mesh.NodeID, m *message) (queued bool) {
	return h.mesh.Send(node, m.topic(), uint64(m.group), m.encode()...)
}

// receive runs on the mesh's readers.
func (h *Host) receive(from mesh.NodeID, data []byte) {
	m, err := decodeMessage(data)
	if err != nil {
		now := time.Now().Unix()
		last := h.lastWarning.Swap(now)
		if last != now {
			h.log.Warn("dropped a Raft message", "from", from, "error", err)
		}
		return
	}
	if m.kind == kindSignals {
		h.supervisor.received(from, m.signals)
		return
	}
	m.sender = ReplicaID{from, m.from}
	if m.outcome == outcomeLost || m.outcome == outcomeAbsent {
		h.budgets.of(from).releaseAbandoned(m.call)
	}
	switch g := h.find(from, m.address); {
	case g == nil:
		h.decline(&m, outcomeAbsent)
	case m.kind == kindReply || m.kind == kindCredit:
		g.answered(&m)
	case m.kind == kindChunk:
		g.inbox.putChunk(&m)
	default:
		g.inbox.put(m)
	}
}
