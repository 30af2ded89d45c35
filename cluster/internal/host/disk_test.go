package host

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const syncTime = time.Millisecond

// A disk is a Storage in memory that loses its unsynced entries in a crash. As it is, it behaves like
// the metadata's log store.
type disk struct {
	mu        sync.Mutex
	entries   map[uint64]raft.Log
	last      uint64
	unsynced  uint64 // the first such entry, or 0
	keys      map[string][]byte
	keyWrites []string
	snapshots []savedSnapshot // oldest first
	open      int
	compacts  bool
	expected  uint64
	stalled   chan struct{} // holds syncs until it is closed
	delay     time.Duration // added to each sync
	fault     error         // fails each sync
	damaged   uint64        // the entry that cannot be read, or 0
	padding   *padding      // optional
	reads     *reads        // optional
}

type savedSnapshot struct {
	meta raft.SnapshotMeta
	data []byte
}

func newDisk(compacts bool) *disk {
	return &disk{entries: map[uint64]raft.Log{}, keys: map[string][]byte{}, compacts: compacts}
}

// crashed returns what a power cut would leave.
func (d *disk) crashed() *disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	left := &disk{entries: maps.Clone(d.entries), last: d.last, keys: maps.Clone(d.keys), snapshots: slices.Clone(d.snapshots), compacts: d.compacts, padding: d.padding}
	if d.unsynced > 0 {
		left.remove(d.unsynced, d.last)
	}
	return left
}

func (d *disk) spoil(delay time.Duration, fault error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.delay, d.fault = delay, fault
}

func (d *disk) damage(index uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.damaged = index
}

func (d *disk) stall() (resume func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stalled := make(chan struct{})
	d.stalled = stalled
	return func() { close(stalled) }
}

// sync makes a write, together with all earlier ones, after the time that an fsync takes.
func (d *disk) sync(write func()) error {
	d.mu.Lock()
	stalled, delay, fault := d.stalled, d.delay, d.fault
	d.mu.Unlock()
	if stalled != nil {
		<-stalled
	}
	time.Sleep(syncTime + delay)
	if fault != nil {
		return fault
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	write()
	d.unsynced = 0
	return nil
}

func (d *disk) add(entries []*raft.Log) {
	for _, e := range entries {
		d.entries[e.Index], d.last = *e, max(d.last, e.Index)
	}
}

func (d *disk) remove(first, last uint64) {
	maps.DeleteFunc(d.entries, func(index uint64, _ raft.Log) bool { return first <= index && index <= last })
	d.last = 0
	for index := range d.entries {
		d.last = max(d.last, index)
	}
}

func (d *disk) FirstIndex() (uint64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.compacts || len(d.entries) == 0 {
		return 0, nil
	}
	return slices.Min(slices.Collect(maps.Keys(d.entries))), nil
}

func (d *disk) LastIndex() (uint64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.last, nil
}

func (d *disk) GetLog(index uint64, into *raft.Log) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	e, ok := d.entries[index]
	if !ok {
		return raft.ErrLogNotFound
	}
	if index == d.damaged {
		return errDamaged
	}
	*into = e
	into.Data = d.reads.copy(e.Data)
	return nil
}

func (d *disk) StoreLog(e *raft.Log) error { return d.StoreLogs([]*raft.Log{e}) }

func (d *disk) StoreLogs(entries []*raft.Log) error { return d.sync(func() { d.add(entries) }) }

func (d *disk) DeleteRange(first, last uint64) error {
	if d.compacts && first == 0 {
		return nil
	}
	return d.sync(func() { d.remove(first, last) })
}

func (d *disk) Set(key, value []byte) error {
	return d.sync(func() { d.keys[string(key)], d.keyWrites = value, append(d.keyWrites, string(key)) })
}

func (d *disk) Get(key []byte) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if value, ok := d.keys[string(key)]; ok {
		return value, nil
	}
	return nil, errors.New("not found")
}

func (d *disk) SetUint64(key []byte, value uint64) error {
	return d.Set(key, strconv.AppendUint(nil, value, 10))
}

func (d *disk) GetUint64(key []byte) (uint64, error) {
	value, err := d.Get(key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(value), 10, 64)
}

func (d *disk) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, at uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	id := strconv.FormatUint(index, 10)
	return &sink{disk: d, meta: raft.SnapshotMeta{Version: version, ID: id, Index: index, Term: term, Configuration: c, ConfigurationIndex: at}}, nil
}

func (d *disk) List() ([]*raft.SnapshotMeta, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.snapshots) == 0 {
		return nil, nil
	}
	newest := d.snapshots[len(d.snapshots)-1].meta
	return []*raft.SnapshotMeta{&newest}, nil
}

func (d *disk) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.snapshots, func(s savedSnapshot) bool { return s.meta.ID == id })
	s := d.snapshots[i]
	d.open++
	if d.padding != nil {
		s.meta.Size += d.padding.size
		return &s.meta, &source{io.MultiReader(bytes.NewReader(s.data), d.padding.reader()), d}, nil
	}
	return &s.meta, &source{bytes.NewReader(s.data), d}, nil
}

type source struct {
	io.Reader
	disk *disk
}

func (s *source) Close() error {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	s.disk.open--
	return nil
}

type sink struct {
	state  []byte
	disk   *disk
	meta   raft.SnapshotMeta
	padded int64 // how much padding has been written
}

// Write keeps the machine's state, which is one line. What follows it is padding.
func (s *sink) Write(b []byte) (int, error) {
	rest := b
	if !bytes.HasSuffix(s.state, []byte("\n")) {
		end := bytes.IndexByte(b, '\n') + 1
		if end == 0 {
			end = len(b)
		}
		s.state, rest = append(s.state, b[:end]...), b[end:]
	}
	if len(rest) > 0 {
		s.disk.padding.check(rest, s.padded)
		s.padded += int64(len(rest))
	}
	return len(b), nil
}

func (s *sink) ID() string    { return s.meta.ID }
func (s *sink) Cancel() error { return nil }

func (s *sink) Close() error {
	d := s.disk
	s.meta.Size = int64(len(s.state))
	return d.sync(func() {
		d.snapshots = append(d.snapshots, savedSnapshot{s.meta, s.state})
		// Its own snapshots keep an entry or none, so that both cases are met.
		if d.compacts && d.expected == s.meta.Index {
			d.remove(0, s.meta.Index)
		} else if d.compacts {
			d.remove(0, s.meta.Index-s.meta.Index%2)
		}
	})
}

// A sharedLog is a disk that writes lazily and drops old entries by itself.
type sharedLog struct{ *disk }

func (d sharedLog) StoreLogsLazily(entries []*raft.Log) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unsynced == 0 {
		d.unsynced = entries[0].Index
	}
	d.add(entries)
	return nil
}

func (d sharedLog) WaitDurable(index uint64) error {
	d.mu.Lock()
	durable := d.unsynced == 0 || index < d.unsynced
	d.mu.Unlock()
	if durable {
		return nil
	}
	return d.sync(func() {})
}

func (d sharedLog) ExpectInstall(index uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expected = index
}
