package replica

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/keypage"
)

// keyPagesAtOnce bounds an answer, at about 2.5 MiB.
const keyPagesAtOnce = 256

// A KeyCursor asks for the next of the keys that a queue remembers: those of the pages after a given one, and at
// last those in memory. A key only ever moves to a later page, and is dropped from its old place after that.
// So none is missed, however the keys move meanwhile and whichever replica answers.
type KeyCursor struct {
	Through uint64 // the replica must have applied this entry
	After   entry.ID
}

func (r *Replica) keysAfter(cursor KeyCursor) (a Answer, err error) {
	records := keypage.Records{}
	r.mu.Lock()
	behind := r.index < cursor.Through
	pages := slices.DeleteFunc(r.queue.KeyPages(), func(page entry.ID) bool { return page <= cursor.After })
	if len(pages) == 0 {
		records, _ = r.queue.CopyKeys()
	}
	r.mu.Unlock()
	if behind {
		return a, ErrBehind
	}
	slices.Sort(pages)
	reader := r.passingReader()
	for _, page := range pages[:min(len(pages), keyPagesAtOnce)] {
		body, err := reader.keyPage(page)
		if err == nil {
			err = body.ReadAll(records)
		}
		if err != nil && !isGone(err) {
			return a, err
		}
		a.LastPage = page
	}
	r.mu.Lock()
	maps.DeleteFunc(records, func(_ entry.Key, record entry.KeyRecord) bool { return !r.queue.KeyCounts(record) })
	r.mu.Unlock()
	for key := range records {
		a.Keys = append(a.Keys, key[:]...)
	}
	return a, nil
}
