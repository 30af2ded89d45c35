package quorum

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/quorum/internal/placement"
	"github.com/warrenmq/warren/router"
)

const readinessInterval = 100 * time.Millisecond

// Readiness knows whether this node has caught up since its start, and tells the peers how willing it is to lead.
type Readiness struct {
	node       *cluster.Node
	router     *router.Router
	leaders    *Leaders
	replicas   *hosting.Replicas
	reconciler *hosting.Reconciler

	ready, retiring atomic.Bool
	telling         sync.Mutex // orders the calls of tellPeers
}

// Ready reports whether, at some time since the start, this node has been a caught-up voter in the
// metadata and in each of its queues that has a leader, with no queue still waiting for a lost replica
// to be made again. From then on it is safe to stop the next node.
func (r *Readiness) Ready() bool {
	if r.ready.Load() {
		return true
	}
	if !r.node.Metadata.CaughtUp() || !r.reconciler.Idle() {
		return false
	}
	members, view := membersOf(r.node), r.router.View()
	for q := range view.Queues() {
		if !r.caughtUp(q) {
			return false
		}
	}
	if !placement.NeedsNoRepair(members, view.Queues()) {
		return false
	}
	r.ready.Store(true)
	r.tellPeers()
	return true
}

// Retire starts to hand over this node's leaderships, for as long as it runs.
func (r *Readiness) Retire() {
	r.retiring.Store(true)
	r.tellPeers()
}

func (r *Readiness) caughtUp(q *router.Queue) bool {
	leader, alive := r.leaders.Of(q.ID), aliveIn(r.node.Peers)
	led := leader != 0 && alive(leader)
	self, holds := q.ReplicaOn(r.node.ID())
	if !holds || !slices.Contains(q.Replicas, self) {
		// The copy that a wiped node had may be on its way to another one.
		gone := func(id cluster.ReplicaID) bool { return r.node.Peers.Peer(id.Node).Banned }
		down := func(id cluster.ReplicaID) bool { return !alive(id.Node) }
		return !led || !slices.ContainsFunc(q.Leaving, gone) || slices.ContainsFunc(q.Replicas, down)
	}
	d := r.replicas.Durable(q.ID)
	if d == nil || d.Self != self || d.Group() == nil {
		resigned := r.leaders.serving(q.ID) == 0
		return (!led || resigned) && r.reconciler.Stopped(q.ID, self)
	}
	// A replica that its leader has yet to add knows only the founders, which may be long gone.
	return d.Group().CaughtUp() || d.Group().Leaderless() && (!led || !placement.HasQuorum(q, alive))
}

func (r *Readiness) update() {
	r.Ready()
	r.tellPeers()
}

func (r *Readiness) tellPeers() {
	r.telling.Lock()
	defer r.telling.Unlock()
	switch {
	case r.retiring.Load() || r.reconciler.Started() && outOfService(r.node.Members.State(r.node.ID())):
		r.node.Groups.SetCondition(cluster.Draining)
	case r.ready.Load():
		r.node.Groups.SetCondition(cluster.Healthy)
	default:
		r.node.Groups.SetCondition(cluster.Starting)
	}
}
