package host

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"
)

const (
	// noticeDelay is how long a leader waits for another append to carry the commit index.
	noticeDelay = 200 * time.Millisecond
	// The metadata's leader does not wait, except in a long series of changes, where another append is near.
	promptNoticesPerSecond, promptNoticeBurst = 100, 50
)

// A reign is one term of this replica's leadership.
type reign struct {
	group  *Group
	term   uint64
	ctx    context.Context // ends with the reign, which releases its parked calls
	cancel context.CancelFunc

	handingOver atomic.Bool
	unwritten   atomic.Int64 // proposals that are admitted and not yet in the log
	// membersAt is the entry whose commit makes the membership final: the latest configuration, or
	// the reign's first entry if that is later. It is 0 until that one is written.
	membersAt atomic.Uint64

	noticeDue   atomic.Bool
	noticeTimer *time.Timer
	prompt      *rate.Limiter // nil for a queue

	followers []*follower // guarded by group.mu
}

// A follower is the leader's record of another member. Its counters are guarded by group.mu.
type follower struct {
	id     ReplicaID
	server raft.ServerID
	ctx    context.Context // ends with the reign or the membership
	cancel context.CancelFunc

	stored position // known to match the leader's log, and durable on both
	sent   uint64   // the last entry of the append in flight, or else stored.index
	told   uint64   // the highest commit index that it has been sent and could accept
}

func newReign(g *Group) *reign {
	r := &reign{group: g, term: g.store.term.Load()}
	r.ctx, r.cancel = context.WithCancel(g.ctx)
	r.noticeTimer = time.AfterFunc(never, r.noticeLate)
	if g.config.ID == MetadataGroup {
		r.prompt = rate.NewLimiter(promptNoticesPerSecond, promptNoticeBurst)
	}
	g.loadMembers()
	r.enrol(g.members.Load())
	return r
}

// end tells the followers, who would otherwise wait for a node that is still up.
func (r *reign) end() {
	r.cancel()
	r.noticeTimer.Stop()
	r.group.host.supervisor.resigned(r.group, r.term)
}

func (r *reign) admit() bool {
	r.unwritten.Add(1)
	if r.handingOver.Load() {
		r.unwritten.Add(-1)
		return false
	}
	return true
}

// appended runs on raft's main goroutine, before raft acts on the entries.
func (r *reign) appended(entries []*raft.Log) {
	for _, e := range entries {
		switch e.Type {
		case raft.LogCommand:
			r.unwritten.Add(-1)
		case raft.LogNoop:
			r.membersAt.Store(e.Index)
		case raft.LogConfiguration:
			r.membersAt.Store(e.Index)
			members := membershipOf(raft.DecodeConfiguration(e.Data))
			r.enrol(members)
			r.group.members.Store(members)
			r.group.host.unseated.Store(true)
			r.group.changed()
		}
	}
}

// enrol makes the followers those of a membership.
func (r *reign) enrol(members *membership) {
	g := r.group
	g.mu.Lock()
	defer g.mu.Unlock()
	r.followers = slices.DeleteFunc(r.followers, func(f *follower) bool {
		if members.has(f.id) {
			return false
		}
		f.cancel()
		return true
	})
	for _, id := range members.all() {
		if id != g.config.Self && r.follower(id) == nil {
			f := &follower{id: id, server: id.serverID()}
			f.ctx, f.cancel = context.WithCancel(r.ctx)
			r.followers = append(r.followers, f)
		}
	}
}

// follower needs group.mu.
func (r *reign) follower(id ReplicaID) *follower {
	for _, f := range r.followers {
		if f.id == id {
			return f
		}
	}
	return nil
}

// storedBy returns the last entry that a follower is known to hold.
func (r *reign) storedBy(id ReplicaID) uint64 {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	if f := r.follower(id); f != nil {
		return f.stored.index
	}
	return 0
}

// commitIndex fails once the reign is over. The index may then be a later leader's, and sent in this
// term it could commit entries that have been replaced.
func (r *reign) commitIndex() (uint64, bool) {
	commit := r.group.raft.CommitIndex()
	return commit, r.ctx.Err() == nil
}

// matched records a follower's success.
func (r *reign) matched(f *follower, stored position) {
	g := r.group
	g.mu.Lock()
	more := stored.index > f.stored.index
	if more {
		f.stored = stored
	}
	f.sent = f.stored.index
	g.mu.Unlock()
	if more && g.config.Matched != nil {
		g.config.Matched()
	}
	r.progressed()
}

// progressed follows a move of the commit index or of a follower. Raft would tell the followers only
// with the next entry.
func (r *reign) progressed() {
	if r.prompt != nil && r.prompt.Allow() {
		r.noticeAll()
	}
	r.noticeLater()
}

func (r *reign) noticeLater() {
	if !r.noticeDue.Load() && !r.noticeDue.Swap(true) && r.ctx.Err() == nil {
		r.noticeTimer.Reset(noticeDelay)
	}
}

func (r *reign) noticeLate() {
	r.noticeDue.Store(false)
	if uncommitted := r.noticeAll(); uncommitted {
		r.noticeLater() // the commit of a reign's first entry does not pass through the FSM
	}
}

// noticeAll tells each follower that could apply more than it knows. It reports whether one of them
// holds entries that are not committed yet.
func (r *reign) noticeAll() (uncommitted bool) {
	commit, ok := r.commitIndex()
	if !ok {
		return false
	}
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	for _, f := range r.followers {
		if f.told < min(commit, f.stored.index) {
			r.notice(f, commit)
		}
		uncommitted = uncommitted || f.stored.index > commit
	}
	return uncommitted
}

// remind tells the followers that are picked who leads and what is committed, whatever they were told
// before. If one of them has seen a later term, its answer ends the reign.
func (r *reign) remind(picked func(ReplicaID) bool) {
	commit, ok := r.commitIndex()
	if !ok {
		return
	}
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	for _, f := range r.followers {
		// One that has stored nothing in this term has an append parked for it.
		if f.stored.index > 0 && picked(f.id) {
			r.notice(f, commit)
		}
	}
}

// notice sends an empty append which, unlike a heartbeat, is checked against the follower's log. It
// needs group.mu.
func (r *reign) notice(f *follower, commit uint64) {
	f.told = min(commit, f.stored.index)
	m := message{kind: kindNotice, address: r.group.addressTo(f.id), term: r.term, position: f.stored, commit: commit}
	r.group.send(f.id, m.topic(), &m)
}
