package wal

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

var one, two = Key{Group: 1, Replica: 1}, Key{Group: 2, Replica: 1}

// count counts the steps of one kind from now on.
func count(d *disktest.Disk, op disktest.Op) *atomic.Int64 {
	var n atomic.Int64
	d.Intercept(func(step disktest.Op, _ string) error {
		if step == op {
			n.Add(1)
		}
		return nil
	})
	return &n
}

// holdSyncs makes syncs hang until release, which returns a count of them.
func holdSyncs(d *disktest.Disk) (release func() *atomic.Int64) {
	var syncs atomic.Int64
	released := make(chan struct{})
	d.Intercept(func(op disktest.Op, _ string) error {
		if op == disktest.Sync {
			syncs.Add(1)
			<-released
		}
		return nil
	})
	return func() *atomic.Int64 {
		close(released)
		return &syncs
	}
}

func TestOneSyncCoversAllThatArrivedDuringTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New(1)
		l := openManual(t, Options{FS: d, Dir: "log", SegmentBytes: 1 << 20})
		release := holdSyncs(d)
		var stored atomic.Int64
		for group := range uint64(100) {
			go func() {
				if l.Store(Key{Group: group}).StoreLog(entry(1, 1, 30)) == nil {
					stored.Add(1)
				}
			}()
			synctest.Wait()
		}
		if stored.Load() > 0 {
			t.Error("a store returned before its sync")
		}
		syncs := release()
		synctest.Wait()
		if stored.Load() != 100 || syncs.Load() != 2 {
			t.Errorf("%d entries were stored in %d syncs, want 100 in 2", stored.Load(), syncs.Load())
		}
	})
}

func TestLazyEntriesAreReadableAtOnceAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New(1)
		s := openManual(t, Options{FS: d, Dir: "log", SegmentBytes: 4 << 20, CacheBytes: 1}).Store(one)
		fill(t, s, 1, 1, 1)
		release := holdSyncs(d)
		for index := uint64(2); index <= 4; index++ {
			check(t, s.StoreLogsLazily([]*raft.Log{entry(index, 1, 30)}))
			synctest.Wait()
		}
		wantEntries(t, s, 1, 4, 1)
		check(t, s.WaitDurable(1))

		var durable, queued atomic.Uint64
		for index := uint64(2); index <= 4; index++ {
			go func() {
				if s.WaitDurable(index) == nil {
					durable.Add(1)
				}
			}()
		}
		data := make([]byte, maxBatchBytes/2)
		go func() {
			for index := uint64(5); index < 8 && s.StoreLogsLazily([]*raft.Log{{Index: index, Data: data}}) == nil; index++ {
				queued.Add(1)
			}
		}()
		synctest.Wait()
		if durable.Load() != 0 || queued.Load() != 2 {
			t.Errorf("with the disk hung, %d entries were durable and %d large ones queued", durable.Load(), queued.Load())
		}
		release()
		synctest.Wait()
		if durable.Load() != 3 || queued.Load() != 3 {
			t.Errorf("%d entries were durable and %d large ones queued", durable.Load(), queued.Load())
		}
	})
}

func TestWritesThatNobodyAwaitsAreSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New(1)
		l := openManual(t, testOptions(d))
		fill(t, l.Store(one), 1, 1, 1)
		syncs := count(d, disktest.Sync)
		check(t, l.Drop(one))
		synctest.Wait()
		if syncs.Load() != 1 {
			t.Errorf("a drop led to %d syncs", syncs.Load())
		}
		if err := l.Store(one).StoreLog(entry(2, 1, 1)); !errors.Is(err, ErrDropped) {
			t.Errorf("storing after a drop: %v", err)
		}
	})
}

func TestAnUnchangedValueIsNotWritten(t *testing.T) {
	d := disktest.New(1)
	s := openManual(t, testOptions(d)).Store(one)
	check(t, s.SetUint64([]byte("CurrentTerm"), 7))
	syncs := count(d, disktest.Sync)
	check(t, s.SetUint64([]byte("CurrentTerm"), 7))
	if term, err := s.GetUint64([]byte("CurrentTerm")); term != 7 || err != nil || syncs.Load() != 0 {
		t.Errorf("term %d, %v, after %d syncs", term, err, syncs.Load())
	}
}

func TestRecentEntriesNeedNoDiskAndNoCopy(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	idle, busy := l.Store(one), l.Store(two)
	check(t, idle.StoreLog(entry(1, 1, 2)))
	fill(t, busy, 1, 200, 1)
	recent := entry(201, 1, 50)
	check(t, busy.StoreLog(recent))

	reads := count(d, disktest.Read)
	var got raft.Log
	check(t, idle.GetLog(1, &got), busy.GetLog(201, &got))
	wantEntries(t, busy, 198, 200, 1)
	if reads.Load() != 0 || &got.Data[0] != &recent.Data[0] {
		t.Errorf("recent entries took %d reads, or were copied", reads.Load())
	}
}

