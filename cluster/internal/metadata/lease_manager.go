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

// A lessor is the leader's book of leases for one term. It has no clock and
// sends nothing: times are readings of the leader's monotonic clock.
//
// Invariant: a node that may hold a lease has applied the log up to settled.
// It rests on three rules.
//   - A lease is granted only after a majority of the voters have said, later than
//     the request, that they know no newer term. So every lease of an earlier leader
//     was asked for before this one's election, and ends within leaseGuard of it.
//   - A grant counts only once its holder has applied all that the leader had then.
//   - Settled passes no entry that a node with a running lease lacks.
type lessor struct {
	term    uint64
	elected time.Duration
	round   uint64
	settled uint64
	holders map[mesh.NodeID]*holder
}

type holder struct {
	run     uint64 // 0 until it has reported in this term
	applied uint64
	round   uint64 // the last in which it knew no newer term
	expires time.Duration
	barred  bool // it is being replaced
	request request
}

type request struct {
	stamp int64  // the holder's own time; 0 if there is no request
	round uint64 // the first that began after it
	due   uint64 // a node that cannot apply this much gets no lease, and so holds nobody up
}

func newLessor(term uint64, now time.Duration) *lessor {
	return &lessor{term: term, elected: now, round: 1, holders: make(map[mesh.NodeID]*holder)}
}

func (l *lessor) holder(id mesh.NodeID) *holder {
	h := l.holders[id]
	if h == nil {
		h = &holder{expires: l.elected + leaseGuard}
		l.holders[id] = h
	}
	return h
}

// hear takes a member's report, when the leader has applied its log up to applied.
func (l *lessor) hear(from mesh.NodeID, r *metadatapb.Report, applied uint64) {
	h := l.holder(from)
	if h.run != 0 && r.Run > h.run {
		*h = holder{barred: h.barred} // the lease died with the process
	}
	h.run, h.applied = r.Run, r.Applied
	if r.LeaderTerm == l.term && r.Term <= l.term {
		h.round = r.Round
	}
	if r.Surrendered {
		h.request, h.expires = request{}, 0
	}
	if r.Request != 0 {
		h.request = request{stamp: r.Request, round: l.round + 1, due: applied}
	}
}

// beginRound begins a round if a request waits for one.
func (l *lessor) beginRound() {
	for _, h := range l.holders {
		if h.request.round > l.round {
			l.round++
			return
		}
	}
}

// grant answers a member's request, if it can be answered yet.
func (l *lessor) grant(id mesh.NodeID, voters []mesh.NodeID, applied uint64, now time.Duration) *metadatapb.Grant {
	h := l.holder(id)
	if h.request.stamp == 0 || h.barred || h.applied < h.request.due {
		return nil
	}
	confirmed := 0
	for _, voter := range voters {
		if v := l.holders[voter]; v != nil && v.round >= h.request.round {
			confirmed++
		}
	}
	if confirmed <= len(voters)/2 {
		return nil
	}
	grant := &metadatapb.Grant{Run: h.run, Request: h.request.stamp, Index: applied}
	h.request, h.expires = request{}, now+leaseGuard
	return grant
}

// settle advances settled. If a lease holds it back, it returns when the first such ends.
func (l *lessor) settle(members []Member, applied uint64, now time.Duration) (next time.Duration) {
	settled := applied
	for _, m := range members {
		if h := l.holder(m.ID); h.applied < applied && h.expires > now {
			settled = min(settled, h.applied)
			if next == 0 || h.expires < next {
				next = h.expires
			}
		}
	}
	l.settled = max(l.settled, settled)
	return next
}

// bar refuses a member any further lease, if it has none now. Only then may it
// be replaced: a later leader would not know to wait for it.
func (l *lessor) bar(id mesh.NodeID, now time.Duration) bool {
	h := l.holder(id)
	h.barred = h.barred || h.expires <= now
	return h.barred
}
