package hosting

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/tick"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

const monitorInterval = time.Second

// A monitor looks for what no event announces: a peer's long silence, and dead bytes that a snapshot would free.
type monitor struct {
	reconciler *Reconciler
	toRevisit  work.Set[router.QueueID]
	peerLinked chan struct{}
	removals   atomic.Bool // a queue has gone since the leaders last looked
}

// A peerState is what the leaders' decisions about a peer's lanes and queues depend on.
type peerState struct {
	incarnation uint64
	silent      bool
}

func newMonitor(r *Reconciler) *monitor {
	m := &monitor{reconciler: r, peerLinked: make(chan struct{}, 1)}
	r.config.Node.Peers.Watch(func(event cluster.PeerEvent) {
		if event.Kind == cluster.PeerLinked {
			work.Wake(m.peerLinked)
		}
	})
	return m
}

func (m *monitor) revisitSoon(id router.QueueID) { m.toRevisit.Add(id) }

func (m *monitor) run() {
	r := m.reconciler
	timer := time.NewTimer(tick.Until(monitorInterval))
	defer timer.Stop()
	var known map[cluster.NodeID]peerState
	for lastRound := time.Now(); ; {
		peers := m.peerStates()
		due, changed := time.Since(lastRound) >= replica.Grace, !maps.Equal(peers, known)
		if changed || due {
			m.removeOrphans()
			known, lastRound = peers, time.Now()
		}
		if due {
			m.toRevisit.Add(r.config.Replicas.Queues()...) // in case an event was missed
		}
		if changed || due && m.removals.Load() {
			m.removals.Store(false)
			r.toReconcile.Add(r.config.Replicas.Queues()...)
		}
		select {
		case <-r.config.Tasks.Context().Done():
			return
		case <-m.peerLinked:
		case <-timer.C:
			timer.Reset(tick.Until(monitorInterval))
			m.revisit()
		}
	}
}

func (m *monitor) peerStates() map[cluster.NodeID]peerState {
	node, states := m.reconciler.config.Node, map[cluster.NodeID]peerState{}
	for _, member := range node.Members.List() {
		peer := node.Peers.Peer(member.ID)
		states[member.ID] = peerState{peer.Incarnation, peer.Silent >= replica.Grace}
	}
	return states
}

// revisit asks for the snapshots and the changes of members that some queues need. Each attempt at one has
// its queue revisited again, and an idle queue seldom is.
func (m *monitor) revisit() {
	r := m.reconciler
	for id := range m.toRevisit.Take() {
		d := r.config.Replicas.Durable(id)
		if d != nil && d.Stale() {
			r.toSnapshot.Add(id)
		}
		r.arranger.check(r.config.Router.View().QueueByID(id), d)
	}
}

// removeOrphans is left to one node, which has a majority in sight.
func (m *monitor) removeOrphans() {
	r := m.reconciler
	if !r.config.Node.Metadata.Leading() {
		return
	}
	for q := range r.config.Router.View().Queues() {
		if Orphaned(r.config.Node.Peers, q) {
			r.Remove(q.ID)
		}
	}
}

// Orphaned reports whether a queue was kept in the memory of a node that has since died.
func Orphaned(peers *cluster.Peers, q *router.Queue) bool {
	if len(q.Replicas) > 0 {
		return false
	}
	home := peers.Peer(q.Home)
	return home.Incarnation > q.Incarnation || home.Silent >= replica.Grace
}
