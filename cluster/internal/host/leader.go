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
	// After an entry of largeEntryBytes it waits less, so that followers apply the entry while their cache has it.
	// A message for thousands of queues fills that cache within noticeDelay.
	largeEntryBytes, shortNoticeDelay = 48 << 10, 20 * time.Millisecond
	// The metadata's leader does not wait, except in a long series of changes, where another append is near.
	promptNoticesPerSecond, promptNoticeBurst = 100, 50
)

// A leaderState describes one term of this replica's leadership.
type leaderState struct {
	group  *Group
	term   uint64
	ctx    context.Context // ends with the leadership, which releases its parked calls
	cancel context.CancelFunc

	transferring atomic.Bool
	unwritten    atomic.Int64 // proposals that are admitted and not yet in the log
	// membersAt is the entry whose commit makes the membership final: the latest configuration, or
	// the leadership's first entry if that is later. It is 0 until that one is written.
	membersAt atomic.Uint64

	noticeDue   atomic.Bool
	lastIsLarge atomic.Bool // of the entries that were proposed
	noticeTimer *time.Timer
	prompt      *rate.Limiter // nil for a queue

	followers []*follower // guarded by group.mu
}

// A follower is the leader's record of another member. Its counters are guarded by group.mu.
type follower struct {
	id     ReplicaID
	server raft.ServerID
	budget *budget         // of its node
	ctx    context.Context // ends with the leadership or the membership
	cancel context.CancelFunc

	stored position // known to match the leader's log, and durable on both
	sent   uint64   // the last entry of the appends in flight, or else stored.index
	told   uint64   // the highest commit index that it has been sent and could accept
}

// sending notes an append that the follower is expected to accept. It needs group.mu.
func (f *follower) sending(last, commit uint64) {
	f.sent, f.told = last, max(f.told, min(commit, last))
}

func newLeaderState(g *Group) *leaderState {
	l := &leaderState{group: g, term: g.store.term.Load()}
	l.ctx, l.cancel = context.WithCancel(g.ctx)
	l.noticeTimer = time.AfterFunc(never, l.noticeLate)
	if g.config.ID == MetadataGroup {
		l.prompt = rate.NewLimiter(promptNoticesPerSecond, promptNoticeBurst)
	}
	g.loadMembers()
	l.setFollowers(g.members.Load())
	return l
}

// end tells the followers, who would otherwise wait for a node that is still up.
func (l *leaderState) end() {
	l.cancel()
	l.noticeTimer.Stop()
	l.group.host.supervisor.resigned(l.group, l.term)
}

// admit counts a proposal, unless a transfer has begun.
func (l *leaderState) admit() bool {
	l.unwritten.Add(1)
	if l.transferring.Load() {
		l.unwritten.Add(-1)
		return false
	}
	return true
}

// appended runs on raft's main goroutine, before raft acts on the entries.
func (l *leaderState) appended(entries []*raft.Log) {
	for _, e := range entries {
		switch e.Type {
		case raft.LogCommand:
			l.unwritten.Add(-1)
			l.lastIsLarge.Store(len(e.Data) >= largeEntryBytes)
		case raft.LogNoop:
			l.membersAt.Store(e.Index)
		case raft.LogConfiguration:
			l.membersAt.Store(e.Index)
			members := membershipOf(raft.DecodeConfiguration(e.Data))
			l.setFollowers(members)
			l.group.members.Store(members)
			l.group.host.needsBalancing.Store(true)
			l.group.changed()
		}
	}
}

// setFollowers makes the followers those of a membership.
func (l *leaderState) setFollowers(members *membership) {
	g := l.group
	g.mu.Lock()
	defer g.mu.Unlock()
	l.followers = slices.DeleteFunc(l.followers, func(f *follower) bool {
		if members.has(f.id) {
			return false
		}
		f.cancel()
		return true
	})
	for _, id := range members.all() {
		if id != g.config.Self && l.follower(id) == nil {
			f := &follower{id: id, server: id.serverID(), budget: g.host.budgets.of(id.Node)}
			f.ctx, f.cancel = context.WithCancel(l.ctx)
			l.followers = append(l.followers, f)
		}
	}
}

// follower needs group.mu.
func (l *leaderState) follower(id ReplicaID) *follower {
	for _, f := range l.followers {
		if f.id == id {
			return f
		}
	}
	return nil
}

// storedBy returns the last entry that a follower is known to hold.
func (l *leaderState) storedBy(id ReplicaID) uint64 {
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	if f := l.follower(id); f != nil {
		return f.stored.index
	}
	return 0
}

// commitIndex fails once the leadership is over. The index may then be a later leader's, and sent in this
// term it could commit entries that have been replaced.
func (l *leaderState) commitIndex() (uint64, bool) {
	commit := l.group.raft.CommitIndex()
	return commit, l.ctx.Err() == nil && !l.group.stopped()
}

// matched records a follower's success.
func (l *leaderState) matched(f *follower, stored position) {
	g := l.group
	g.mu.Lock()
	more := stored.index > f.stored.index
	if more {
		f.stored = stored
	}
	f.sent = max(f.sent, f.stored.index)
	g.mu.Unlock()
	if more && g.config.Matched != nil {
		g.config.Matched()
	}
	l.progressed()
}

// progressed follows a move of the commit index or of a follower. Raft would tell the followers only
// with the next entry.
func (l *leaderState) progressed() {
	if l.prompt != nil && l.prompt.Allow() {
		l.noticeAll()
	}
	l.noticeLater()
}

func (l *leaderState) noticeLater() {
	if l.noticeDue.Load() {
		return
	}
	wasDue := l.noticeDue.Swap(true)
	switch {
	case wasDue || l.ctx.Err() != nil:
	case l.lastIsLarge.Load():
		l.noticeTimer.Reset(shortNoticeDelay)
	default:
		l.noticeTimer.Reset(noticeDelay)
	}
}

func (l *leaderState) noticeLate() {
	l.noticeDue.Store(false)
	if uncommitted := l.noticeAll(); uncommitted {
		l.noticeLater() // the commit of a leadership's first entry does not pass through the FSM
	}
}

// noticeAll tells each follower that could apply more than it knows. It reports whether one of them
// holds entries that are not committed yet.
func (l *leaderState) noticeAll() (uncommitted bool) {
	commit, ok := l.commitIndex()
	if !ok {
		return false
	}
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	for _, f := range l.followers {
		if f.told < min(commit, f.stored.index) {
			l.notice(f, commit)
		}
		uncommitted = uncommitted || f.stored.index > commit
	}
	return uncommitted
}

// repeatNotices tells the followers that are picked who leads and what is committed, whatever they were told
// before. If one of them has seen a later term, its answer ends the leadership.
func (l *leaderState) repeatNotices(picked func(ReplicaID) bool) {
	commit, ok := l.commitIndex()
	if !ok {
		return
	}
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	for _, f := range l.followers {
		// One that has stored nothing in this term has an append parked for it.
		if f.stored.index > 0 && picked(f.id) {
			l.notice(f, commit)
		}
	}
}

// notice sends an empty append which, unlike a heartbeat, is checked against the follower's log. It
// needs group.mu.
func (l *leaderState) notice(f *follower, commit uint64) {
	f.told = min(commit, f.stored.index)
	l.group.send(f.id, &message{kind: kindNotice, term: l.term, position: f.stored, commit: commit})
}
