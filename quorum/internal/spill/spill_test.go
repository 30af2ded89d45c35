package spill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/disk/disktest"
)

const (
	testBudget    = 1 << 20
	testFileBytes = 64 << 10
)

func openStore(d *disktest.Disk) *Store {
	return Open(Options{FS: d, Dir: "spill", Logger: slog.New(slog.DiscardHandler), BudgetBytes: testBudget, FileBytes: testFileBytes})
}

// withStore runs a test in a bubble, where synctest.Wait returns once the store has nothing more to do.
func withStore(t *testing.T, test func(t *testing.T, s *Store, d *disktest.Disk)) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New(1)
		s := openStore(d)
		go s.Run(t.Context())
		test(t, s, d)
	})
}

func content(index uint64, size int) []byte {
	name := fmt.Appendf(nil, "%d.%d ", index, size)
	return bytes.Repeat(name, size/len(name)+1)[:size]
}

func add(t *testing.T, l *Log, first, last uint64, size int) {
	t.Helper()
	for index := first; index <= last; index++ {
		if err := l.Add(t.Context(), index, content(index, size)); err != nil {
			t.Error(err)
		}
	}
}

func want(t *testing.T, l *Log, first, last uint64, size int) {
	t.Helper()
	for index := first; index <= last; index++ {
		if got, err := l.Read(index); err != nil || !bytes.Equal(got, content(index, size)) {
			t.Errorf("entry %d is %.30q, %v", index, got, err)
			return
		}
	}
}

func failing(d *disktest.Disk, fails disktest.Op, err error) {
	d.Intercept(func(op disktest.Op, _ string) error {
		if op == fails {
			return err
		}
		return nil
	})
}

// Queues add, read and free side by side, on a disk that refuses a write or a deletion now and then.
func TestAgainstModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			withStore(t, func(t *testing.T, s *Store, d *disktest.Disk) {
				var steps atomic.Uint64
				d.Intercept(func(op disktest.Op, _ string) error {
					if op == disktest.Sync || op == disktest.SyncDir || d.OpenFiles() > MaxOpenFiles {
						t.Errorf("%s with %d open files", op, d.OpenFiles())
					}
					if seed > 0 && (op == disktest.Write || op == disktest.Remove) && steps.Add(1)%23 == 0 {
						return syscall.ENOSPC
					}
					return nil
				})
				var queues sync.WaitGroup
				for queue := range uint64(12) {
					queues.Go(func() { runQueue(t, s.NewLog(), rand.New(rand.NewPCG(seed, queue))) })
				}
				queues.Wait()
				time.Sleep(time.Minute)
				if s.Usage() != (Usage{}) || d.Bytes() > 0 || d.OpenFiles() > 0 {
					t.Errorf("left are %+v, %d bytes on disk and %d open files", s.Usage(), d.Bytes(), d.OpenFiles())
				}
			})
		})
	}
}

func runQueue(t *testing.T, l *Log, random *rand.Rand) {
	defer l.Close()
	sizes := map[uint64]int{}
	var live []uint64
	for index := uint64(1); index < 600; index++ {
		switch n, i := random.IntN(100), random.IntN(len(live)+1); {
		case n < 55 || i == len(live):
			sizes[index], live = 1+random.IntN(1<<random.IntN(17)), append(live, index)
			add(t, l, index, index, sizes[index])
		case n < 70:
			want(t, l, live[i], live[i], sizes[live[i]])
		case n < 99:
			l.Free(live[i])
			if _, err := l.Read(live[i]); !errors.Is(err, ErrNoEntry) {
				t.Errorf("reading a freed entry gives %v", err)
			}
			delete(sizes, live[i])
			live = slices.Delete(live, i, i+1)
		default:
			time.Sleep(retryInterval)
		}
	}
	for index := range maps.Keys(sizes) {
		want(t, l, index, index, sizes[index])
	}
}

func TestTheHeaviestQueueSpillsAndASmallOneTouchesNoFile(t *testing.T) {
	withStore(t, func(t *testing.T, s *Store, _ *disktest.Disk) {
		small, large := s.NewLog(), s.NewLog()
		add(t, small, 1, 10, 100)
		for index := uint64(1); index <= 5000; index++ {
			add(t, large, index, index, 1000)
			if used := s.Usage().Memory; used > testBudget+2000 {
				t.Fatalf("%d bytes are in memory", used)
			}
		}
		want(t, large, 1, 5000, 1000)
		if small.Usage().Disk != 0 || large.Usage().Disk < 5000*1000-testBudget {
			t.Errorf("the small queue takes %+v, and the large one %+v", small.Usage(), large.Usage())
		}
	})
}

