package work

import (
	"context"
	"sync/atomic"
)

// A Signal is a condition variable whose waits end with a context. The zero value is ready, and
// notifying one that nobody waits on costs an atomic load.
type Signal struct {
	next atomic.Pointer[chan struct{}]
}

// Notify makes every waiter check its condition again. Call it after the change.
func (s *Signal) Notify() {
	if s.next.Load() == nil {
		return
	}
	if c := s.next.Swap(nil); c != nil {
		close(*c)
	}
}

// Await returns once done reports true, or with the cause of ctx's end.
func (s *Signal) Await(ctx context.Context, done func() bool) error {
	for !done() {
		c := s.next.Load()
		if c == nil {
			// Check again once the channel is in place, or a Notify in between would be missed.
			s.next.CompareAndSwap(nil, new(make(chan struct{})))
			continue
		}
		if done() {
			break
		}
		select {
		case <-*c:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
