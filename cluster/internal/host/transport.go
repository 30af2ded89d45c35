package host

import (
	"context"
	"errors"

	"github.com/hashicorp/raft"
)

// maxAppendBytes bounds the data in one append, unless its first entry alone is larger.
const maxAppendBytes = 4 << 20

// transport is the mesh as one replica's raft sees it.
type transport struct{ group *Group }

func (t transport) Consumer() <-chan raft.RPC { return t.group.inbox.toRaft }

func (t transport) LocalAddr() raft.ServerAddress { return t.group.config.Self.serverAddress() }

func (transport) EncodePeer(_ raft.ServerID, a raft.ServerAddress) []byte { return []byte(a) }

func (transport) DecodePeer(b []byte) raft.ServerAddress { return raft.ServerAddress(b) }

// SetHeartbeatHandler declines the fast path, which changes terms off raft's main goroutine and can
// make logs diverge (hashicorp/raft#695).
func (transport) SetHeartbeatHandler(func(raft.RPC)) {}

// TimeoutNow serves only raft's own leadership transfer, which can leave a replica refusing entries for
// good (hashicorp/raft#696). Group.Transfer replaces it.
func (transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

// follower finds whom a request of that term is for. Raft's replicators outlive their leadership a little.
func (t transport) follower(server raft.ServerID, term uint64) (*leaderState, *follower) {
	l := t.group.leader.Load()
	if l == nil || l.term != term || t.group.stopped() {
		return nil, nil
	}
	t.group.mu.Lock()
	defer t.group.mu.Unlock()
	for _, f := range l.followers {
		if f.server == server {
			return l, f
		}
	}
	return nil, nil
}

func (t transport) AppendEntries(server raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	l, f := t.follower(server, request.Term)
	if f == nil {
		return ErrNotLeading
	}
	answer := reply{term: request.Term, success: true}
	// A heartbeat, or an empty append of a known position, is answered here. It would only bring the
	// commit index, which a notice brings later.
	if len(request.Entries) > 0 || request.PrevLogEntry > l.storedBy(f.id) {
		var err error
		answer, err = l.appendInParts(f, position{request.PrevLogEntry, request.PrevLogTerm}, request.Entries)
		if err != nil {
			return err
		}
	}
	*response = raft.AppendEntriesResponse{Term: answer.term, LastLog: answer.lastIndex, Success: answer.success, NoRetryBackoff: answer.noBackoff}
	return nil
}

// appendInParts sends entries as a series of appends of bounded size, each after the reply to the one
// before. It succeeds only if all of them do. After a refusal raft steps back and sends entries that the
// follower may already have, which is harmless.
func (l *leaderState) appendInParts(f *follower, previous position, entries []*raft.Log) (reply, error) {
	u := &unsent{store: l.group.store, budget: f.budget, entries: entries}
	defer func() { u.finish(len(u.entries)) }()
	for {
		part := u.nextPart()
		n := len(part)
		u.wait(u.entries[n:])
		answer, err := l.append(f.ctx, f, previous, part, u)
		if err != nil || !answer.success || n == len(u.entries) {
			return answer, err
		}
		previous = lastOf(part)
		u.finish(n)
	}
}

func (t transport) RequestVote(server raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	voter, err := parseReplicaID(server)
	if err != nil {
		return err
	}
	g := t.group
	g.mu.Lock()
	ctx := g.candidacy.ctx
	g.mu.Unlock()
	answer, err := g.callVote(ctx, voter, &message{kind: kindVote, term: request.Term, position: position{request.LastLogIndex, request.LastLogTerm}})
	*response = raft.RequestVoteResponse{Term: answer.term, Granted: answer.success}
	return err
}

// holds asks whether the follower has an entry.
func (l *leaderState) holds(ctx context.Context, f *follower, at position) (reply, error) {
	return l.append(ctx, f, at, nil, new(unsent))
}

// append replicates entries, which are the first of u.
func (l *leaderState) append(ctx context.Context, f *follower, previous position, entries []*raft.Log, u *unsent) (reply, error) {
	g := l.group
	commit, ok := l.commitIndex()
	if !ok {
		return reply{}, ErrNotLeading
	}
	last := previous
	if len(entries) > 0 {
		last = lastOf(entries)
	}
	g.mu.Lock()
	if previous == f.stored { // otherwise it may well be refused
		f.sending(last.index, commit)
	}
	g.mu.Unlock()
	answer, err := g.callElided(ctx, f, &message{kind: kindAppend, term: l.term, position: previous, commit: commit, entries: entries}, u)
	if err != nil || !answer.success {
		return answer, err
	}
	if len(entries) == 0 {
		l.matched(f, last)
		return answer, nil
	}
	return answer, l.countCopy(f, last)
}

// countCopy must come before raft hears that a follower has stored entries. Raft has counted the leader's
// copy since it was written lazily. With this wait, no majority can form before that copy is durable.
func (l *leaderState) countCopy(f *follower, last position) error {
	if err := l.group.store.waitDurable(last.index); err != nil {
		return err
	}
	l.matched(f, last)
	return nil
}

func lastOf(entries []*raft.Log) position {
	last := entries[len(entries)-1]
	return position{last.Index, last.Term}
}
