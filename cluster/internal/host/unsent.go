package host

import (
	"errors"

	"github.com/hashicorp/raft"
)

// waitingBudgetBytes bounds the data that all groups together keep in memory while it waits to be sent to one peer.
const waitingBudgetBytes = 32 << 20

// unsent is the entries of one of raft's requests that the follower has yet to store.
//
// Raft reads them before it calls the transport, where they may wait for any time: for the budget, for earlier
// parts, or for a peer that is down. Thousands of groups can be waiting so. Past waitingBudgetBytes the data
// is therefore taken out of raft's request, and read from the log again when its turn comes.
type unsent struct {
	store   *store
	budget  *budget
	entries []*raft.Log
	waiting map[*raft.Log]waitingEntry // nil while none has had to wait
}

type waitingEntry struct {
	bytes int
	cost  int64 // its part of waitingBudgetBytes, or 0 if its data was dropped
}

func (u *unsent) size(e *raft.Log) int {
	if w, ok := u.waiting[e]; ok {
		return w.bytes
	}
	return len(e.Data)
}

func (u *unsent) bytes(entries []*raft.Log) (bytes int64) {
	for _, e := range entries {
		bytes += int64(u.size(e))
	}
	return bytes
}

// nextPart returns the first entries, as many as go in one append.
func (u *unsent) nextPart() []*raft.Log {
	bytes := 0
	for i, e := range u.entries {
		bytes += u.size(e)
		if bytes > maxAppendBytes && i > 0 {
			return u.entries[:i]
		}
	}
	return u.entries
}

// wait says that entries are not about to be sent.
func (u *unsent) wait(entries []*raft.Log) {
	for _, e := range entries {
		if _, already := u.waiting[e]; already || len(e.Data) == 0 {
			continue
		}
		w := waitingEntry{bytes: len(e.Data), cost: int64(len(e.Data)) * u.budget.scale.Load()}
		if !u.budget.waiting.TryAcquire(w.cost) {
			e.Data, w.cost = nil, 0
		}
		if u.waiting == nil {
			u.waiting = map[*raft.Log]waitingEntry{}
		}
		u.waiting[e] = w
	}
}

// resume makes entries ready to be sent. It reports false if the log no longer has one of them.
func (u *unsent) resume(entries []*raft.Log) (ok bool, err error) {
	for _, e := range entries {
		w, waited := u.waiting[e]
		if !waited {
			continue
		}
		if w.cost == 0 {
			var again raft.Log
			switch err := u.store.read(e.Index, &again); {
			case errors.Is(err, raft.ErrLogNotFound):
				return false, nil
			case err != nil:
				return false, err
			case again.Term != e.Term: // a later leader has replaced it
				return false, ErrNotLeading
			}
			e.Data = again.Data
		}
		u.forget(e)
	}
	return true, nil
}

// finish lets go of the first n entries.
func (u *unsent) finish(n int) {
	for _, e := range u.entries[:n] {
		u.forget(e)
		e.Data = nil
	}
	u.entries = u.entries[n:]
}

func (u *unsent) forget(e *raft.Log) {
	if w := u.waiting[e]; w.cost > 0 {
		u.budget.waiting.Release(w.cost)
	}
	delete(u.waiting, e)
}
