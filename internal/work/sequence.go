package work

import (
	"sync"
	"sync/atomic"
)

// maxBacklogBytes bounds the items that wait in all the sequences of one Workers.
const maxBacklogBytes = 4 << 20

// Workers owns the goroutines of some sequences, such as those of a connection's channels.
type Workers struct {
	running sync.WaitGroup

	mu           sync.Mutex // also guards each sequence's backlog
	backlogBytes int
}

// Go runs f on a goroutine that Wait waits for too.
func (w *Workers) Go(f func()) { w.running.Go(f) }

// Wait returns when all the goroutines have ended.
func (w *Workers) Wait() { w.running.Wait() }

// A Sequence has items handled one at a time. Its producer handles them itself until one is slow. A worker
// then takes over, and has the items that come meanwhile too, until it has caught up.
type Sequence[T any] struct {
	Workers *Workers

	hasWorker atomic.Bool // set by the producer; cleared by the worker under Workers.mu
	worker    sync.WaitGroup

	// Guarded by Workers.mu.
	backlog []weighted[T]
	taken   T
}

type weighted[T any] struct {
	item  T
	bytes int
}

// Busy reports whether the sequence has a worker.
func (s *Sequence[T]) Busy() bool { return s.hasWorker.Load() }

// Start starts the worker of a sequence that is not Busy. work must call Take until that reports false.
func (s *Sequence[T]) Start(work func()) {
	s.hasWorker.Store(true)
	s.worker.Add(1)
	s.Workers.Go(func() {
		defer s.worker.Done()
		work()
	})
}

// Add gives the worker an item, unless the backlogs are full or the worker has just left.
func (s *Sequence[T]) Add(item T, bytes int) bool {
	w := s.Workers
	w.mu.Lock()
	defer w.mu.Unlock()
	if !s.Busy() || w.backlogBytes+bytes > maxBacklogBytes {
		return false
	}
	w.backlogBytes += bytes
	s.backlog = append(s.backlog, weighted[T]{item, bytes})
	return true
}

// Take returns the worker's next item. If there is none, the sequence is the producer's again.
func (s *Sequence[T]) Take() (item T, ok bool) {
	w := s.Workers
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(s.backlog) == 0 {
		s.backlog, s.taken = nil, item
		s.hasWorker.Store(false)
		return item, false
	}
	next := s.backlog[0]
	s.backlog[0] = weighted[T]{}
	s.backlog, s.taken = s.backlog[1:], next.item
	w.backlogBytes -= next.bytes
	return next.item, true
}

// Wait returns when the worker has ended. Only the producer may call it.
func (s *Sequence[T]) Wait() { s.worker.Wait() }

// Backlog counts the items that wait, and returns the one that the worker took last, or else the zero value.
func (s *Sequence[T]) Backlog() (waiting int, taken T) {
	s.Workers.mu.Lock()
	defer s.Workers.mu.Unlock()
	return len(s.backlog), s.taken
}
