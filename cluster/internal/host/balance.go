package host

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/tick"
)

const (
	// A leadership moves to a node that reaches more peers once both have been steady for betterReachAfter.
	// That outlasts the moment in which nodes differ only because one notices a death first.
	betterReachAfter = 1500 * time.Millisecond
	// homeAfter is how long the preferred node must have been steady to get a leadership back.
	homeAfter = 3 * time.Second
	// maxTransferLag is how many entries a follower may lack and still be asked to lead.
	maxTransferLag = 128
	// transferRetryPause follows a transfer that failed, since each may stop the group for transferTimeout.
	transferRetryPause = 10 * time.Second
	maxTransfers       = 256 // at a time
)

// A nodeState is what decides how well a node would lead.
type nodeState struct {
	node      mesh.NodeID
	alive     bool
	condition mesh.Condition
	reach     int           // how many peers it is in touch with
	steady    time.Duration // for how long the above have not changed, up to homeAfter
}

// transferTarget returns the node that should lead a group instead of self, or 0. others hold voters that
// are close behind. No move undoes another while the states stay as they are: each goes to a healthy node
// from one that is not, to a greater reach, or home with no loss of reach.
func transferTarget(group GroupID, self nodeState, others []nodeState, home mesh.NodeID) mesh.NodeID {
	others = slices.DeleteFunc(others, func(s nodeState) bool {
		switch {
		case !s.alive || s.condition != mesh.Healthy:
			return true
		case self.condition >= mesh.Draining:
			return false
		case min(s.steady, self.steady) < betterReachAfter || s.reach < self.reach:
			return true
		}
		return s.reach == self.reach && (s.node != home || s.steady < homeAfter)
	})
	if len(others) == 0 {
		return 0
	}
	return slices.MaxFunc(others, func(a, b nodeState) int {
		return cmp.Or(cmp.Compare(a.reach, b.reach), cmp.Compare(rank(group, a.node, home), rank(group, b.node, home)))
	}).node
}

// Prefer names the node that should lead the group whenever it is as healthy as any.
func (g *Group) Prefer(home mesh.NodeID) {
	old := g.home.Swap(uint64(home))
	if old != uint64(home) {
		g.host.needsBalancing.Store(true)
	}
}

// monitor watches the disk and the peers, and moves leaderships to where they serve best.
func (h *Host) monitor(ctx context.Context) {
	var detector slowDiskDetector
	states := map[mesh.NodeID]nodeState{}
	for range tick.Every(ctx.Done(), monitorInterval) {
		h.checkDisk(&detector, h.refreshStates(states))
		due := h.needsBalancing.Swap(false)
		if due {
			for _, g := range h.running() {
				if l := g.leader.Load(); l != nil && l.balance(states) {
					h.needsBalancing.Store(true)
				}
			}
		}
	}
}

// refreshStates brings the states and the peers' budgets up to date, and returns how long a write takes on
// each live peer.
func (h *Host) refreshStates(states map[mesh.NodeID]nodeState) (disks []time.Duration) {
	h.mu.RLock()
	nodes := append(slices.Collect(maps.Keys(h.peers)), h.mesh.Self())
	h.mu.RUnlock()
	peers := 0
	for _, node := range nodes {
		peer, was := h.mesh.Peer(node), states[node]
		now := nodeState{node, peer.Alive, peer.Condition, peer.Reach, was.steady}
		if now == was {
			now.steady = min(was.steady+monitorInterval, homeAfter)
		} else {
			now.steady = 0
		}
		states[node] = now
		if now != was {
			h.needsBalancing.Store(true)
		}
		if stalled := now.condition == mesh.DiskStalled; stalled && was.condition != mesh.DiskStalled {
			h.supervisor.peerChanged(mesh.PeerEvent{Node: node, Kind: mesh.PeerSuspected})
		} else if !stalled && was.condition == mesh.DiskStalled {
			h.supervisor.peerChanged(mesh.PeerEvent{Node: node, Kind: mesh.PeerLinked})
		}
		if peer.Alive && node != h.mesh.Self() {
			disks = append(disks, peer.Disk)
		}
		if peer.Banned {
			h.budgets.forget(node)
		} else if node != h.mesh.Self() {
			peers++
		}
	}
	h.budgets.divide(peers)
	return disks
}

// balance starts a leadership transfer if one is due, and reports whether to look again.
func (l *leaderState) balance(states map[mesh.NodeID]nodeState) (again bool) {
	g, h := l.group, l.group.host
	self, home, commit := states[g.config.Self.Node], mesh.NodeID(g.home.Load()), g.raft.CommitIndex()
	var voters, near []nodeState
	for _, id := range g.members.Load().voters {
		if id == g.config.Self {
			continue
		}
		voters = append(voters, states[id.Node])
		if stored := l.storedBy(id); stored > 0 && stored+maxTransferLag >= commit {
			near = append(near, states[id.Node])
		}
	}
	if self.condition == mesh.DiskStalled || transferTarget(g.config.ID, self, voters, home) == 0 {
		return false
	}
	to := transferTarget(g.config.ID, self, near, home)
	after := g.balanceAfter.Load()
	backingOff := self.condition < mesh.Draining && after != nil && time.Now().Before(*after)
	if to == 0 || backingOff || g.balancing.Load() {
		return true
	}
	g.balancing.Store(true) // only the monitor sets it
	started := h.transfers.TryGo(func() error {
		defer g.balancing.Store(false)
		ctx, cancel := context.WithTimeout(g.ctx, 2*transferTimeout)
		defer cancel()
		if err := g.Transfer(ctx, to); err != nil {
			h.log.Debug("a leadership transfer failed", "group", g.config.ID, "to", to, "error", err)
			g.balanceAfter.Store(new(time.Now().Add(transferRetryPause)))
		}
		return nil
	})
	if !started {
		g.balancing.Store(false)
	}
	return true
}

// AwaitTransfers returns when this node leads no group that has a voter on another healthy node.
func (h *Host) AwaitTransfers(ctx context.Context) error {
	healthyPeer := func(id ReplicaID) bool {
		peer := h.mesh.Peer(id.Node)
		return id.Node != h.mesh.Self() && peer.Alive && peer.Condition == mesh.Healthy
	}
	return await(ctx, context.Background(), nil, func() bool {
		return !slices.ContainsFunc(h.running(), func(g *Group) bool {
			return g.balancing.Load() || g.leader.Load() != nil && slices.ContainsFunc(g.members.Load().voters, healthyPeer)
		})
	})
}
