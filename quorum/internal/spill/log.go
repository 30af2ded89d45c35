package spill

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
)

const (
	// entryOverheadBytes is about what an entry in memory costs beside its data.
	entryOverheadBytes = 64
	// cachedEntries is how many entries a queue keeps after reading them back. An entry holds many messages,
	// which a consumer may take one at a time, and priorities make it read in several places at once.
	cachedEntries = 4
)

var (
	// ErrNoEntry means that the entry was freed, or never added.
	ErrNoEntry = errors.New("no such entry")
	// ErrLost means that the disk no longer has what was written to it.
	ErrLost = errors.New("a spilled entry is damaged or missing")
)

// A Log is the entries of one queue, by index. It is safe for concurrent use.
type Log struct {
	store       *Store
	memoryBytes atomic.Int64 // of resident and cached; changed under mu

	// reading is held from looking up an entry's file until that has been read. Taking it exclusively
	// waits until nobody uses a file that has been dropped from files.
	reading sync.RWMutex

	mu       sync.Mutex // never held across disk I/O
	resident map[uint64][]byte
	cached   []entry // oldest first
	files    []*file // in order of index, and all before resident
	// fileBytes is the size of the files, and liveBytes the part of it that is not freed.
	fileBytes, liveBytes int64
	closed               bool
}

type entry struct {
	index uint64
	data  []byte
}

func cost(data []byte) int64 { return int64(len(data)) + entryOverheadBytes }

// Add keeps an entry, which must have a higher index than all before it, and must not be changed. While the
// node is over its budget, a queue that holds much first waits for the disk, or for the end of ctx.
func (l *Log) Add(ctx context.Context, index uint64, data []byte) error {
	admitted := func() bool { return l.store.admits(l.memoryBytes.Load() + cost(data)) }
	if err := l.store.relieved.Await(ctx, admitted); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	if l.resident == nil {
		l.resident = map[uint64][]byte{}
	}
	l.resident[index] = data
	l.charge(cost(data))
	return nil
}

// charge counts memory that is taken or, if negative, given back. It needs mu.
func (l *Log) charge(bytes int64) {
	s := l.store
	l.memoryBytes.Add(bytes)
	total := s.memoryBytes.Add(bytes)
	if bytes < 0 {
		s.relieved.Notify()
	} else if total > s.startBytes() {
		work.Wake(s.wake)
	}
}

// Read returns an entry, which must not be changed. Any error but ErrNoEntry and ErrLost may pass.
func (l *Log) Read(index uint64) ([]byte, error) {
	if data, ok := l.inMemory(index); ok {
		return data, nil
	}
	l.reading.RLock()
	defer l.reading.RUnlock()
	path, at, ok := l.locate(index)
	if !ok {
		return nil, ErrNoEntry
	}
	data, err := l.store.readSlot(path, at)
	if err == nil {
		l.cache(entry{index, data})
	}
	return data, err
}

func (l *Log) inMemory(index uint64) ([]byte, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.cachedAt(index); i >= 0 {
		return l.cached[i].data, true
	}
	data, ok := l.resident[index]
	return data, ok
}

func (l *Log) locate(index uint64) (path string, at slot, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f, found := l.find(index); found != nil {
		return f.path, *found, true
	}
	return "", slot{}, false
}

// find returns the place of a live entry that has been spilled, or nil. It needs mu.
func (l *Log) find(index uint64) (*file, *slot) {
	i, _ := slices.BinarySearchFunc(l.files, index, func(f *file, index uint64) int { return cmp.Compare(f.last(), index) })
	if l.closed || i == len(l.files) {
		return nil, nil
	}
	return l.files[i], l.files[i].find(index)
}

func (l *Log) cachedAt(index uint64) int {
	return slices.IndexFunc(l.cached, func(e entry) bool { return e.index == index })
}

func (l *Log) cache(e entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, live := l.find(e.index); live == nil || l.cachedAt(e.index) >= 0 {
		return
	}
	if len(l.cached) == cachedEntries {
		l.uncache(0)
	}
	l.cached = append(l.cached, e)
	l.charge(cost(e.data))
}

func (l *Log) uncache(i int) {
	l.charge(-cost(l.cached[i].data))
	l.cached = slices.Delete(l.cached, i, i+1)
}

// Free lets go of entries. It does not wait for the disk.
func (l *Log) Free(indexes ...uint64) {
	if len(indexes) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	untidy := false
	for _, index := range indexes {
		if data, ok := l.resident[index]; ok {
			delete(l.resident, index)
			l.charge(-cost(data))
		} else if f, at := l.find(index); at != nil {
			l.freeSlot(f, at)
			untidy = untidy || f.liveBytes == 0 || l.wasteful()
		}
	}
	if untidy {
		l.tidySoon()
	}
}

func (l *Log) freeSlot(f *file, at *slot) {
	if i := l.cachedAt(at.index); i >= 0 {
		l.uncache(i)
	}
	f.liveBytes -= int64(at.length)
	l.liveBytes -= int64(at.length)
	at.length = 0
}

func (l *Log) tidySoon() {
	l.store.toTidy.Add(l)
	work.Wake(l.store.wake)
}

// Usage returns what the queue's entries take.
func (l *Log) Usage() Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Usage{l.memoryBytes.Load(), l.fileBytes}
}

// Close frees every entry. One that is added afterwards is dropped.
func (l *Log) Close() {
	l.store.forget(l)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resident, l.cached, l.closed = nil, nil, true
	l.charge(-l.memoryBytes.Load())
	if len(l.files) > 0 {
		l.tidySoon()
	}
}