// One large message to a fanout is one entry in each of many queues.
func TestOnlySmallQueuesGoOnWhileTheDiskHangs(t *testing.T) {
	withStore(t, func(t *testing.T, s *Store, d *disktest.Disk) {
		const size = 100 << 10
		resume := make(chan struct{})
		d.Intercept(func(disktest.Op, string) error { <-resume; return nil })
		var queues sync.WaitGroup
		for range 100 {
			queues.Go(func() {
				l := s.NewLog()
				add(t, l, 1, 1, size)
				want(t, l, 1, 1, size)
			})
			synctest.Wait()
		}
		if used := s.Usage().Memory; used > testBudget+2*size {
			t.Errorf("%d bytes are in memory", used)
		}
		add(t, s.NewLog(), 1, 5, 100)
		stopped, stop := context.WithCancel(t.Context())
		stop()
		if s.NewLog().Add(stopped, 1, content(1, size)) == nil {
			t.Error("a large entry did not wait")
		}
		close(resume)
		queues.Wait()
	})
}

func TestAFewOldEntriesPinLittleSpace(t *testing.T) {
	withStore(t, func(t *testing.T, s *Store, d *disktest.Disk) {
		l := s.NewLog()
		add(t, l, 1, 5000, 1000)
		for index := uint64(1); index <= 5000; index++ {
			if index%50 != 0 {
				l.Free(index)
			}
		}
		synctest.Wait()
		if used := d.Bytes(); used > 2*100*1004+testFileBytes/slackShare || used != s.Usage().Disk {
			t.Errorf("100 entries take %d bytes on disk, which count as %d", used, s.Usage().Disk)
		}
		for index := uint64(50); index <= 5000; index += 50 {
			want(t, l, index, index, 1000)
			l.Free(index)
		}
		synctest.Wait()
		if d.Bytes() > 0 {
			t.Errorf("an empty queue takes %d bytes on disk", d.Bytes())
		}
	})
}

func TestEntriesStayInMemoryWhileTheDiskIsFull(t *testing.T) {
	withStore(t, func(t *testing.T, s *Store, d *disktest.Disk) {
		l := s.NewLog()
		add(t, l, 1, 2000, 1000)
		failing(d, disktest.Write, syscall.ENOSPC)
		add(t, l, 2001, 5000, 1000)
		want(t, l, 1, 5000, 1000)
		synctest.Wait()
		if s.Failures() == 0 {
			t.Error("no failure was counted")
		}
		d.Intercept(nil)
		time.Sleep(2 * retryInterval)
		if used := s.Usage().Memory; used > testBudget {
			t.Errorf("%d bytes are still in memory", used)
		}
		want(t, l, 1, 5000, 1000)
	})
}

func TestWhatTheDiskHasLostIsReported(t *testing.T) {
	withStore(t, func(t *testing.T, s *Store, d *disktest.Disk) {
		l := s.NewLog()
		add(t, l, 1, 2000, 1000)
		synctest.Wait()
		failing(d, disktest.Read, syscall.EIO)
		if _, err := l.Read(1); !errors.Is(err, syscall.EIO) || errors.Is(err, ErrLost) {
			t.Errorf("a read that may succeed later gives %v", err)
		}
		d.Intercept(nil)

		// The system fails to write one file in the background, and another is deleted.
		d.TearNothing()
		d.FailSync(l.files[0].path)
		d.Evict(1)
		if err := d.Remove(l.files[1].path); err != nil {
			t.Fatal(err)
		}
		for _, f := range l.files[:2] {
			if _, err := l.Read(f.last()); !errors.Is(err, ErrLost) {
				t.Errorf("reading from %s gives %v", f.path, err)
			}
		}
		want(t, l, l.files[1].last()+1, 2000, 1000)
	})
}

func TestTheNextProcessClearsTheFiles(t *testing.T) {
	withStore(t, func(t *testing.T, s *Store, d *disktest.Disk) {
		add(t, s.NewLog(), 1, 2000, 1000)
		synctest.Wait()
		before := d.Bytes()
		openStore(d.Kill())
		if before == 0 || d.Bytes() > 0 {
			t.Errorf("%d of %d bytes are left", d.Bytes(), before)
		}
	})
}

// BenchmarkReply is what the log adds to a message through a queue that stays small.
func BenchmarkReply(b *testing.B) {
	l, data := openStore(disktest.New(1)).NewLog(), content(1, 100)
	for index := uint64(1); b.Loop(); index++ {
		_ = l.Add(b.Context(), index, data)
		_, _ = l.Read(index)
		l.Free(index)
	}
}
