package metadata

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const (
	// An entry, or a notice, takes no more once it has this many bytes.
	fullBatchBytes = 1 << 20
	// Past this, proposals are dropped until their nodes resend them.
	maxBacklogBytes = 64 << 20
)

// A leader is the loop's state for one term in which this node leads.
type leader struct {
	*Group
	leases *leaseManager
	// at is nil until an entry of this term is applied, and with it all of the earlier terms.
	at   *position
	sent map[mesh.NodeID]*sent

	// One entry is in flight at a time. What arrives meanwhile shares the next, and its syncs.
	inFlight     bool
	applicants   []Member // nodes to admit, or whose records to update; each asks again with its next request
	backlog      []*metadatapb.Proposal
	backlogBytes int

	expelling map[mesh.NodeID]bool // leaving members that hold no replica of a queue

	voters, learners  []host.ReplicaID // what Raft is being brought to
	stopReconfiguring func()
}

// sent is the last of each kind that a member has been sent.
type sent struct{ round, barrier, entries, synced uint64 }

func (g *Group) lead(term uint64) *leader {
	l := &leader{
		Group:             g,
		leases:            newLeaseManager(g.self, term, g.now()),
		sent:              make(map[mesh.NodeID]*sent),
		expelling:         make(map[mesh.NodeID]bool),
		stopReconfiguring: func() {},
	}
	l.submit(new(metadatapb.Entry))
	return l
}

// observe takes the machine's position, which must not be from a later term.
func (l *leader) observe(at *position) {
	if at.term != l.leases.term || at == l.at {
		return
	}
	if voters, learners := l.states.layout(at.members); !slices.Equal(voters, l.voters) || !slices.Equal(learners, l.learners) {
		l.stopReconfiguring()
		l.voters, l.learners, l.stopReconfiguring = voters, learners, l.reconfigure(voters, learners)
	}
	l.at, l.inFlight = at, false
}

func (l *leader) handleReport(from mesh.NodeID, r *metadatapb.Report) {
	if l.at == nil || len(l.at.members) == 0 {
		return
	}
	i := l.at.member(from)
	if m := (Member{from, r.Name, r.Zone, mesh.LevelOf(r.Level), r.Rebuilt}); r.Request != 0 {
		// Only a node's latest word counts: it may have restarted on an older release since the one before.
		l.applicants = slices.DeleteFunc(l.applicants, func(other Member) bool { return other.ID == from })
		if i < 0 || l.at.members[i] != m {
			l.applicants = append(l.applicants, m)
		}
	}
	// A node that has forgotten its term cannot say that it knows no newer one. Once its new replica is
	// admitted in this term, no election that the old one voted in can still succeed.
	if i < 0 || l.at.members[i].rebuilt != r.Rebuilt {
		return
	}
	l.leases.handleReport(from, r, l.at.applied)
	if r.Request != 0 {
		delete(l.sent, from) // whatever was lost is sent again
	}
}

// admissible reports whether a node's record may be added to, or updated in, the members at a position.
func (l *leader) admissible(at *position, m Member) bool {
	if m.Level < at.level {
		return false // the mesh cuts it off, and tells it why
	}
	if i := at.member(m.ID); i >= 0 {
		return at.members[i] != m && at.members[i].rebuilt <= m.rebuilt
	}
	i := at.memberNamed(m.Name)
	if i < 0 {
		return true
	}
	old := at.members[i].ID
	peer := l.config.Mesh.Peer(old)
	if peer.Alive {
		reason := fmt.Sprintf("the name %q belongs to a running member", m.Name)
		l.send(m.ID, &metadatapb.Message{Kind: &metadatapb.Message_Refusal{Refusal: reason}})
		return false
	}
	// A passing suspicion must not let a node that was misnamed evict a member.
	return peer.Silent >= outOfTouchAfter && l.leases.block(old, l.now())
}

func (l *leader) enqueue(p *metadatapb.Proposal) {
	if err := l.validate(p.Section, p.Command); err != nil {
		l.config.Mesh.ReportDropped(mesh.NodeID(p.Node), err)
		return
	}
	if l.backlogBytes < maxBacklogBytes {
		l.backlog = append(l.backlog, p)
		l.backlogBytes += proposalBytes(p)
	}
}

func proposalBytes(p *metadatapb.Proposal) int { return len(p.Command) + 64 }

// act does all that is due, and returns when to act again at the latest, or 0.
func (l *leader) act() (next time.Duration) {
	if l.at == nil {
		return 0
	}
	maps.DeleteFunc(l.expelling, func(id mesh.NodeID, _ bool) bool { return l.at.member(id) < 0 || !l.states.of(id).GetLeaving() })
	if !l.inFlight {
		l.submitWaiting()
	}
	now := l.now()
	next = l.leases.advanceBarrier(l.at.members, l.at.applied, now)
	grants := l.grantLeases(now)
	l.leases.beginRound()
	for _, m := range l.at.members {
		l.notify(m.ID, grants[m.ID], l.syncedFor(m))
	}
	return next
}

