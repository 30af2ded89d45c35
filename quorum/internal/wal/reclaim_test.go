package wal

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

// A node is a log with its reclaimer running, in a synctest bubble.
type node struct {
	*Log
	disk *disktest.Disk

	mu     sync.Mutex
	wanted map[Key]int
}

func runNode(t *testing.T, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{disk: disktest.New(1), wanted: make(map[Key]int)}
		options := testOptions(n.disk)
		options.WantSnapshot = func(key Key) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.wanted[key]++
		}
		var err error
		n.Log, err = Open(options)
		check(t, err)
		defer func() { check(t, n.Close()) }()
		test(t, n)
	})
}

// asked returns how often a snapshot has been asked for since the last call.
func (n *node) asked(key Key) int {
	time.Sleep(2 * passInterval)
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	defer delete(n.wanted, key)
	return n.wanted[key]
}

func (n *node) wantSegments(t *testing.T, most int64) {
	t.Helper()
	if names, err := n.disk.List("log"); err != nil || int64(len(names)) > most {
		t.Fatalf("there are %d files, want at most %d: %v", len(names), most, err)
	}
}

func (n *node) headNumber() uint64 {
	n.Log.mu.Lock()
	defer n.Log.mu.Unlock()
	return n.head().number
}

// pass sends entries through a replica that snapshots when asked, and returns how often.
func (n *node) pass(t *testing.T, key Key, entries uint64, content []byte, refs ...Reference) (snapshots int) {
	t.Helper()
	s := n.Store(key)
	for index := uint64(1); index <= entries; index++ {
		check(t, s.StoreLog(entry(index, 1, 10)))
		if n.asked(key) > 0 {
			check(t, takeSnapshot(s, index, content, refs...))
			snapshots++
		}
		if content == nil {
			n.wantSegments(t, 8)
		}
	}
	return snapshots
}

func TestOneOldMessagePinsNothing(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		n.wantSegments(t, 1)
		created := count(n.disk, disktest.Create)
		mask := []byte{0b100}
		snapshots := n.pass(t, one, 3000, nil, Reference{First: 1, Last: 1, Bytes: 12, Mask: mask})
		segments := int(n.headNumber())
		if snapshots < segments/4 || snapshots > segments/2 || created.Load() > int64(segments/3) {
			t.Errorf("%d segments took %d snapshots and %d new files", segments, snapshots, created.Load())
		}
		wantBody(t, n.Store(one), 1, trim(entryData(1, 1, 10), mask))

		check(t, n.Store(one).StoreLog(entry(3001, 1, 10)))
		fill(t, n.Store(two), 1, 30, 1) // which seals the segment that holds it
		check(t, n.Drop(two))
		time.Sleep(time.Minute)
		if n.asked(one) == 0 {
			t.Error("an idle replica with entries in old segments was not asked to snapshot")
		}
		check(t, takeSnapshot(n.Store(one), 3001, nil))
		time.Sleep(time.Minute)
		n.wantSegments(t, 2)
	})
}

func TestLargeSnapshotsAreAskedForLessOften(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		s := n.Store(one)
		fill(t, s, 1, 1, 1)
		check(t, takeSnapshot(s, 1, make([]byte, 3*freeSnapshotBytes)))
		fill(t, s, 2, 150, 1)
		if n.asked(one) != 0 {
			t.Error("a snapshot was asked for after four times its size in entries")
		}
		fill(t, s, 151, 300, 1)
		if n.asked(one) == 0 {
			t.Error("no snapshot was asked for after eight times its size in entries")
		}
	})
}

func TestAReplicaThatCannotSnapshotPinsNothing(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		stuck := n.Store(two)
		check(t, stuck.Set([]byte("Vote"), []byte("a")))
		fill(t, stuck, 1, 2, 1)
		n.pass(t, one, 1000, nil)
		wantEntries(t, stuck, 1, 2, 1)
		time.Sleep(time.Hour)
		if asked := n.asked(two); asked == 0 || asked > 12 {
			t.Errorf("it was asked to snapshot %d times", asked)
		}
	})
}

func TestABacklogThatDrainsInOrderIsNotRewritten(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		const entries = 1000
		s := n.Store(one)
		fill(t, s, 1, entries, 1)
		full := n.headNumber()
		for first := uint64(1); first < entries; first += 37 {
			check(t, takeSnapshot(s, entries, nil, Reference{First: first, Last: entries, Bytes: 256 * (entries - first)}))
			time.Sleep(time.Second)
			wantBody(t, s, first, entryData(first, 1, 30))
			n.wantSegments(t, int64(entries-first)*320/(testSegmentBytes*31/32)+8)
		}
		if written := n.headNumber() - full; written > 2 {
			t.Errorf("draining wrote %d segments", written)
		}
	})
}

