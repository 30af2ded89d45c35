package machine

import "github.com/warrenmq/warren/quorum/internal/entry"

// MaxKeys bounds the de-duplication keys of a queue. Past it, the oldest is forgotten first.
const MaxKeys = 1_000_000

// keys remembers the messages that later ones could duplicate.
//
// Invariant: order lists each key of seen exactly once.
type keys struct {
	seen  map[entry.Key]keyRecord
	order []entry.Key // about oldest first
}

type keyRecord struct {
	id   entry.ID
	time int64
}

func (q *Queue) inWindow(s keyRecord) bool {
	return q.now < after(s.time, q.settings.DeduplicationWindow)
}

// stillQueued reports whether the key's message is in the queue. While a purge is releasing its messages,
// they cannot be told from those that consumers hold, so the answer for all older ones is no. That may let
// a duplicate in, whereas a wrong yes would lose a message.
func (q *Queue) stillQueued(s keyRecord) bool {
	return q.settings.DeduplicateWhileQueued && q.store.state(s.id)&deadLettered == 0 && (len(q.purged) == 0 || s.id >= q.purgedAt)
}

func (q *Queue) isDuplicate(p *entry.Publish) bool {
	if !p.HasKey {
		return false
	}
	s, ok := q.keys.seen[p.Key]
	return ok && (q.inWindow(s) || q.stillQueued(s))
}

// remember notes a stored message's key. It also drops the two oldest keys if they no longer count, so
// that expiring keys needs no timer.
func (q *Queue) remember(p *entry.Publish, id entry.ID) {
	if !p.HasKey || q.settings.DeduplicationWindow == 0 && !q.settings.DeduplicateWhileQueued {
		return
	}
	k := &q.keys
	for range min(2, len(k.order)) {
		oldest := k.order[0]
		s, full := k.seen[oldest], len(k.order) >= MaxKeys
		if !full && q.inWindow(s) {
			break
		}
		k.order = k.order[1:]
		if !full && q.stillQueued(s) {
			k.order = append(k.order, oldest) // so that one old message does not keep the keys behind it from expiring
		} else {
			delete(k.seen, oldest)
		}
	}
	if k.seen == nil {
		k.seen = map[entry.Key]keyRecord{}
	}
	if _, ok := k.seen[p.Key]; !ok {
		k.order = append(k.order, p.Key)
	}
	k.seen[p.Key] = keyRecord{id, q.now}
}
