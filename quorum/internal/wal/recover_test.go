package wal

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/disk/disktest"
)

func whereIs(t *testing.T, s *Store, index uint64) (path string, offset int64) {
	t.Helper()
	s.log.mu.Lock()
	r := s.spans[classEntry].find(index)
	s.log.mu.Unlock()
	at, err := s.log.slot(r, index)
	check(t, err)
	return r.segment.path, int64(at.offset)
}

func wantDamage(t *testing.T, err error, path string, offset int64) {
	t.Helper()
	if damage, ok := errors.AsType[*DamageError](err); !ok || damage.File != path || damage.Offset != offset {
		t.Fatalf("got %v, want damage in %s at %d", err, path, offset)
	}
}

// unsyncedTail stores entry 1, and then a batch whose writes arrive and whose sync does not.
func unsyncedTail(t *testing.T, batch ...*raft.Log) (*disktest.Disk, *Store) {
	t.Helper()
	d := disktest.New(1)
	s := openManual(t, testOptions(d)).Store(one)
	fill(t, s, 1, 1, 1)
	d.Intercept(func(op disktest.Op, _ string) error {
		if op == disktest.Sync {
			return disktest.ErrStopped
		}
		return nil
	})
	if s.StoreLogs(batch) == nil {
		t.Fatal("stored without a sync")
	}
	return d, s
}

func TestRecordsBehindATornOneStayGone(t *testing.T) {
	d, s := unsyncedTail(t, entry(2, 1, 30), entry(3, 1, 30), entry(4, 1, 30))
	path, torn := whereIs(t, s, 2)
	_, next := whereIs(t, s, 3)
	d = d.Kill()
	d.FlipBit(path, torn+headerBytes, 0)
	l := openManual(t, testOptions(d))
	wantLast(t, l.Store(one), 1)
	b := make([]byte, headerBytes)
	check(t, l.files.readAt(l.head(), b, next))
	if _, ok := l.head().parseHeader(b, next); ok {
		t.Error("entry 3 would come back after a new entry 2 of the same size")
	}
}

func TestAnUnknownVersionIsRefusedByName(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	check(t, l.Close())
	b := l.head().segmentHeader()
	b[8] = 9
	binary.LittleEndian.PutUint32(b[28:], checksum(b[:28]))
	file, err := d.Open(l.head().path)
	check(t, err)
	_, err = file.WriteAt(b, 0)
	check(t, err, file.Close())
	if _, err := Open(testOptions(d)); err == nil || !strings.Contains(err.Error(), "log format version 9") {
		t.Errorf("got %v", err)
	}
}

// Such a record passes its checksums. Taken for a torn tail or for damage, it would be destroyed.
func TestAnUnknownRecordIsRefusedAndKept(t *testing.T) {
	withSnapshot := func(meta raft.SnapshotMeta) *record {
		return newRecord(header{kind: kindState, key: one, index: 2}, (&state{snapshot: &snapshot{meta: meta}}).encode())
	}
	for _, tc := range []struct {
		record *record
		want   string
	}{
		{newRecord(header{kind: kindMark + 1}, nil), "a record of kind 11"},
		{newRecord(header{kind: kindEntry, key: one, index: 3, entryType: 9}, nil), "an entry of type 9"},
		{newRecord(header{kind: kindChunk, key: one, index: 3, shared: 1}, nil), "a short form"},
		{newRecord(header{kind: kindCatalog}, []byte{1}), "a catalog"},
		{newRecord(header{kind: kindState, key: one, index: 2}, []byte{2, 0, 0, 0}), "a state"},
		{newRecord(header{kind: kindState, key: one, index: 2}, (&state{integrity: broken + 1}).encode()), "a state"},
		{withSnapshot(raft.SnapshotMeta{Version: raft.SnapshotVersionMax + 1}), "a state"},
		{withSnapshot(raft.SnapshotMeta{Configuration: raft.Configuration{Servers: []raft.Server{{Suffrage: 7}}}}), "a state"},
	} {
		d := disktest.New(1)
		l := openManual(t, testOptions(d))
		fill(t, l.Store(one), 1, 2, 1)
		l.mu.Lock()
		l.enqueue(tc.record)
		l.mu.Unlock()
		check(t, l.Close())
		for range 2 {
			if _, err := Open(testOptions(d)); err == nil || damageIn(err) != nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("opening a log with %s gives %v", tc.want, err)
			}
		}
	}
}

