package machine

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// MaxKeys bounds the de-duplication keys in a queue's memory. Past it the oldest is forgotten, so a leader
// moves keys to pages long before, and holds publishes back while that lags.
const MaxKeys = 1_000_000

// keys remembers the messages that later ones could duplicate: the latest in memory, and the others in pages.
//
// Invariant: order lists each key of seen exactly once.
type keys struct {
	seen   map[entry.Key]entry.KeyRecord
	order  []entry.Key // about oldest first
	cached int64       // the CacheKeys that have come so far
	index  keyIndex

	recalled map[entry.Key]entry.KeyRecord // from the pages, for the entry that is being applied
}

func (q *Queue) inWindow(r entry.KeyRecord) bool {
	return q.now < after(r.Time, q.settings.DeduplicationWindow)
}

func (q *Queue) inCache(r entry.KeyRecord) bool {
	return q.now < r.Cache.Expires && q.keys.cached < r.Cache.Until
}

// isRecent reports whether a key counts whatever has become of its message.
func (q *Queue) isRecent(r entry.KeyRecord) bool {
	if r.Cache != (entry.CacheStay{}) {
		return q.inCache(r)
	}
	return q.inWindow(r)
}

// latestKeyWillLapse reports whether the latest key in memory counts now, and will not at some later time.
func (q *Queue) latestKeyWillLapse() bool {
	k := &q.keys
	if len(k.order) == 0 {
		return false
	}
	r := k.seen[k.order[len(k.order)-1]]
	return q.isRecent(r) && r.Cache.Expires != never
}

// stillQueued reports whether a key counts because its message is in the queue. While a purge is releasing its
// messages, they cannot be told from those that consumers hold, so the answer for all older ones is no. That may let
// a duplicate in, whereas a wrong yes would lose a message.
func (q *Queue) stillQueued(r entry.KeyRecord) bool {
	return q.settings.DeduplicateWhileQueued && !r.WindowOnly && r.Cache == (entry.CacheStay{}) &&
		q.store.state(r.Message)&deadLettered == 0 && (len(q.purged) == 0 || r.Message >= q.purgedAt)
}

// KeyCounts reports whether a record could still make a message a duplicate.
func (q *Queue) KeyCounts(r entry.KeyRecord) bool { return q.isRecent(r) || q.stillQueued(r) }

func (q *Queue) isDuplicate(p *entry.Publish) bool {
	if p.Retried {
		return false
	}
	if p.Cache.Size > 0 {
		if r, ok := q.keys.find(p.Cache.Key); ok && q.inCache(r) {
			return true
		}
	}
	if !p.HasKey {
		return false
	}
	r, ok := q.keys.find(p.Key)
	return ok && (q.inWindow(r) || !p.KeyIsMessageID && q.stillQueued(r))
}

func (k *keys) find(key entry.Key) (entry.KeyRecord, bool) {
	if r, ok := k.seen[key]; ok {
		return r, true
	}
	r, ok := k.recalled[key]
	return r, ok
}

func (k *keys) recall(command *entry.RecallKey) {
	if k.recalled == nil {
		k.recalled = map[entry.Key]entry.KeyRecord{}
	}
	k.recalled[command.Key] = command.Record
}

// remember notes the keys of a stored message.
func (q *Queue) remember(p *entry.Publish, id entry.ID) {
	var entered uint64
	if id.Index() != q.index {
		entered = q.index
	}
	if p.HasKey && (q.settings.DeduplicationWindow != 0 || q.settings.DeduplicateWhileQueued) {
		q.addKey(p.Key, entry.KeyRecord{Message: id, Time: q.now, WindowOnly: p.KeyIsMessageID, Entered: entered})
	}
	if p.Cache.Size > 0 {
		q.keys.cached++
		stay := entry.CacheStay{Expires: after(q.now, p.Cache.TTL), Until: after(q.keys.cached, p.Cache.Size)}
		q.addKey(p.Cache.Key, entry.KeyRecord{Message: id, Time: q.now, Cache: stay, Entered: entered})
	}
}

// addKey also drops the two oldest keys if they no longer count, so that expiring keys needs no timer.
func (q *Queue) addKey(key entry.Key, record entry.KeyRecord) {
	k := &q.keys
	for range min(2, len(k.order)) {
		oldest := k.order[0]
		r, full := k.seen[oldest], len(k.order) >= MaxKeys
		if !full && q.isRecent(r) {
			break
		}
		k.order = k.order[1:]
		if !full && q.stillQueued(r) {
			k.order = append(k.order, oldest) // so that one old message does not keep the keys behind it from expiring
		} else {
			delete(k.seen, oldest)
		}
	}
	if k.seen == nil {
		k.seen = map[entry.Key]entry.KeyRecord{}
	}
	if _, ok := k.seen[key]; !ok {
		k.order = append(k.order, key)
	}
	k.seen[key] = record
}

// dropBefore drops from memory the keys that rank below an ID. It copies the others, as a map never shrinks.
func (k *keys) dropBefore(id entry.ID) {
	seen, order := map[entry.Key]entry.KeyRecord{}, []entry.Key(nil)
	for _, key := range k.order {
		if r := k.seen[key]; r.Rank() >= id {
			seen[key], order = r, append(order, key)
		}
	}
	k.seen, k.order = seen, order
}

// KeysInMemory is the number of keys that no DropKeys has dropped yet.
func (q *Queue) KeysInMemory() int { return len(q.keys.order) }

// CopyKeys returns the keys in memory, and the command that drops just those.
func (q *Queue) CopyKeys() (map[entry.Key]entry.KeyRecord, entry.DropKeys) {
	var last entry.ID
	records := make(map[entry.Key]entry.KeyRecord, len(q.keys.seen))
	for key, r := range q.keys.seen {
		records[key], last = r, max(last, r.Rank())
	}
	return records, entry.DropKeys{Before: last + 1}
}

func (k *keys) code(c *codec.Coder) {
	if c.Field(entry.TagKeyIndex, k.cached > 0 || len(k.index.pages) > 0) {
		codec.Int(c, &k.cached)
		k.index.code(c)
	}
	if c.Decoding() {
		k.seen = map[entry.Key]entry.KeyRecord{}
	}
	codec.List(c, &k.order, func(key *entry.Key) {
		c.Fixed(key[:])
		r := k.seen[*key]
		r.Code(c)
		if c.Decoding() {
			k.seen[*key] = r
		}
	})
}
