package replica

import (
	"errors"
	"maps"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/keypage"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

const (
	// De-duplication keys go to pages once memoryKeys are in memory. At holdKeys, publishes with keys wait for
	// that. The rest up to machine.MaxKeys is for the entries that are uncommitted by then.
	memoryKeys = 8192
	holdKeys   = machine.MaxKeys / 8
	// stepPrefixes is how many full prefixes are written again in one step. The leader does nothing else meanwhile.
	stepPrefixes = 4
)

// keyPaging is the state behind the steps that move keys. A step commits the new pages, and then drops the keys
// from where they were. If the leader is deposed in between, they are only in two places.
type keyPaging struct {
	pagedAt uint64 // the latest proposal of the step
	drops   []entry.DropKeys
}

// pageKeys takes the next half of a step, once the one before is committed.
func (l *leader) pageKeys(committed, applied uint64) error {
	if committed < l.pagedAt {
		return nil
	}
	var b entry.Builder
	var batches [][]byte
	if len(l.drops) > 0 {
		for i := range l.drops {
			b.Add(&l.drops[i])
		}
		batches, l.drops = append(batches, b.Seal(entry.Header{})), nil
	} else {
		for _, page := range l.planKeyPages() {
			b.Add(&page.Command)
			b.AddBody(page.Body)
			batches = append(batches, b.Seal(entry.Header{}))
		}
		if len(batches) == 0 && len(l.drops) > 0 { // none of those keys counts any more
			l.wakeUp()
		}
	}
	for _, batch := range batches { // an entry each, since the log reads only whole entries
		if err := l.proposeEntry(committed, applied, len(batch), batch); err != nil {
			return err
		}
		l.pagedAt = l.proposed
	}
	return nil
}

// planKeyPages returns the pages of the next step, and notes its drops.
func (l *leader) planKeyPages() (pages []keypage.Page) {
	var inMemory keypage.Records
	l.mu.Lock()
	full := l.queue.FullestPrefixes(stepPrefixes)
	lagging := len(full) > 0 && len(full[0].Pages) >= 2*machine.FullPrefix
	if !lagging && l.queue.KeysInMemory() >= memoryKeys {
		l.drops = make([]entry.DropKeys, 1)
		inMemory, l.drops[0] = l.queue.CopyKeys()
	}
	l.mu.Unlock()

	pages = keypage.Write(entry.AllKeys, l.thatCount(inMemory))
	for _, each := range full {
		records, err := l.readKeys(each.Pages)
		if err != nil {
			l.keysUnreadable(err)
			break
		}
		pages = append(pages, keypage.Write(each.Prefix, l.thatCount(records))...)
		l.drops = append(l.drops, entry.DropKeys{Prefix: each.Prefix, Before: each.Pages[len(each.Pages)-1] + 1})
	}
	return pages
}

// thatCount removes the records that no longer count.
func (l *leader) thatCount(records keypage.Records) keypage.Records {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(records, func(_ entry.Key, r entry.KeyRecord) bool { return !l.queue.KeyCounts(r) })
	return records
}

func (l *leader) readKeys(pages []entry.ID) (keypage.Records, error) {
	records := make(keypage.Records, memoryKeys)
	for _, id := range pages {
		body, err := l.readKeyPage(id)
		if err == nil {
			err = body.ReadAll(records)
		}
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// readKeyPage takes a page of which no replica has a good copy for an empty one.
func (l *leader) readKeyPage(id entry.ID) (keypage.Body, error) {
	body, err := l.Reader().keyPage(id)
	if errors.Is(err, ErrLost) {
		l.logFault("some de-duplication keys are lost, as no replica has a good copy", err)
		return keypage.Body{}, nil
	}
	return body, err
}

func (r *Reader) keyPage(id entry.ID) (keypage.Body, error) {
	data, err := r.Read(id)
	if err != nil {
		return keypage.Body{}, err
	}
	return keypage.Open(data)
}

func (l *leader) keysUnreadable(err error) {
	l.logFault("de-duplication keys cannot be read", err)
	l.wakeIn(retryPause)
}

// takesKeys reports whether publishes with keys may be proposed now. Until an entry of its own term is
// applied, a leader may not know of every page.
func (l *leader) takesKeys(committed uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return committed > 0 && l.queue.KeysInMemory() < holdKeys
}

// recallKeys returns the batch that tells an entry's publishes what the pages have for their keys, or nil.
//
// A key that is in memory is looked up too: it may be dropped from there before this entry is applied.
func (l *leader) recallKeys(batches []batch) ([]byte, error) {
	found := keypage.Records{}
	var pages []entry.ID
	for _, b := range batches {
		for _, key := range b.keys {
			l.mu.Lock()
			pages = l.queue.PagesFor(key, pages[:0])
			l.mu.Unlock()
			if err := l.host.KeyFilters().Search(uint64(l.id), pages, key, l.readKeyPage, found); err != nil {
				return nil, err
			}
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	var b entry.Builder
	for key, record := range found {
		b.Add(&entry.RecallKey{Key: key, Record: record})
	}
	return b.Seal(entry.Header{}), nil
}

// forgetKeyFilters frees what a leader's searches have cached.
func (l *leader) forgetKeyFilters() {
	l.mu.Lock()
	pages := l.queue.KeyPages()
	l.mu.Unlock()
	l.host.KeyFilters().Forget(uint64(l.id), pages)
}
