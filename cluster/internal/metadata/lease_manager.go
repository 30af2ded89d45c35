package metadata

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const (
	// leaseDuration is timed by the holder from its own request. It is how long a node's death holds up
	// changes, since nothing but time tells a dead node from one that is cut off and still routes. Less one
	// renewal, it outlasts the silence after which the mesh suspects a node.
	leaseDuration = 800 * time.Millisecond
	renewInterval = 200 * time.Millisecond
	// leaseGuard is how long the leader honours a lease: a little more, as clocks differ in rate.
	leaseGuard = leaseDuration + leaseDuration/50
	// maxRequests is how many of a node's requests wait. An older one would give a lease that has ended.
	maxRequests = int(leaseDuration / renewInterval)
)

// A leaseManager is the leader's record of leases for one term. It has no clock and
// sends nothing: times are readings of the leader's monotonic clock.
//
// Invariant: a node that may hold a lease has applied the log up to the index barrier.
// It rests on three rules.
//   - A lease is granted only after a majority of the voters have said, later than
//     the request, that they know no newer term. So every lease of an earlier leader
//     was asked for before this one's election, and ends within leaseGuard of it.
//     The request itself says so for its sender, and the leader knows it of itself.
//     Other voters are asked in a round.
//   - A grant counts only once its holder has applied all that the leader had then.
//   - The barrier passes no entry that a node with a running lease lacks.
type leaseManager struct {
	self    mesh.NodeID
	term    uint64
	elected time.Duration
	round   uint64
	barrier uint64
	nodes   map[mesh.NodeID]*nodeLease
}

// A nodeLease is what the leader knows of one node.
type nodeLease struct {
	level       mesh.FeatureLevel // as it has reported in this term, or 0
	zone        string            // as in its latest request
	incarnation uint64            // 0 until it has reported in this term
	applied     uint64
	round       uint64 // the last in which it knew no newer term
	expires     time.Duration
	blocked     bool      // it gets no further lease, as it is being replaced or expelled
	requests    []request // oldest first, so that a slow round is not outrun by the renewals
}

type request struct {
	stamp int64  // the holder's own time
	round uint64 // the first that began after it
	due   uint64 // a node that cannot apply this much gets no lease, and so holds nobody up
	// current says that the holder knew no newer term when it asked.
	current bool
}

func newLeaseManager(self mesh.NodeID, term uint64, now time.Duration) *leaseManager {
	return &leaseManager{self: self, term: term, elected: now, round: 1, nodes: make(map[mesh.NodeID]*nodeLease)}
}

func (l *leaseManager) node(id mesh.NodeID) *nodeLease {
	h := l.nodes[id]
	if h == nil {
		h = &nodeLease{expires: l.elected + leaseGuard}
		l.nodes[id] = h
	}
	return h
}

// handleReport takes a member's report, when the leader has applied its log up to applied.
func (l *leaseManager) handleReport(from mesh.NodeID, r *metadatapb.Report, applied uint64) {
	h := l.node(from)
	if h.incarnation != 0 && r.Incarnation > h.incarnation {
		*h = nodeLease{blocked: h.blocked} // the lease died with the process
	}
	h.incarnation, h.applied, h.level = r.Incarnation, r.Applied, mesh.LevelOf(r.Level)
	if r.LeaderTerm == l.term && r.Term <= l.term {
		h.round = r.Round
	}
	if r.Released {
		h.requests, h.expires = nil, 0
	}
	if r.Request != 0 {
		h.zone = r.Zone
		h.requests = append(h.requests, request{stamp: r.Request, round: l.round + 1, due: applied, current: r.Term <= l.term})
		h.requests = h.requests[max(0, len(h.requests)-maxRequests):]
	}
}

// beginRound begins a round if a request waits for one.
func (l *leaseManager) beginRound() {
	for _, h := range l.nodes {
		if n := len(h.requests); n > 0 && h.requests[n-1].round > l.round {
			l.round++
			return
		}
	}
}

// grant answers the latest of a member's requests that can be answered yet, if there is one. The caller
// has seen, since the last report, that the leader knows no newer term.
func (l *leaseManager) grant(id mesh.NodeID, voters []host.ReplicaID, applied uint64, now time.Duration) *metadatapb.Grant {
	h := l.node(id)
	if h.blocked {
		return nil
	}
	for i, r := range slices.Backward(h.requests) {
		if h.applied >= r.due && l.confirmed(id, r, voters) {
			h.requests, h.expires = h.requests[i+1:], now+leaseGuard
			return &metadatapb.Grant{Incarnation: h.incarnation, Request: r.stamp, Index: applied}
		}
	}
	return nil
}

// confirmed reports whether a majority of the voters knew no newer term after a node had made a request.
func (l *leaseManager) confirmed(id mesh.NodeID, r request, voters []host.ReplicaID) bool {
	count := 0
	for _, voter := range voters {
		if v := l.nodes[voter.Node]; voter.Node == l.self || voter.Node == id && r.current || v != nil && v.round >= r.round {
			count++
		}
	}
	return count > len(voters)/2
}

// advanceBarrier moves the barrier as far as the leases allow. If leases hold it back, it returns the
// time at which the first of them ends.
func (l *leaseManager) advanceBarrier(members []Member, applied uint64, now time.Duration) (next time.Duration) {
	barrier := applied
	for _, m := range members {
		if h := l.node(m.ID); h.applied < applied && h.expires > now {
			barrier = min(barrier, h.applied)
			if next == 0 || h.expires < next {
				next = h.expires
			}
		}
	}
	l.barrier = max(l.barrier, barrier)
	return next
}

// block refuses a member any further lease, if it has none now. Only then may it
// be replaced: a later leader would not know to wait for it.
func (l *leaseManager) block(id mesh.NodeID, now time.Duration) bool {
	h := l.node(id)
	h.blocked = h.blocked || h.expires <= now
	return h.blocked
}
