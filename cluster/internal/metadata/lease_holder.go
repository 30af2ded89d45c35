package metadata

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

// A leaseHolder is the loop's state on the follower's side: it asks for leases, reports what is applied
// and forwards proposals. Every node has one, the leader too.
type leaseHolder struct {
	*Group
	// The newest leader that has sent a notice, and its latest round.
	leader      mesh.NodeID
	term, round uint64
	synced      uint64            // as in that leader's notices
	requests    []instant         // when it asked for leases that could still be running, oldest first
	grant       *metadatapb.Grant // waits for its index to be applied
	refusal     string            // the last one logged
	released    bool              // the lease is given up, and Group.lease says so

	reported struct{ round, applied uint64 }
}

func (h *leaseHolder) handleNotice(from mesh.NodeID, n *metadatapb.Notice) {
	if n.Term < h.term {
		return
	}
	if len(n.Entries) > 0 {
		h.machine.follow(n.After, n.Entries)
	}
	h.round = n.Round
	if n.Term > h.term {
		h.leader, h.term, h.synced = from, n.Term, 0
		h.relink(from)
	}
	h.synced = max(h.synced, n.Synced)
	if n.Grant.GetIncarnation() == h.config.Incarnation {
		h.grant = n.Grant
	}
	if n.Barrier > h.barrier.Load() {
		h.barrier.Store(n.Barrier)
		h.progress.Notify()
	}
}

func (h *leaseHolder) refused(reason string) {
	if reason != h.refusal {
		h.refusal = reason
		h.config.Logger.Error("the cluster does not admit this node", "reason", reason)
	}
}

// relink repeats all that a node may have missed, in case it leads.
func (h *leaseHolder) relink(id mesh.NodeID) {
	if id == h.leader {
		h.proposals.rewind()
	}
	if id == h.leader || !h.Leased() {
		h.report(id, true)
	}
}

// renew asks for a lease. A node that has none may not know the leader, or be
// known to it, so it asks everyone.
func (h *leaseHolder) renew() {
	if h.Leased() {
		h.report(h.leader, true)
		return
	}
	for _, id := range append(h.config.Mesh.Peers(), h.self) {
		h.report(id, true)
	}
}

// applyAccepted applies an entry that both this node and its leader have synced. That is a round trip
// before the leader could say that it is committed.
func (h *leaseHolder) applyAccepted() {
	entry := h.store.accepted.Load()
	if entry != nil && entry.Term == h.term && entry.Index <= h.synced && entry.Index == h.machine.position.Load().applied+1 {
		h.machine.follow(entry.Index-1, []*metadatapb.Committed{entry})
	}
}

// act does all that is due.
func (h *leaseHolder) act() {
	h.applyAccepted()
	applied := h.machine.position.Load().applied
	if h.releaseWanted.Load() {
		if h.lease.Load() != nil {
			h.lease.Store(nil)
			h.released = true
			h.report(h.leader, false)
		}
	} else if h.grant != nil && h.grant.Index <= applied {
		h.takeLease(time.Duration(h.grant.Request))
		h.grant = nil
		h.progress.Notify()
	}
	if h.leader == 0 {
		return
	}
	if h.reported.round != h.round || h.reported.applied != applied {
		h.report(h.leader, false)
	}
	for _, p := range h.proposals.unsent() {
		h.send(h.leader, &metadatapb.Message{Kind: &metadatapb.Message_Proposal{Proposal: p}})
	}
}

// noteRequest returns the stamp of a new request, which its grant will repeat.
func (h *leaseHolder) noteRequest() time.Duration {
	now := h.instant()
	h.requests = slices.DeleteFunc(h.requests, func(asked instant) bool { return now.since(asked) >= leaseDuration })
	h.requests = append(h.requests, now)
	return now.monotonic
}

// takeLease starts the lease that was asked for with a stamp. That request and all before it are then
// answered, so a grant that comes late never replaces a newer one.
func (h *leaseHolder) takeLease(stamp time.Duration) {
	if i := slices.IndexFunc(h.requests, func(asked instant) bool { return asked.monotonic == stamp }); i >= 0 {
		h.lease.Store(new(h.requests[i]))
		h.requests = slices.Delete(h.requests, 0, i+1)
	}
}

func (h *leaseHolder) report(to mesh.NodeID, request bool) {
	r := &metadatapb.Report{
		Incarnation: h.config.Incarnation,
		Applied:     h.machine.position.Load().applied,
		LeaderTerm:  h.term,
		Rebuilt:     h.store.rebuilt,
		Round:       h.round,
		Level:       uint32(h.config.Mesh.Level()),
		Released:    h.released,
	}
	if request && !h.released {
		r.Request, r.Name, r.Zone = int64(h.noteRequest()), h.config.Name, h.config.Zone
	}
	r.Term = h.store.term.Load() // after the stamp, since it vouches for the request
	if to == h.leader {
		h.reported.round, h.reported.applied = r.Round, r.Applied
	}
	h.send(to, &metadatapb.Message{Kind: &metadatapb.Message_Report{Report: r}})
}