func TestASnapshotWithUnknownReferencesIsRefused(t *testing.T) {
	s := openManual(t, testOptions(disktest.New(1))).Store(one)
	sink, err := s.Create(raft.SnapshotVersionMax, 1, 1, testConfiguration, 1, nil)
	check(t, err)
	_, err = sink.Write([]byte{referencesVersion + 1, 0, 0, 0, 0})
	check(t, err)
	err = sink.Close()
	if snapshots, _ := s.List(); err == nil || !strings.Contains(err.Error(), "version 2") || len(snapshots) > 0 {
		t.Errorf("closing it gives %v, and leaves %d snapshots", err, len(snapshots))
	}
}

func TestStartUpReadsNoSealedBodies(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	fill(t, l.Store(one), 1, 2000, 1)
	check(t, l.Close())
	var read atomic.Int64
	openManual(t, testOptions(meteredFS{d, &read}))
	if limit := int64(2*testSegmentBytes + 300*len(l.segments)); read.Load() > limit {
		t.Errorf("start-up read %d of %d bytes, want at most %d", read.Load(), d.Bytes(), limit)
	}
}

type meteredFS struct {
	disk.FS
	read *atomic.Int64
}

type meteredFile struct {
	disk.File
	read *atomic.Int64
}

func (m meteredFS) Open(name string) (disk.File, error) {
	file, err := m.FS.Open(name)
	return meteredFile{file, m.read}, err
}

func (m meteredFile) ReadAt(b []byte, offset int64) (int, error) {
	m.read.Add(int64(len(b)))
	return m.File.ReadAt(b, offset)
}

// tally counts the commands applied to it.
type counts struct{ applied uint64 }

func (c *counts) Apply(*raft.Log) any                 { c.applied++; return c.applied }
func (c *counts) Snapshot() (raft.FSMSnapshot, error) { return &counts{c.applied}, nil }
func (c *counts) Release()                            {}

func (c *counts) Persist(sink raft.SnapshotSink) error {
	return errors.Join(WriteReferences(sink, nil), binary.Write(sink, binary.BigEndian, c.applied), sink.Close())
}

func (c *counts) Restore(r io.ReadCloser) error {
	return errors.Join(SkipReferences(r), binary.Read(r, binary.BigEndian, &c.applied))
}

func TestRaftRestartsOnARealDiskAfterEveryKindOfReclaim(t *testing.T) {
	options := testOptions(disk.OS)
	options.Dir = t.TempDir()
	var applied uint64
	for round := range 4 {
		l := openManual(t, options)
		s := l.Store(one)
		config := raft.DefaultConfig()
		config.LocalID, config.LogOutput, config.TrailingLogs = "a", io.Discard, 0
		config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = 50*time.Millisecond, 5*time.Second, 50*time.Millisecond
		_, transport := raft.NewInmemTransport("a:1")
		if round == 0 {
			check(t, raft.BootstrapCluster(config, s, s, s, transport, raft.Configuration{Servers: testConfiguration.Servers[:1]}))
		}
		r, err := raft.NewRaft(config, new(counts), s, s, s, transport)
		check(t, err)
		<-r.LeaderCh()
		for range 10 {
			future := r.Apply(make([]byte, 2000), 0)
			check(t, future.Error())
			applied++
			if future.Response() != applied {
				t.Fatalf("command %d was applied as number %d", applied, future.Response())
			}
		}
		if round%2 == 0 {
			check(t, r.Snapshot().Error())
		}
		check(t, r.Shutdown().Error())
		// Another replica pushes this one's records out of the head, and then goes.
		other := Key{Group: uint64(round) + 2}
		fill(t, l.Store(other), 1, 100, 1)
		check(t, l.Drop(other))
		reclaimAll(t, l)
		if round%2 == 0 {
			wantLast(t, s, 0)
		}
		check(t, l.Close())
	}
}
