package metadata

import (
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

// A tenant is the loop's state as a holder of leases, which every node is, the leader too.
type tenant struct {
	*Group
	// The newest leader that has sent a notice, and its latest round.
	leader      mesh.NodeID
	term, round uint64
	grant       *metadatapb.Grant // waits for its index to be applied
	refusal     string            // the last one logged
	gaveUp      bool              // the lease is surrendered, and leaseEnd says so

	reported struct{ round, applied uint64 }
}

func (t *tenant) hear(from mesh.NodeID, n *metadatapb.Notice) {
	if n.Term < t.term {
		return
	}
	if len(n.Entries) > 0 {
		t.machine.follow(n.After, n.Entries)
	}
	t.round = n.Round
	if n.Term > t.term {
		t.leader, t.term = from, n.Term
		t.relink(from)
	}
	if n.Grant.GetRun() == t.config.Incarnation {
		t.grant = n.Grant
	}
	if n.Settled > t.settled.Load() {
		t.settled.Store(n.Settled)
		t.progress.notify()
	}
}

func (t *tenant) refused(reason string) {
	if reason != t.refusal {
		t.refusal = reason
		t.config.Logger.Error("the cluster does not admit this node", "reason", reason)
	}
}

// relink repeats all that a node may have missed, in case it leads.
func (t *tenant) relink(id mesh.NodeID) {
	if id == t.leader {
		t.proposals.rewind()
	}
	if id == t.leader || !t.Leased() {
		t.report(id, true)
	}
}

// renew asks for a lease. A node that has none may not know the leader, or be
// known to it, so it asks everyone.
func (t *tenant) renew() {
	if t.Leased() {
		t.report(t.leader, true)
		return
	}
	for _, id := range append(t.config.Mesh.Peers(), t.self) {
		t.report(id, true)
	}
}

// act does all that is due.
func (t *tenant) act() {
	applied := t.machine.position.Load().applied
	if t.surrendered.Load() {
		if t.leaseEnd.Swap(0) != 0 {
			t.gaveUp = true
			t.report(t.leader, false)
		}
	} else if t.grant != nil && t.grant.Index <= applied {
		t.leaseEnd.Store(max(t.leaseEnd.Load(), int64(time.Duration(t.grant.Request)+leaseDuration)))
		t.grant = nil
		t.progress.notify()
	}
	if t.leader == 0 {
		return
	}
	if t.reported.round != t.round || t.reported.applied != applied {
		t.report(t.leader, false)
	}
	for _, p := range t.proposals.unsent() {
		t.send(t.leader, &metadatapb.Message{Kind: &metadatapb.Message_Proposal{Proposal: p}})
	}
}

func (t *tenant) report(to mesh.NodeID, request bool) {
	r := &metadatapb.Report{
		Run:        t.config.Incarnation,
		Applied:    t.machine.position.Load().applied,
		Term:       t.store.term.Load(),
		LeaderTerm: t.term,
		Rebuilt:    t.store.rebuilt,
		Round:      t.round,
	}
	if r.Surrendered = t.gaveUp; request && !t.gaveUp {
		r.Request, r.Name = int64(t.now()), t.config.Name
	}
	if to == t.leader {
		t.reported.round, t.reported.applied = r.Round, r.Applied
	}
	t.send(to, &metadatapb.Message{Kind: &metadatapb.Message_Report{Report: r}})
}