func TestASparseBacklogIsRewrittenOnce(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		s := n.Store(one)
		fill(t, s, 1, 1000, 1)
		var refs []Reference
		for index := uint64(1); index <= 1000; index += 4 {
			// Bytes is far too low, which must not lead to endless rewriting.
			refs = append(refs, Reference{First: index, Last: index, Bytes: 1, Mask: []byte{0x7f}})
		}
		check(t, takeSnapshot(s, 1000, nil, refs...))
		time.Sleep(5 * time.Minute)
		n.wantSegments(t, 2*250*320/testSegmentBytes)
		writes := count(n.disk, disktest.Write)
		time.Sleep(time.Hour)
		if writes.Load() != 0 {
			t.Errorf("an idle log made %d writes", writes.Load())
		}
	})
}

func TestOldReferencesAreRechecked(t *testing.T) {
	runNode(t, func(t *testing.T, n *node) {
		s := n.Store(one)
		fill(t, s, 1, 110, 1)
		check(t, takeSnapshot(s, 110, nil, Reference{First: 1, Last: 110}))
		n.asked(one) // while it filled
		time.Sleep(time.Minute)
		if n.asked(one) != 0 {
			t.Error("a snapshot was asked for with nothing new")
		}
		fill(t, s, 111, 111, 1) // it may be a purge
		time.Sleep(time.Minute)
		if n.asked(one) == 0 {
			t.Error("no snapshot was asked for")
		}
	})
}

func TestAnOpenSnapshotKeepsItsBodiesButNotEntriesForEver(t *testing.T) {
	l := openManual(t, testOptions(disktest.New(1)))
	s := l.Store(one)
	fill(t, s, 1, 10, 1)
	check(t, takeSnapshot(s, 10, nil, Reference{First: 3, Last: 5}))
	_, reader, err := s.Open("")
	check(t, err)
	fill(t, s, 11, 60, 1)
	check(t, takeSnapshot(s, 60, nil))
	reclaimAll(t, l)
	wantEntries(t, s, 11, 60, 1)

	fill(t, s, 61, 200, 1)
	check(t, takeSnapshot(s, 200, nil))
	reclaimAll(t, l)
	if err := s.GetLog(11, new(raft.Log)); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("entry 11: %v", err)
	}
	var shipped []uint64
	check(t, reader.(*Snapshot).Bodies(3, func(index uint64, _ []byte) error {
		shipped = append(shipped, index)
		return nil
	}), reader.Close())
	if !slices.Equal(shipped, []uint64{4, 5}) {
		t.Errorf("shipped %v", shipped)
	}
}

func TestDroppedReplicasAreForgottenAndStayDropped(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	fill(t, l.Store(one), 1, 1, 1)
	fill(t, l.Store(two), 1, 30, 1)
	check(t, l.Drop(one))
	fill(t, l.Store(two), 31, 60, 1)
	check(t, l.reclaimer.evacuate(l.segments[1]), l.Close())

	l = openManual(t, testOptions(d.PowerCut()))
	if keys := l.Keys(); !slices.Equal(keys, []Key{two}) {
		t.Errorf("the keys are %v", keys)
	}
	fill(t, l.Store(two), 61, 120, 1)
	check(t, takeSnapshot(l.Store(two), 120, nil))
	reclaimAll(t, l)
	if len(l.stores) != 1 {
		t.Errorf("%d replicas are remembered", len(l.stores))
	}
}

func TestDamageIsNotMovedAndHoldsUpNothingElse(t *testing.T) {
	d := disktest.New(1)
	options := testOptions(d)
	options.Fetch = func(Want) ([]byte, error) { return nil, errors.New("the peers are down") }
	l := openManual(t, options)
	s := l.Store(one)
	fill(t, s, 1, 300, 1)
	check(t, takeSnapshot(s, 300, nil, Reference{First: 2, Last: 2}))
	path, offset := whereIs(t, s, 2)
	d.Garble(path, offset+headerBytes, 40)
	reclaimAll(t, l)
	_, err := s.Body(2)
	wantDamage(t, err, path, offset)
	if len(l.segments) > 2 {
		t.Errorf("%d segments are kept", len(l.segments))
	}
}

func TestAMoveNeverUndoesAWriteThatOvertookIt(t *testing.T) {
	d := disktest.New(1)
	l := openManual(t, testOptions(d))
	s := l.Store(one)
	fill(t, s, 1, 5, 1)
	check(t, takeSnapshot(s, 2, nil, Reference{First: 2, Last: 2}))
	fill(t, l.Store(two), 1, 60, 1)
	var overtake sync.Once
	d.Intercept(func(op disktest.Op, _ string) (err error) {
		if op == disktest.Read {
			overtake.Do(func() {
				err = errors.Join(s.PutBody(2, []byte("shipped")), s.StoreLogsLazily([]*raft.Log{entry(4, 2, 30)}))
			})
		}
		return err
	})
	check(t, l.reclaimer.evacuate(l.segments[0]), l.Close())

	s = openManual(t, testOptions(d.PowerCut())).Store(one)
	wantBody(t, s, 2, []byte("shipped"))
	wantEntries(t, s, 3, 3, 1)
	wantEntries(t, s, 4, 4, 2)
	wantLast(t, s, 4)
}
