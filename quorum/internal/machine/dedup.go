package machine

import "github.com/warrenmq/warren/quorum/internal/entry"

// MaxKeys bounds the de-duplication keys of a queue. Past it, the oldest is forgotten first.
const MaxKeys = 1_000_000

// keys remembers the messages that later ones could duplicate.
//
// Invariant: order lists each key of seen exactly once.
type keys struct {
	seen  map[entry.Key]sighting
	order []entry.Key // about oldest first
}

type sighting struct {
	id   entry.ID
	time int64
}

func (q *Queue) inWindow(s sighting) bool {
	return q.now < after(s.time, q.settings.DeduplicationWindow)
}

// stillQueued errs towards no while a purge is letting go of its messages, since it cannot tell those from
// the ones that consumers hold. That may let a duplicate in, where the other error would lose a message.
func (q *Queue) stillQueued(s sighting) bool {
	return q.settings.DeduplicateWhileQueued && q.store.state(s.id)&buried == 0 && (len(q.purged) == 0 || s.id >= q.purgedAt)
}

func (q *Queue) isDuplicate(p *entry.Publish) bool {
	if !p.HasKey {
		return false
	}
	s, ok := q.keys.seen[p.Key]
	return ok && (q.inWindow(s) || q.stillQueued(s))
}

// remember notes a stored message's key. Each new key pays for a look at the two oldest, so that
// forgetting needs no timer.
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
		if k.order = k.order[1:]; !full && q.stillQueued(s) {
			k.order = append(k.order, oldest) // so that one old message does not shield the keys behind it
		} else {
			delete(k.seen, oldest)
		}
	}
	if k.seen == nil {
		k.seen = map[entry.Key]sighting{}
	}
	if _, ok := k.seen[p.Key]; !ok {
		k.order = append(k.order, p.Key)
	}
	k.seen[p.Key] = sighting{id, q.now}
}
