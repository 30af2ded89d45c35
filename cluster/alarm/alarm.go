// Package alarm watches a node's memory and disk, and knows which members of its cluster are short of
// either. While any is, publishers are blocked on every node, since a message may be copied to any.
//
// Alarms pass from node to node and not through the metadata, which a node with a full disk could not
// write. Each node speaks for itself alone, so clearing one alarm never clears another.
package alarm

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm/internal/alarmpb"
	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// sampleInterval is short because a fast disk takes some 100 MiB in that time.
	sampleInterval = 100 * time.Millisecond
	// An alarm clears a twentieth of its limit away from it, so that it does not flap.
	marginDivisor = 20
)

// The resources that can run short.
const (
	Memory = "memory"
	Disk   = "disk"
)

// An Alarm says that a member, by name, is short of a resource.
type Alarm struct{ Node, Resource string }

// Usage is a reading of a node's resources, in bytes.
type Usage struct{ MemoryUsed, MemoryLimit, DiskFree, DiskFreeLimit uint64 }

// State is a node's last reading and its alarms.
type State struct {
	Usage
	Memory, Disk bool
}

// after returns the state that a reading leads to.
func (s State) after(u Usage) State {
	memoryLimit, diskLimit := u.MemoryLimit, u.DiskFreeLimit
	if s.Memory {
		memoryLimit -= memoryLimit / marginDivisor
	}
	if s.Disk {
		diskLimit = max(diskLimit, diskLimit+diskLimit/marginDivisor)
	}
	return State{Usage: u, Memory: u.MemoryUsed > memoryLimit, Disk: u.DiskFree < diskLimit}
}

// Config is what a Monitor is made of.
type Config struct {
	Node *cluster.Node
	// Measure reads the resources, as Gauge.Measure does. last is the state that the previous reading led to.
	Measure func(last State) (Usage, error)
	// Weigh yields the node's queues with what each takes of a resource. It may be nil.
	Weigh func(resource string) iter.Seq[Queue]
	// Changed, which may be nil and must not block, is told when an alarm of this node is raised or cleared.
	Changed func(a Alarm, raised bool)
	Logger  *slog.Logger
}

// A Monitor is one node's knowledge of the cluster's alarms.
type Monitor struct {
	config       Config
	blocking     atomic.Bool   // raised is not empty
	broadcastDue chan struct{} // there is something to tell the peers
	weighingDue  chan struct{} // this node's alarms have changed
	cancel       context.CancelFunc
	tasks        sync.WaitGroup

	mu      sync.Mutex
	local   State
	peers   map[cluster.NodeID]*alarmpb.Notice
	raised  []Alarm
	changed chan struct{} // closed and replaced when raised changes

	heaviestHere map[string][]Queue // by resource
	heaviest     map[Alarm][]Queue  // for each of raised
}

// New takes a first reading. Call it before the node starts.
func New(config Config) (*Monitor, error) {
	m := &Monitor{
		config: config, broadcastDue: make(chan struct{}, 1), weighingDue: make(chan struct{}, 1), cancel: func() {},
		peers: map[cluster.NodeID]*alarmpb.Notice{}, changed: make(chan struct{}),
	}
	alarmpb.RegisterAlarmsServer(config.Node.Peers, listener{monitor: m})
	config.Node.Peers.Watch(func(event cluster.PeerEvent) {
		if event.Kind == cluster.PeerLinked {
			m.announce()
		}
	})
	return m, m.sample()
}

// Start begins to watch, until Close. Call it after the node has started.
func (m *Monitor) Start() {
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(context.Background())
	m.tasks.Go(func() { m.watch(ctx) })
	m.tasks.Go(func() { m.broadcast(ctx) })
	if m.config.Weigh != nil {
		m.tasks.Go(func() { m.weighWhileRaised(ctx) })
	}
}

// Close stops the monitor.
func (m *Monitor) Close() error {
	m.cancel()
	m.tasks.Wait()
	return nil
}

// Blocking reports whether any member has an alarm. It takes no lock.
func (m *Monitor) Blocking() bool { return m.blocking.Load() }

// Raised returns the cluster's alarms, in order of node.
func (m *Monitor) Raised() []Alarm {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.raised)
}

// Changed returns a channel that is closed when the cluster's alarms next change.
func (m *Monitor) Changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed
}

// Local returns this node's state.
func (m *Monitor) Local() State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.local
}

func (m *Monitor) watch(ctx context.Context) {
	failing := false
	for range tick.Every(ctx.Done(), sampleInterval) {
		err := m.sample()
		if err != nil && !failing {
			m.config.Logger.Error("cannot measure the node's resources, so its alarms stay as they are", "error", err)
		}
		failing = err != nil
	}
}

func (m *Monitor) sample() error {
	before := m.Local()
	usage, err := m.config.Measure(before)
	if err != nil {
		return err
	}
	state := before.after(usage)
	m.mu.Lock()
	m.local = state
	m.mu.Unlock()
	if state.Memory != before.Memory || state.Disk != before.Disk {
		m.recompute()
		m.announce()
		work.Wake(m.weighingDue)
	}
	return nil
}

// recompute works out the cluster's alarms anew.
func (m *Monitor) recompute() {
	node := m.config.Node
	m.mu.Lock()
	defer m.mu.Unlock()
	var raised []Alarm
	heaviest := map[Alarm][]Queue{}
	add := func(node string, notice *alarmpb.Notice) {
		if notice.GetDisk() {
			raised = append(raised, Alarm{node, Disk})
			heaviest[Alarm{node, Disk}] = decodeQueues(notice.GetHeaviestOnDisk())
		}
		if notice.GetMemory() {
			raised = append(raised, Alarm{node, Memory})
			heaviest[Alarm{node, Memory}] = decodeQueues(notice.GetHeaviestInMemory())
		}
	}
	add(node.Name(), m.notice())
	if len(m.peers) > 0 {
		for _, member := range node.Members.List() {
			if node.Peers.Peer(member.ID).Silent < expireAfter {
				add(member.Name, m.peers[member.ID])
			}
		}
	}
	slices.SortStableFunc(raised, func(a, b Alarm) int { return cmp.Compare(a.Node, b.Node) })
	if !slices.Equal(raised, m.raised) {
		m.logChange(raised)
		m.raised = raised
		m.blocking.Store(len(raised) > 0)
		close(m.changed)
		m.changed = make(chan struct{})
	}
	m.logHeaviest(heaviest)
	m.heaviest = heaviest
}

// logChange needs m.mu.
func (m *Monitor) logChange(raised []Alarm) {
	for _, a := range raised {
		if slices.Contains(m.raised, a) {
			continue
		}
		logger := m.config.Logger.With("resource", a.Resource, "on", a.Node)
		switch {
		case a.Node != m.config.Node.Name():
		case a.Resource == Memory:
			logger = logger.With("used_bytes", m.local.MemoryUsed, "limit_bytes", m.local.MemoryLimit)
		default:
			logger = logger.With("free_bytes", m.local.DiskFree, "limit_bytes", m.local.DiskFreeLimit)
		}
		logger.Warn("alarm raised: publishers are blocked until it clears")
		m.report(a, true)
	}
	for _, a := range m.raised {
		if !slices.Contains(raised, a) {
			m.config.Logger.Info("alarm cleared", "resource", a.Resource, "on", a.Node, "remaining", len(raised))
			m.report(a, false)
		}
	}
}

func (m *Monitor) report(a Alarm, raised bool) {
	if a.Node == m.config.Node.Name() && m.config.Changed != nil {
		m.config.Changed(a, raised)
	}
}
