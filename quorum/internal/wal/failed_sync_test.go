package wal

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

var errSyncFailed = errors.New("the device has failed a write")

// failSync lets so many syncs pass, and fails the next one only.
func failSync(d *disktest.Disk, after int) {
	var syncs atomic.Int64
	d.Intercept(func(op disktest.Op, _ string) error {
		if op == disktest.Sync && syncs.Add(1) == int64(after)+1 {
			return errSyncFailed
		}
		return nil
	})
}

func wantNoDamage(t *testing.T, l *Log) {
	t.Helper()
	l.scrub(func(time.Duration) bool { return true })
	if damage := l.Damage(); damage.Found > 0 || l.lossPending {
		t.Fatalf("the log has damage: %+v", damage)
	}
}

// Each sync of a few segments fails in turn: those of records, indexes, trailers and new files.
func TestWhatIsConfirmedAfterAFailedSyncOutlastsTheCache(t *testing.T) {
	for passing := range 60 {
		t.Run(fmt.Sprint("sync=", passing), func(t *testing.T) {
			d := disktest.New(1)
			d.TearNothing()
			l := openManual(t, testOptions(d))
			failSync(d, passing)
			for index := uint64(1); l.Store(one).StoreLogs([]*raft.Log{entry(index, 1, 30)}) == nil; {
				index++
			}
			_ = l.Close()

			d = d.Kill()
			l = openManual(t, testOptions(d))
			last, err := l.Store(one).LastIndex()
			check(t, err)
			fill(t, l.Store(one), last+1, last+3, 1)
			check(t, l.Close())

			l = openManual(t, testOptions(d.PowerCut()))
			wantNoDamage(t, l)
			wantLast(t, l.Store(one), last+3)
			wantEntries(t, l.Store(one), 1, last+3, 1)
		})
	}
}

// tornTail returns a log with entry 1, and then entries 2 to 4 of which the first is torn.
func tornTail(t *testing.T) *disktest.Disk {
	d, s := unsyncedTail(t, entry(2, 1, 260), entry(3, 1, 260), entry(4, 1, 30))
	path, torn := whereIs(t, s, 2)
	d = d.Kill().Clone()
	d.FlipBit(path, torn+headerBytes, 0)
	d.TearNothing()
	return d
}

// If the sync that erases a torn tail fails, the cache hides records that the device still has.
func TestATornTailIsErasedThoughASyncFails(t *testing.T) {
	for passing, finished := 0, false; !finished; passing++ {
		d := tornTail(t)
		failSync(d, passing)
		l, err := open(testOptions(d))
		finished = err == nil
		d = d.Kill()
		if finished {
			_ = l.Close()
		}
		l = openManual(t, testOptions(d))
		wantLast(t, l.Store(one), 1)
		d.Evict(1)
		left, err := l.files.searchTail(l.head(), testSegmentBytes)
		check(t, err)
		for _, offset := range left.offsets {
			b := make([]byte, headerBytes)
			check(t, l.files.readAt(l.head(), b, offset))
			if h, _ := l.head().parseHeader(b, offset); h.kind != kindMark {
				t.Errorf("after sync %d failed, entry %d is still on the device", passing, h.index)
			}
		}
	}
}

func TestRecordsThatLeaveTheCacheDuringTheStartAreNotReliedOn(t *testing.T) {
	for reads, evicted := int64(1), true; evicted; reads++ {
		d := disktest.New(1)
		d.TearNothing()
		l := openManual(t, testOptions(d))
		fill(t, l.Store(one), 1, 1, 1)
		failSync(d, 0)
		_ = l.Store(one).StoreLogs([]*raft.Log{entry(2, 1, 30)})
		_ = l.Close()

		d = d.Kill()
		var count atomic.Int64
		d.Intercept(func(op disktest.Op, _ string) error {
			if op == disktest.Read && count.Add(1) == reads {
				d.Evict(1)
			}
			return nil
		})
		l, err := open(testOptions(d))
		evicted = count.Load() >= reads
		if err != nil {
			l = openManual(t, testOptions(d))
		}
		last, err := l.Store(one).LastIndex()
		check(t, err)
		fill(t, l.Store(one), last+1, 3, 1)
		check(t, l.Close())

		l = openManual(t, testOptions(d.PowerCut()))
		wantNoDamage(t, l)
		wantEntries(t, l.Store(one), 1, 3, 1)
	}
}
