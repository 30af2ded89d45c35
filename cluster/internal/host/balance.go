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
	// A leadership moves to a node that reaches more peers once both have been steady for bridgeAfter.
	// That outlasts the moment in which nodes differ only because one notices a death first.
	bridgeAfter = 1500 * time.Millisecond
	// homeAfter is how long the preferred node must have been steady to get a leadership back.
	homeAfter = 3 * time.Second
	// successorLag is how many entries a follower may lack and still be asked to lead.
	successorLag = 128
	// successionPause follows a hand-over that failed, since each may stop the group for handOverPatience.
	successionPause = 10 * time.Second
	maxSuccessions  = 256 // at a time
)

// A seat is a node as a place for leaders.
type seat struct {
	node      mesh.NodeID
	alive     bool
	condition mesh.Condition
	reach     int           // how many peers it is in touch with
	steady    time.Duration // for how long the above have not changed, up to homeAfter
}

// successor returns the node that should lead a group instead of self, or 0. others hold voters that
// are close behind. No move undoes another while the seats stay as they are: each goes to a fit node
// from one that is not, to a greater reach, or home with no loss of reach.
func successor(group GroupID, self seat, others []seat, home mesh.NodeID) mesh.NodeID {
	others = slices.DeleteFunc(others, func(s seat) bool {
		switch {
		case !s.alive || s.condition != mesh.Healthy:
			return true
		case self.condition >= mesh.Draining:
			return false
		case min(s.steady, self.steady) < bridgeAfter || s.reach < self.reach:
			return true
		}
		return s.reach == self.reach && (s.node != home || s.steady < homeAfter)
	})
	if len(others) == 0 {
		return 0
	}
	return slices.MaxFunc(others, func(a, b seat) int {
		return cmp.Or(cmp.Compare(a.reach, b.reach), cmp.Compare(rank(group, a.node, home), rank(group, b.node, home)))
	}).node
}

// Prefer names the node that should lead the group whenever it is as fit as any.
func (g *Group) Prefer(home mesh.NodeID) {
	if g.home.Swap(uint64(home)) != uint64(home) {
		g.host.unseated.Store(true)
	}
}

// patrol watches the disk and the peers, and moves leaderships to where they serve best.
func (h *Host) patrol(ctx context.Context) {
	var judge diskJudge
	seats := map[mesh.NodeID]seat{}
	for range tick.Every(ctx.Done(), patrolPause) {
		h.judgeDisk(&judge, h.survey(seats))
		if h.unseated.Swap(false) {
			for _, g := range h.running() {
				if r := g.reign.Load(); r != nil && r.seekSuccessor(seats) {
					h.unseated.Store(true)
				}
			}
		}
	}
}

// survey brings the seats up to date, and returns how long a write takes on each live peer.
func (h *Host) survey(seats map[mesh.NodeID]seat) (disks []time.Duration) {
	h.mu.RLock()
	nodes := append(slices.Collect(maps.Keys(h.peers)), h.mesh.Self())
	h.mu.RUnlock()
	for _, node := range nodes {
		peer, was := h.mesh.Peer(node), seats[node]
		now := seat{node, peer.Alive, peer.Condition, peer.Reach, was.steady}
		if now == was {
			now.steady = min(was.steady+patrolPause, homeAfter)
		} else {
			now.steady = 0
		}
		if seats[node] = now; now != was {
			h.unseated.Store(true)
		}
		if hung := now.condition == mesh.DiskStalled; hung && was.condition != mesh.DiskStalled {
			h.supervisor.peerChanged(mesh.PeerEvent{Node: node, Kind: mesh.PeerSuspected})
		} else if !hung && was.condition == mesh.DiskStalled {
			h.supervisor.peerChanged(mesh.PeerEvent{Node: node, Kind: mesh.PeerLinked})
		}
		if peer.Alive && node != h.mesh.Self() {
			disks = append(disks, peer.Disk)
		}
	}
	return disks
}

// seekSuccessor starts a hand-over if one is due, and reports whether to look again.
func (r *reign) seekSuccessor(seats map[mesh.NodeID]seat) (again bool) {
	g, h := r.group, r.group.host
	self, home, commit := seats[g.config.Self.Node], mesh.NodeID(g.home.Load()), g.raft.CommitIndex()
	var voters, near []seat
	for _, id := range g.members.Load().voters {
		if id == g.config.Self {
			continue
		}
		voters = append(voters, seats[id.Node])
		if stored := r.storedBy(id); stored > 0 && stored+successorLag >= commit {
			near = append(near, seats[id.Node])
		}
	}
	if self.condition == mesh.DiskStalled || successor(g.config.ID, self, voters, home) == 0 {
		return false
	}
	to := successor(g.config.ID, self, near, home)
	rest := g.restUntil.Load()
	resting := self.condition < mesh.Draining && rest != nil && time.Now().Before(*rest)
	if to == 0 || resting || g.succeeding.Swap(true) {
		return true
	}
	started := h.successions.TryGo(func() error {
		defer g.succeeding.Store(false)
		ctx, cancel := context.WithTimeout(g.ctx, 2*handOverPatience)
		defer cancel()
		if err := g.Transfer(ctx, to); err != nil {
			h.log.Debug("a hand-over failed", "group", g.config.ID, "to", to, "error", err)
			g.restUntil.Store(new(time.Now().Add(successionPause)))
		}
		return nil
	})
	if !started {
		g.succeeding.Store(false)
	}
	return true
}

// AwaitSuccessors returns when this node leads no group that has a voter on another fit node.
func (h *Host) AwaitSuccessors(ctx context.Context) error {
	fit := func(id ReplicaID) bool {
		peer := h.mesh.Peer(id.Node)
		return id.Node != h.mesh.Self() && peer.Alive && peer.Condition == mesh.Healthy
	}
	return await(ctx, context.Background(), nil, func() bool {
		return !slices.ContainsFunc(h.running(), func(g *Group) bool {
			return g.succeeding.Load() || g.reign.Load() != nil && slices.ContainsFunc(g.members.Load().voters, fit)
		})
	})
}