// grantLeases answers the requests that can be answered.
func (l *leader) grantLeases(now time.Duration) map[mesh.NodeID]*metadatapb.Grant {
	if l.store.term.Load() != l.leases.term {
		return nil
	}
	grants, voters := make(map[mesh.NodeID]*metadatapb.Grant), l.store.voters()
	for _, m := range l.at.members {
		// A node whose level or zone has changed gets its lease once that is on record.
		if reported := l.leases.node(m.ID); !l.expellable(m.ID) && reported.level == m.Level && reported.zone == m.Zone {
			grants[m.ID] = l.leases.grant(m.ID, voters, l.at.applied, now)
		}
	}
	return grants
}

// expellable reports whether only its lease keeps a node a member.
func (l *leader) expellable(id mesh.NodeID) bool {
	if !l.expelling[id] {
		return false
	}
	voters := l.store.voters() // none after a failed read
	return len(voters) > 0 && !slices.ContainsFunc(voters, func(voter host.ReplicaID) bool { return voter.Node == id })
}

// submitWaiting puts all that waits into one entry, as an entry costs every node a write and its syncs.
// Only proposals beyond fullBatchBytes are left for the next.
func (l *leader) submitWaiting() {
	entry := new(metadatapb.Entry)
	next := *l.at // as the entry will leave it, so that each change is decided against those before it
	admit := func(m Member) {
		entry.Admissions = append(entry.Admissions, m.record())
		next.admit(m)
	}
	if len(next.members) == 0 {
		// A new cluster starts at its founders' level. One that is not linked yet reports its own later.
		for _, m := range l.founders {
			m.Level = max(l.config.Mesh.Peer(m.ID).Level, mesh.FirstLevel)
			admit(m)
		}
	}
	for _, m := range l.applicants {
		if l.admissible(&next, m) {
			admit(m)
		}
	}
	l.applicants = nil
	for id := range l.expelling {
		if l.expellable(id) && l.leases.block(id, l.now()) {
			entry.Expulsions = append(entry.Expulsions, uint64(id))
			next.expel(id)
		}
	}
	if level := commonLevel(next.members, l.config.Mesh.Peer); level > next.level {
		entry.Level = uint32(level)
	}
	entry.Proposals = l.takeBatch()
	if len(entry.Admissions)+len(entry.Expulsions)+len(entry.Proposals) > 0 || entry.Level != 0 {
		l.submit(entry)
	}
}

// commonLevel returns the highest feature level that all members have, up or down, or 0 if there are none.
//
// A handshake overrules a higher record, as the member has then restarted on an older release and its
// report is on the way. A member that does so unseen is refused when it is next seen.
func commonLevel(members []Member, peer func(mesh.NodeID) mesh.Peer) (common mesh.FeatureLevel) {
	for i, m := range members {
		level := min(m.Level, cmp.Or(peer(m.ID).Level, m.Level))
		if i == 0 || level < common {
			common = level
		}
	}
	return common
}

// takeBatch removes the next entry's proposals from the backlog.
func (l *leader) takeBatch() []*metadatapb.Proposal {
	n, size := 0, 0
	for ; n < len(l.backlog) && size < fullBatchBytes; n++ {
		size += proposalBytes(l.backlog[n])
	}
	batch := slices.Clone(l.backlog[:n])
	l.backlog, l.backlogBytes = slices.Delete(l.backlog, 0, n), l.backlogBytes-size
	return batch
}

func (l *leader) submit(entry *metadatapb.Entry) {
	entry.Version, entry.Term = formatVersion, l.leases.term
	l.inFlight = true
	// A failure means that the term is ending, and the nodes resend to the next leader.
	_ = l.replica.Propose(marshal(entry))
}

// syncedFor returns the entry in flight if a member's copy of it would commit it, and otherwise 0.
func (l *leader) syncedFor(m Member) uint64 {
	accepted := l.store.accepted.Load()
	if m.ID == l.self || accepted.GetTerm() != l.leases.term || accepted.GetIndex() <= l.at.applied {
		return 0
	}
	// The voters are read second, so they are no older than the entry.
	if !isMajority(l.store.voters(), l.member().replica(), m.replica()) {
		return 0
	}
	return accepted.Index
}

func isMajority(voters []host.ReplicaID, leader, follower host.ReplicaID) bool {
	return len(voters) <= 3 && slices.Contains(voters, leader) && slices.Contains(voters, follower)
}

// notify sends a member what is new to it. Entries go along as soon as they are
// committed: Raft would tell of the commit only with its next append and sync.
func (l *leader) notify(id mesh.NodeID, grant *metadatapb.Grant, synced uint64) {
	h, t := l.leases.node(id), l.sent[id]
	if t == nil {
		t = new(sent)
		l.sent[id] = t
	}
	var entries []*metadatapb.Committed
	if id != l.self && h.incarnation != 0 && t.entries <= h.applied && h.applied < l.at.applied {
		entries = l.store.committed(h.applied, l.at.applied)
		if len(entries) > 0 {
			t.entries = entries[len(entries)-1].Index
		}
	}
	if grant == nil && len(entries) == 0 && t.round == l.leases.round && t.barrier == l.leases.barrier && synced <= t.synced {
		return
	}
	t.round, t.barrier, t.synced = l.leases.round, l.leases.barrier, max(t.synced, synced)
	l.send(id, &metadatapb.Message{Kind: &metadatapb.Message_Notice{Notice: &metadatapb.Notice{
		Term:    l.leases.term,
		Round:   t.round,
		Barrier: t.barrier,
		Grant:   grant,
		After:   h.applied,
		Entries: entries,
		Synced:  synced,
	}}})
}
