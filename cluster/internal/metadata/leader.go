package metadata

import (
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
	lessor *lessor
	// at is nil until an entry of this term is applied, and with it all of the earlier terms.
	at   *position
	told map[mesh.NodeID]*told

	// One entry is in flight at a time. What arrives meanwhile shares the next, and its syncs.
	inFlight     bool
	applicants   []Member // one that is turned down applies again with its next request
	backlog      []*metadatapb.Proposal
	backlogBytes int

	expelling map[mesh.NodeID]bool // leaving members that hold no replica of a queue

	voters, learners  []host.ReplicaID // what Raft is being brought to
	stopReconfiguring func()
}

// told is what a member has been sent.
type told struct{ round, settled, entries uint64 }

func (g *Group) lead(term uint64) *leader {
	l := &leader{
		Group:             g,
		lessor:            newLessor(term, g.now()),
		told:              make(map[mesh.NodeID]*told),
		expelling:         make(map[mesh.NodeID]bool),
		stopReconfiguring: func() {},
	}
	l.submit(new(metadatapb.Entry))
	return l
}

// observe takes the machine's position, which must not be from a later term.
func (l *leader) observe(at *position) {
	if at.term != l.lessor.term || at == l.at {
		return
	}
	if voters, learners := l.roster.layout(at.members); !slices.Equal(voters, l.voters) || !slices.Equal(learners, l.learners) {
		l.stopReconfiguring()
		l.voters, l.learners, l.stopReconfiguring = voters, learners, l.reconfigure(voters, learners)
	}
	l.at, l.inFlight = at, false
}

func (l *leader) hear(from mesh.NodeID, r *metadatapb.Report) {
	if l.at == nil || len(l.at.members) == 0 {
		return
	}
	i := l.at.member(from)
	if m := (Member{from, r.Name, r.Rebuilt}); r.Request != 0 && (i < 0 || l.at.members[i] != m) && !slices.Contains(l.applicants, m) {
		l.applicants = append(l.applicants, m)
	}
	// A node that has forgotten its term cannot say that it knows no newer one. Once its new replica is
	// admitted in this term, no election that the old one voted in can still succeed.
	if i < 0 || l.at.members[i].rebuilt != r.Rebuilt {
		return
	}
	l.lessor.hear(from, r, l.at.applied)
	if r.Request != 0 {
		delete(l.told, from) // whatever was lost is sent again
	}
}

func (l *leader) admissible(m Member) bool {
	if i := l.at.member(m.ID); i >= 0 {
		return l.at.members[i] != m && l.at.members[i].rebuilt <= m.rebuilt
	}
	i := l.at.namesake(m.Name)
	if i < 0 {
		return true
	}
	old := l.at.members[i].ID
	peer := l.config.Mesh.Peer(old)
	if peer.Alive {
		reason := fmt.Sprintf("the name %q belongs to a running member", m.Name)
		l.send(m.ID, &metadatapb.Message{Kind: &metadatapb.Message_Refusal{Refusal: reason}})
		return false
	}
	// A passing suspicion must not let a node that was misnamed evict a member.
	return peer.Silent >= leaseDuration && l.lessor.bar(old, l.now())
}

func (l *leader) enqueue(p *metadatapb.Proposal) {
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
	maps.DeleteFunc(l.expelling, func(id mesh.NodeID, _ bool) bool { return l.at.member(id) < 0 || !l.roster.mark(id).GetLeaving() })
	if !l.inFlight {
		l.submitWaiting()
	}
	now := l.now()
	next = l.lessor.settle(l.at.members, l.at.applied, now)
	l.lessor.beginRound()
	voters := l.store.voters()
	for _, m := range l.at.members {
		var grant *metadatapb.Grant
		if !l.expellable(m.ID) {
			grant = l.lessor.grant(m.ID, voters, l.at.applied, now)
		}
		l.notify(m.ID, grant)
	}
	return next
}

// expellable reports whether only its lease keeps a node a member.
func (l *leader) expellable(id mesh.NodeID) bool {
	return l.expelling[id] && !slices.Contains(l.store.voters(), id)
}

// submitWaiting submits the next entry. It carries one admission at most, so
// that each is decided against the very members that it will meet.
func (l *leader) submitWaiting() {
	entry := new(metadatapb.Entry)
	if len(l.at.members) == 0 {
		entry.Admissions = memberRecords(l.founders)
	}
	for len(l.applicants) > 0 && len(entry.Admissions) == 0 {
		if l.admissible(l.applicants[0]) {
			entry.Admissions = memberRecords(l.applicants[:1])
		}
		l.applicants = l.applicants[1:]
	}
	for id := range l.expelling {
		if len(entry.Admissions) == 0 && l.expellable(id) && l.lessor.bar(id, l.now()) {
			entry.Expulsions = append(entry.Expulsions, uint64(id))
		}
	}
	n, size := 0, 0
	for ; n < len(l.backlog) && size < fullBatchBytes; n++ {
		size += proposalBytes(l.backlog[n])
	}
	if n+len(entry.Admissions)+len(entry.Expulsions) == 0 {
		return
	}
	entry.Proposals = slices.Clone(l.backlog[:n])
	l.backlog, l.backlogBytes = slices.Delete(l.backlog, 0, n), l.backlogBytes-size
	l.submit(entry)
}

func (l *leader) submit(entry *metadatapb.Entry) {
	entry.Version, entry.Term = formatVersion, l.lessor.term
	l.inFlight = true
	// A failure means that the term is ending, and the nodes resend to the next leader.
	_ = l.replica.Propose(marshal(entry))
}

// notify sends a member what is new to it. Entries go along as soon as they are
// committed: Raft would tell of the commit only with its next append and sync.
func (l *leader) notify(id mesh.NodeID, grant *metadatapb.Grant) {
	h, t := l.lessor.holder(id), l.told[id]
	if t == nil {
		t = new(told)
		l.told[id] = t
	}
	var entries []*metadatapb.Committed
	if id != l.self && h.run != 0 && t.entries <= h.applied && h.applied < l.at.applied {
		if entries = l.store.committed(h.applied, l.at.applied); len(entries) > 0 {
			t.entries = entries[len(entries)-1].Index
		}
	}
	if grant == nil && len(entries) == 0 && t.round == l.lessor.round && t.settled == l.lessor.settled {
		return
	}
	t.round, t.settled = l.lessor.round, l.lessor.settled
	l.send(id, &metadatapb.Message{Kind: &metadatapb.Message_Notice{Notice: &metadatapb.Notice{
		Term:    l.lessor.term,
		Round:   t.round,
		Settled: t.settled,
		Grant:   grant,
		After:   h.applied,
		Entries: entries,
	}}})
}
