package wal

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	defaultSegmentBytes = 32 << 20
	minSegmentBytes     = pageBytes
	maxSegmentBytes     = 1 << 30
	defaultCacheBytes   = 32 << 20
)

// Options configure a log. Only Dir is required. No callback may block or call
// Close.
type Options struct {
	FS     disk.FS
	Dir    string
	Logger *slog.Logger
	// SegmentBytes and CacheBytes are 32 MiB each by default. The cache of index
	// blocks takes an eighth of CacheBytes more, and large entries stretch it for a while.
	SegmentBytes, CacheBytes int64
	// Trim returns an entry's data with only the messages whose bits are set in
	// mask (bit i%8 of byte i/8). It must accept its own results, and leave data as it is.
	Trim func(data, mask []byte) []byte
	// Outline is a checksum of an entry's data without its messages, and Blank returns the data with
	// those marked as lost. By them an entry of which no good copy is left can still be applied.
	Outline func(data []byte) uint32
	Blank   func(data []byte) []byte
	// FindBodies tells where the large messages in an entry's data are. A segment stores equal ones once.
	FindBodies backref.Finder
	// WantSnapshot asks a replica to snapshot: it has entries in old segments
	// that no snapshot covers, or old references may no longer be needed.
	WantSnapshot func(Key)
	// Fail is called once if a write or sync fails. No write succeeds afterwards.
	Fail func(error)
	// Fetch asks the other replicas for what is damaged here, and returns what Tally makes of
	// the answers of their ReadForPeer. Unlike the other callbacks it may block, for a short time.
	Fetch func(Want) ([]byte, error)
	// MustExist says that the node has had a log before, so that an empty directory is a loss.
	MustExist bool
}

func (o Options) withDefaults() Options {
	o.FS = cmp.Or(o.FS, disk.OS)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.SegmentBytes = cmp.Or(o.SegmentBytes, defaultSegmentBytes)
	o.CacheBytes = cmp.Or(o.CacheBytes, defaultCacheBytes)
	if o.Trim == nil {
		o.Trim = func(data, _ []byte) []byte { return data }
	}
	if o.FindBodies == nil {
		o.FindBodies = func([]byte, func(int, int)) {}
	}
	if o.WantSnapshot == nil {
		o.WantSnapshot = func(Key) {}
	}
	if o.Fail == nil {
		o.Fail = func(error) {}
	}
	if o.Outline == nil {
		o.Outline = func([]byte) uint32 { return 0 }
	}
	if o.Fetch == nil {
		o.Fetch = func(Want) ([]byte, error) { return nil, ErrLost }
	}
	return o
}

// A Key names one replica of one group. It is never used again after Drop.
type Key struct{ Group, Replica uint64 }

// A Log is safe for concurrent use.
type Log struct {
	options Options
	files   *files

	mu          sync.Mutex
	err         error // why writes fail: ErrClosed, or the first failure of the disk
	stores      map[Key]*Store
	segments    []*segment // oldest first; the last is the head
	filling     *batch     // takes new records
	flushing    *batch     // the one before it, perhaps finished
	hasRecords  sync.Cond  // filling has records, or err is set
	hasCapacity sync.Cond  // filling is fresh, or err is set

	unwritten map[position]*record // not yet in a file, so not to be evicted
	records   *cache
	blocks    *cache

	lossPending bool // records have vanished, and Resolve has yet to mark the replicas
	counts      damageCounts

	reclaimer *reclaimer
	flushed   chan error // the flusher's result, when it ends
	close     func() error
}

// Open recovers the log in a directory, or starts one. It gets past any damage.
// Call Resolve before using a replica, and then that replica's Verify.
func Open(options Options) (*Log, error) {
	l, err := open(options)
	if err != nil {
		return nil, err
	}
	l.reclaimer.start()
	l.reclaimer.running.Go(l.scrubLoop)
	return l, nil
}

// open is Open without the goroutines of the reclaimer and the scrub.
func open(options Options) (*Log, error) {
	options = options.withDefaults()
	if options.SegmentBytes < minSegmentBytes || options.SegmentBytes > maxSegmentBytes {
		return nil, fmt.Errorf("a segment of %d bytes is outside %d to %d", options.SegmentBytes, minSegmentBytes, maxSegmentBytes)
	}
	l := &Log{
		options:   options,
		files:     &files{fs: options.FS, dir: options.Dir, segmentBytes: options.SegmentBytes},
		stores:    make(map[Key]*Store),
		filling:   newBatch(),
		unwritten: make(map[position]*record),
		records:   newCache(options.CacheBytes),
		blocks:    newCache(options.CacheBytes / 8),
		flushed:   make(chan error, 1),
	}
	l.hasRecords.L, l.hasCapacity.L = &l.mu, &l.mu
	l.reclaimer, l.files.reportDamage = newReclaimer(l), l.reportDamage
	l.close = sync.OnceValue(l.shutDown)
	w, err := l.recover()
	if err != nil {
		l.files.close()
		return nil, err
	}
	go l.flush(w)
	l.reclaimer.wake()
	return l, nil
}

// Keys returns the replicas that have anything in the log, in order.
func (l *Log) Keys() []Key {
	l.mu.Lock()
	defer l.mu.Unlock()
	var keys []Key
	for key, s := range l.stores {
		if s.parts > 0 && !s.dropped {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Replica, b.Replica))
	})
	return keys
}

// Store returns a replica's share of the log, which is empty if the key is new.
func (l *Log) Store(key Key) *Store {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.store(key)
}

func (l *Log) store(key Key) *Store {
	s := l.stores[key]
	if s == nil {
		s = &Store{log: l, key: key}
		l.stores[key] = s
	}
	return s
}

// Drop deletes a replica for good; stop its Raft first. It does not wait for a
// sync, so a crash just afterwards may bring the replica back whole.
func (l *Log) Drop(key Key) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.awaitCapacity(); err != nil {
		return err
	}
	s := l.stores[key]
	if s == nil || s.dropped {
		return nil
	}
	s.state, s.spans, s.tail = state{dropped: true}, [classes]spans{}, nil
	s.needsChanged()
	if s.parts == 0 {
		delete(l.stores, key)
	} else {
		s.writeState()
	}
	return nil
}

// Close syncs what has been written and releases the files.
func (l *Log) Close() error { return l.close() }

func (l *Log) shutDown() error {
	l.reclaimer.stop()
	l.mu.Lock()
	l.refuseWrites(ErrClosed)
	l.mu.Unlock()
	err := <-l.flushed
	l.files.close()
	return err
}

func (l *Log) head() *segment { return l.segments[len(l.segments)-1] }
