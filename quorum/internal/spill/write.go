package spill

import (
	"cmp"
	"maps"
	"slices"
)

// A queue's files may hold a slackShare-th of a full file in freed entries, beyond as much as is live.
const slackShare = 16

// spill moves all that the queue has in memory now to its files. Like the rest of this file, it runs in Store.Run.
func (l *Log) spill() error {
	entries := l.toSpill()
	for len(entries) > 0 {
		f := l.lastFile()
		count, size := 0, f.size
		for count < len(entries) && size < l.store.options.FileBytes {
			size += storedBytes(entries[count])
			count++
		}
		b := make([]byte, 0, size-f.size)
		for _, e := range entries[:count] {
			b = appendEntry(b, e)
		}
		if err := l.store.write(f, b); err != nil {
			f.failed = true
			return err
		}
		l.spilled(f, entries[:count])
		clear(entries[:count]) // lets the collector have them
		entries = entries[count:]
	}
	return nil
}

// toSpill drops the cached entries, and returns the resident ones in order.
func (l *Log) toSpill() []entry {
	l.mu.Lock()
	for len(l.cached) > 0 {
		l.uncache(0)
	}
	entries := make([]entry, 0, len(l.resident))
	for index, data := range l.resident {
		entries = append(entries, entry{index, data})
	}
	l.mu.Unlock()
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.index, b.index) })
	return entries
}

// lastFile returns the file that takes the next entry.
func (l *Log) lastFile() *file {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.files); n > 0 && l.files[n-1].size < l.store.options.FileBytes && !l.files[n-1].failed {
		return l.files[n-1]
	}
	return l.store.newFile()
}

// spilled takes entries out of memory that have been appended to f. Some may have been freed meanwhile.
func (l *Log) spilled(f *file, entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f.size == 0 {
		l.files = append(l.files, f)
	}
	var released int64
	for _, e := range entries {
		_, live := l.resident[e.index]
		l.extend(f, e.index, storedBytes(e), live)
		if live {
			delete(l.resident, e.index)
			released += cost(e.data)
		}
	}
	// A map never shrinks, and this one may have been as large as the budget allows.
	if len(l.resident) < len(entries) {
		l.resident = shrunk(l.resident)
	}
	l.charge(-released)
	if f.liveBytes == 0 || l.wasteful() {
		l.tidySoon()
	}
}

func shrunk(entries map[uint64][]byte) map[uint64][]byte {
	small := make(map[uint64][]byte, len(entries))
	maps.Copy(small, entries)
	return small
}

// extend notes an entry that has been written at the end of f. It needs mu.
func (l *Log) extend(f *file, index uint64, length int64, live bool) {
	at := slot{index: index, offset: uint32(f.size)}
	if live {
		at.length = uint32(length)
		f.liveBytes += length
		l.liveBytes += length
	}
	f.slots = append(f.slots, at)
	f.size += length
	l.fileBytes += length
	l.store.diskBytes.Add(length)
}

// wasteful reports whether the files hold so much that is freed that some should be compacted. It needs mu.
func (l *Log) wasteful() bool {
	return l.fileBytes > 2*l.liveBytes+l.store.options.FileBytes/slackShare
}

func (l *Log) dropEmptyFiles() {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files = slices.DeleteFunc(l.files, func(f *file) bool {
		empty := f.liveBytes == 0 || l.closed
		if empty {
			l.retire(f)
		}
		return empty
	})
}

// retire has a file deleted that is leaving l.files. It needs mu, and reading exclusively.
func (l *Log) retire(f *file) {
	l.fileBytes -= f.size
	l.liveBytes -= f.liveBytes
	l.store.toRemove = append(l.store.toRemove, f)
}

// compact writes what is live in the most wasteful file to a new one, so that a few old messages pin little
// space. It takes one file at a time, which leaves turns to the queues that wait to spill.
func (l *Log) compact() error {
	old, kept := l.mostWasteful()
	if old == nil {
		return nil
	}
	content := make([]byte, old.size)
	if err := l.store.read(old.path, content, 0); err != nil {
		return err
	}
	// Entries are copied with their checksums, so damage is still found when they are read.
	packed := content[:0]
	for _, at := range kept {
		packed = append(packed, content[at.offset:][:at.length]...)
	}
	f := l.store.newFile()
	if err := l.store.write(f, packed); err != nil {
		return err
	}
	l.replace(old, f, kept)
	l.tidySoon()
	return nil
}

// mostWasteful returns the file to compact, if any, and its live slots.
func (l *Log) mostWasteful() (*file, []slot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || !l.wasteful() {
		return nil, nil
	}
	f := slices.MaxFunc(l.files, func(a, b *file) int { return cmp.Compare(a.size-a.liveBytes, b.size-b.liveBytes) })
	if f.liveBytes == 0 {
		return nil, nil // it has just been emptied, which asks for another turn
	}
	return f, slices.DeleteFunc(slices.Clone(f.slots), func(at slot) bool { return at.length == 0 })
}

// replace puts f, which holds the entries that were live in old a moment ago, in its place.
func (l *Log) replace(old, f *file, kept []slot) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, at := range kept {
		l.extend(f, at.index, int64(at.length), old.find(at.index) != nil)
	}
	l.files[slices.Index(l.files, old)] = f
	l.retire(old)
}
