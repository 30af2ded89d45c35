package metadata

import (
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const (
	// leaseDuration is timed by the holder from its own request. Less one
	// renewal, it is what a metadata failover may take before publishers pause.
	leaseDuration = 3 * time.Second
	renewInterval = 500 * time.Millisecond
	// leaseGuard is how long the leader honours a lease: a little more, as clocks differ in rate.
	leaseGuard = leaseDuration + leaseDuration/50
)

// A leaseManager is the leader's record of leases for one term. It has no clock and
// sends nothing: times are readings of the leader's monotonic clock.
//
// Invariant: a node that may hold a lease has applied the log up to the index barrier.
// It rests on three rules.
//   - A lease is granted only after a majority of the voters have said, later than
//     the request, that they know no newer term. So every lease of an earlier leader
//     was asked for before this one's election, and ends within leaseGuard of it.
//   - A grant counts only once its holder has applied all that the leader had then.
//   - The barrier passes no entry that a node with a running lease lacks.
type leaseManager struct {
	term    uint64
	elected time.Duration
	round   uint64
	barrier uint64
	nodes   map[mesh.NodeID]*nodeLease
}

// A nodeLease is what the leader knows of one node.
type nodeLease struct {
	level       mesh.FeatureLevel // as it has reported in this term, or 0
	incarnation uint64            // 0 until it has reported in this term
	applied     uint64
	round       uint64 // the last in which it knew no newer term
	expires     time.Duration
	blocked     bool // it gets no further lease, as it is being replaced or expelled
	request     request
}

type request struct {
	stamp int64  // the holder's own time; 0 if there is no request
	round uint64 // the first that began after it
	due   uint64 // a node that cannot apply this much gets no lease, and so holds nobody up
}

func newLeaseManager(term uint64, now time.Duration) *leaseManager {
	return &leaseManager{term: term, elected: now, round: 1, nodes: make(map[mesh.NodeID]*nodeLease)}
}

func (l *leaseManager) node(id mesh.NodeID) *nodeLease {
	h := l.nodes[id]
	if h == nil {
		h = &nodeLease{expires: l.elected + leaseGuard}
		l.nodes[id] = h
	}
	return h
}

// hear takes a member's report, when the leader has applied its log up to applied.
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
		h.request, h.expires = request{}, 0
	}
	if r.Request != 0 {
		h.request = request{stamp: r.Request, round: l.round + 1, due: applied}
	}
}

// beginRound begins a round if a request waits for one.
func (l *leaseManager) beginRound() {
	for _, h := range l.nodes {
		if h.request.round > l.round {
			l.round++
			return
		}
	}
}

// grant answers a member's request, if it can be answered yet.
func (l *leaseManager) grant(id mesh.NodeID, voters []mesh.NodeID, applied uint64, now time.Duration) *metadatapb.Grant {
	h := l.node(id)
	if h.request.stamp == 0 || h.blocked || h.applied < h.request.due {
		return nil
	}
	confirmed := 0
	for _, voter := range voters {
		if v := l.nodes[voter]; v != nil && v.round >= h.request.round {
			confirmed++
		}
	}
	if confirmed <= len(voters)/2 {
		return nil
	}
	grant := &metadatapb.Grant{Incarnation: h.incarnation, Request: h.request.stamp, Index: applied}
	h.request, h.expires = request{}, now+leaseGuard
	return grant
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
