package host

import "github.com/hashicorp/raft"

// For each append, raft reads the entry before it, only to learn its term. In a group that has been idle that entry
// has left the cache, and may be megabytes long. So a leader does not read the last entry that it has applied and
// that all its followers hold. It gives raft the entry's position alone.
//
// Raft does not apply that entry again. If it does send it again, the transport reads it after all.

// logUnread is the type of such an entry. Neither the wire nor the shared log accepts it.
const logUnread raft.LogType = 0x7e

// unreadEntry returns what stands for the entry at an index, if that need not be read.
func (g *Group) unreadEntry(index uint64) (entry raft.Log, ok bool) {
	l := g.leader.Load()
	if l == nil || index == 0 || index > g.raft.AppliedIndex() {
		return entry, false
	}
	at := l.storedByAll()
	return raft.Log{Index: at.index, Term: at.term, Type: logUnread}, at.index == index
}

// storedByAll returns the last entry that every follower is known to hold. It is zero if there is no follower.
func (l *leaderState) storedByAll() (least position) {
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	for i, f := range l.followers {
		if i == 0 || f.stored.index < least.index {
			least = f.stored
		}
	}
	return least
}

func isUnread(e *raft.Log) bool { return e.Type == logUnread }
