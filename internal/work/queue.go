// Package work holds the small tools with which goroutines hand each other work and wait for it.
//
// All are safe for concurrent use, and whoever announces work never waits for it to be done.
package work

import (
	"context"
	"sync"
)

// A Queue hands keys to a fixed number of workers. A key waits in it at most once and is with at most
// one worker, so its size is bounded by the number of keys that exist.
type Queue[K comparable] struct {
	mu      sync.Mutex
	changed Signal
	order   []K
	wanted  map[K]bool
	running map[K]bool
}

// NewQueue returns an empty queue.
func NewQueue[K comparable]() *Queue[K] {
	return &Queue[K]{wanted: map[K]bool{}, running: map[K]bool{}}
}

// Add asks for each key to be handled, starting after this call. It does not block.
func (q *Queue[K]) Add(keys ...K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, key := range keys {
		if !q.wanted[key] && !q.running[key] {
			q.order = append(q.order, key)
		}
		q.wanted[key] = true
	}
	q.changed.Notify()
}

// Idle reports whether no key waits or is being handled.
func (q *Queue[K]) Idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.wanted)+len(q.running) == 0
}

// Run handles keys, at most so many at a time, until ctx ends and the calls in progress have returned.
func (q *Queue[K]) Run(ctx context.Context, workers int, handle func(K)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		var key K
		if q.changed.Await(ctx, func() (ok bool) { key, ok = q.take(workers); return ok }) != nil || ctx.Err() != nil {
			return
		}
		calls.Go(func() {
			handle(key)
			q.done(key)
		})
	}
}

func (q *Queue[K]) take(workers int) (key K, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.order) == 0 || len(q.running) >= workers {
		return key, false
	}
	key, q.order = q.order[0], q.order[1:]
	delete(q.wanted, key)
	q.running[key] = true
	return key, true
}

func (q *Queue[K]) done(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.running, key)
	if q.wanted[key] {
		q.order = append(q.order, key)
	}
	q.changed.Notify()
}