func TestAFailedWriteIsFinal(t *testing.T) {
	for _, op := range []disktest.Op{disktest.Write, disktest.Sync, disktest.Resize, disktest.SyncDir} {
		t.Run(string(op), func(t *testing.T) {
			d := disktest.New(1)
			var failures, attempts atomic.Int64
			options := testOptions(d)
			options.Fail = func(error) { failures.Add(1) }
			l := openManual(t, options)
			d.Intercept(func(step disktest.Op, _ string) error {
				if step == op && attempts.Add(1) == 1 {
					return syscall.EIO
				}
				return nil
			})
			s, last := l.Store(one), uint64(0)
			for last < 100 && s.StoreLog(entry(last+1, 1, 30)) == nil {
				last++
			}
			for _, err := range []error{s.StoreLog(entry(last+1, 1, 30)), s.Sync(), s.WaitDurable(1), s.Set(nil, nil), l.Close()} {
				if !errors.Is(err, syscall.EIO) {
					t.Errorf("after the failure: %v", err)
				}
			}
			if failures.Load() != 1 || d.OpenFiles() != 0 {
				t.Errorf("Fail was called %d times, and %d files are open", failures.Load(), d.OpenFiles())
			}
			wantEntries(t, openManual(t, testOptions(d.PowerCut())).Store(one), 1, last, 1)
		})
	}
}

func TestBadWritesAreRefused(t *testing.T) {
	s := openManual(t, testOptions(disktest.New(1))).Store(one)
	fill(t, s, 1, 5, 1)
	check(t, takeSnapshot(s, 2, nil))
	sink, err := s.Create(1, 3, 1, testConfiguration, 1, nil)
	check(t, err)
	_, err = sink.Write([]byte("no references"))
	check(t, err)
	for want, err := range map[string]error{
		"would leave a gap": s.StoreLog(entry(7, 1, 1)),
		"does not follow":   s.StoreLogs([]*raft.Log{entry(6, 1, 1), entry(8, 1, 1)}),
		"extensions":        s.StoreLog(&raft.Log{Index: 6, Extensions: []byte{1}}),
		"not a suffix":      s.DeleteRange(3, 4),
		"older than":        takeSnapshot(s, 1, nil),
		"out of order":      takeSnapshot(s, 4, nil, Reference{First: 1, Last: 2}, Reference{First: 2, Last: 2}),
		"format version":    sink.Close(),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	wantLast(t, s, 5)
}

func TestInstallRetiresEntriesButOwnSnapshotDoesNot(t *testing.T) {
	s := openManual(t, testOptions(disktest.New(1))).Store(one)
	fill(t, s, 1, 10, 1)
	check(t, takeSnapshot(s, 4, nil, Reference{First: 2, Last: 2}), s.DeleteRange(0, 4))
	wantEntries(t, s, 1, 10, 1)

	check(t, s.PutBody(7, []byte("the leader's")))
	s.ExpectInstall(8)
	check(t, takeSnapshot(s, 8, nil, Reference{First: 2, Last: 2}, Reference{First: 7, Last: 7}))
	if err := s.GetLog(8, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("an entry below an installed snapshot: %v", err)
	}
	if _, err := s.Body(6); !errors.Is(err, ErrNoBody) {
		t.Errorf("a body that nothing refers to: %v", err)
	}
	wantEntries(t, s, 9, 10, 1)
	wantBody(t, s, 2, entryData(2, 1, 30))
	check(t, s.DeleteRange(1, 10))
	wantLast(t, s, 0)
	wantBody(t, s, 7, []byte("the leader's"))
	fill(t, s, 9, 9, 2)
}

func TestOpenFilesAndMemoryAreBounded(t *testing.T) {
	const entries = 20_000
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	s := l.Store(one)
	for index := uint64(1); index <= entries; index++ {
		check(t, s.StoreLogsLazily([]*raft.Log{{Index: index, Data: []byte{byte(index)}}}))
	}
	check(t, takeSnapshot(s, entries, nil, Reference{First: 1, Last: entries}))
	for index := uint64(1); index <= entries; index += 7 {
		wantBody(t, s, index, []byte{byte(index)})
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if spans := s.spans[classEntry].byFirst.Len(); spans > len(l.segments) || len(l.segments) < 2*maxOpenFiles {
		t.Errorf("%d spans in %d segments", spans, len(l.segments))
	}
	if l.segments[0].parts[0].extents[0].slots != nil || l.records.bytes > l.records.limit || l.blocks.lru.Len() > 1 {
		t.Error("slots or records are kept in memory")
	}
	if d.OpenFiles() > maxOpenFiles+2 {
		t.Errorf("%d files are open", d.OpenFiles())
	}
}

// Readers and writers race with a reclaimer that keeps moving their records.
func TestRecordsStayReadableWhileTheyMove(t *testing.T) {
	options := testOptions(disktest.New(1))
	l := openManual(t, options)
	var writers sync.WaitGroup
	for group := range uint64(3) {
		writers.Go(func() {
			if err := churn(l.Store(Key{Group: group})); err != nil {
				t.Error(err)
			}
		})
	}
	var done atomic.Bool
	go func() {
		writers.Wait()
		done.Store(true)
	}()
	for !done.Load() {
		l.mu.Lock()
		g := l.segments[0]
		sealed := g.sealed
		l.mu.Unlock()
		if sealed {
			check(t, l.reclaimer.evacuate(g))
		} else {
			check(t, l.Store(one).StoreLog(entry(1, 1, 100)))
		}
	}
}

// churn keeps entry 1 live, and replaces each later entry once before it snapshots.
func churn(s *Store) error {
	for index := uint64(1); index < 200; index++ {
		for term := range uint64(2) {
			if err := s.StoreLog(entry(index, term, 100)); err != nil {
				return err
			}
		}
		if index%20 == 1 {
			if err := takeSnapshot(s, index, nil, Reference{First: 1, Last: 1}); err != nil {
				return err
			}
		}
		for _, read := range []uint64{1, index - (index-1)%20 + 1} {
			if data, err := s.Body(read); read <= index && !bytes.Equal(data, entryData(read, 1, 100)) {
				return errors.Join(errors.New("wrong body"), err)
			}
		}
	}
	return nil
}
