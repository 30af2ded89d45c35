// Package spill keeps the entries of a node's temporary queues: in memory while they fit one budget, and in
// files when they do not. Such queues end with the process, so nothing is synced, and the files are cleared
// at the start.
//
// Each queue has a Log. One goroutine, Store.Run, writes and deletes all files. It takes the heaviest
// queues first, so a queue that stays small never touches the disk.
//
// Invariants:
//   - An entry leaves memory only after it has been written. If the disk is full or fails, it stays.
//   - What is read back is checked, since a write that is not synced can fail without a word.
//   - No file is held open, and at most MaxOpenFiles are open at once.
package spill

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// MaxOpenFiles is the most files that a Store has open, however many queues there are.
	MaxOpenFiles = 8

	defaultBudgetBytes = 32 << 20
	defaultFileBytes   = 4 << 20
	// A queue that holds under a smallShare-th of the budget waits for the disk only when the node is at twice
	// the budget. One that holds under a tinyShare-th, which is less than the queue itself costs, never does.
	smallShare, tinyShare = 512, 8192

	retryInterval = time.Second
	logInterval   = time.Minute
)

// Options configure a Store.
type Options struct {
	FS     disk.FS
	Dir    string // belongs to the Store alone
	Logger *slog.Logger
	// BudgetBytes is the memory for the entries of all queues together, 32 MiB by default.
	BudgetBytes int64
	// FileBytes is where a file takes no more entries, 4 MiB by default.
	FileBytes int64
}

// A Store is the budget and the folder that a node's temporary queues share. It is safe for concurrent use.
type Store struct {
	options Options

	memoryBytes, diskBytes atomic.Int64
	failures               atomic.Uint64
	failing                atomic.Bool // the latest attempt to spill has failed, so waiting for the next is in vain
	relieved               work.Signal // of memoryBytes and failing

	wake      chan struct{}
	openFiles chan struct{} // holds a token for each
	toTidy    work.Set[*Log]

	mu   sync.Mutex
	logs map[*Log]struct{}

	// These belong to Run.
	lastFile uint64
	toRemove []*file
	loggedAt time.Time
}

// Open deletes what an earlier process has spilled. A disk that refuses that does not keep the node from starting.
func Open(options Options) *Store {
	options.BudgetBytes = cmp.Or(options.BudgetBytes, defaultBudgetBytes)
	options.FileBytes = cmp.Or(options.FileBytes, defaultFileBytes)
	s := &Store{options: options, wake: make(chan struct{}, 1), openFiles: make(chan struct{}, MaxOpenFiles), logs: map[*Log]struct{}{}}
	s.Clear()
	return s
}

// Clear deletes every file. Run must not be running, and no Log may be used afterwards that was made before.
func (s *Store) Clear() {
	names, err := s.options.FS.List(s.options.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	for _, name := range names {
		err = cmp.Or(s.options.FS.Remove(filepath.Join(s.options.Dir, name)), err)
	}
	if err != nil {
		s.options.Logger.Warn("cannot delete what temporary queues have spilled", "dir", s.options.Dir, "error", err)
	}
}

// NewLog returns an empty log, which must be closed.
func (s *Store) NewLog() *Log {
	l := &Log{store: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[l] = struct{}{}
	return l
}

func (s *Store) forget(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, l)
}

// Usage is what entries take, in bytes.
type Usage struct{ Memory, Disk int64 }

// Usage returns what all queues take together.
func (s *Store) Usage() Usage { return Usage{s.memoryBytes.Load(), s.diskBytes.Load()} }

// Failures counts the times that the disk has refused a write or a deletion.
func (s *Store) Failures() uint64 { return s.failures.Load() }

// Spilling begins at three quarters of the budget, so that queues seldom wait, and goes on down to half.
func (s *Store) startBytes() int64 { return s.options.BudgetBytes / 4 * 3 }
func (s *Store) stopBytes() int64  { return s.options.BudgetBytes / 2 }

// admits reports whether a queue may take an entry now, with which it would hold so many bytes in memory.
func (s *Store) admits(held int64) bool {
	total, budget := s.memoryBytes.Load(), s.options.BudgetBytes
	return total <= budget || held < budget/smallShare && total <= 2*budget || held < budget/tinyShare || s.failing.Load()
}

// Run spills entries and frees the space of those that are gone, until ctx ends.
func (s *Store) Run(ctx context.Context) {
	for {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		err := s.work()
		if err == nil {
			continue
		}
		s.report(err)
		select {
		case <-time.After(retryInterval):
			work.Wake(s.wake)
		case <-ctx.Done():
			return
		}
	}
}

// work frees space before it spills, as a full disk may need that.
func (s *Store) work() error {
	tidyErr := s.tidy()
	spillErr := s.spill()
	s.failing.Store(spillErr != nil)
	s.relieved.Notify()
	return cmp.Or(spillErr, tidyErr)
}

func (s *Store) report(err error) {
	s.failures.Add(1)
	if s.loggedAt.IsZero() || time.Since(s.loggedAt) > logInterval {
		s.loggedAt = time.Now()
		s.options.Logger.Error("temporary queues cannot use the disk, and keep their messages in memory meanwhile", "dir", s.options.Dir, "error", err)
	}
}

func (s *Store) spill() error {
	if s.memoryBytes.Load() <= s.startBytes() {
		return nil
	}
	if err := s.options.FS.MkdirAll(s.options.Dir); err != nil {
		return err
	}
	for _, l := range s.heaviest() {
		if err := l.spill(); err != nil {
			return err
		}
	}
	return nil
}

// heaviest returns the fewest queues without which the rest are within stopBytes. They are chosen in advance:
// a busy queue fills again while it is written, which is no reason to go on to the small ones.
func (s *Store) heaviest() []*Log {
	var total int64
	weights := map[*Log]int64{} // a copy, as they change during the sort
	s.mu.Lock()
	for l := range s.logs {
		if held := l.memoryBytes.Load(); held > 0 {
			weights[l] = held
			total += held
		}
	}
	s.mu.Unlock()
	logs := slices.SortedFunc(maps.Keys(weights), func(a, b *Log) int { return cmp.Compare(weights[b], weights[a]) })
	count := 0
	for total > s.stopBytes() {
		total -= weights[logs[count]]
		count++
	}
	return logs[:count]
}

// tidy deletes the files that hold nothing live, and compacts those that hold little. What fails is left for the next time.
func (s *Store) tidy() (failure error) {
	for l := range s.toTidy.Take() {
		l.dropEmptyFiles()
		if err := l.compact(); err != nil {
			failure = err
			s.toTidy.Add(l)
		}
	}
	s.toRemove = slices.DeleteFunc(s.toRemove, func(f *file) bool {
		if err := s.options.FS.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = err
			return false
		}
		s.diskBytes.Add(-f.size)
		return true
	})
	return failure
}
