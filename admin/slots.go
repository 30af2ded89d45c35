package admin

import (
	"container/list"
	"context"
	"sync"
)

// slots bound the calls that run at once. A freed slot goes to the oldest and the newest waiter in turn.
// So nobody starves, and a call that comes after a burst does not wait for all of it.
type slots struct {
	mu         sync.Mutex
	free       int
	waiting    list.List // of chan struct{}, which is closed to hand over a slot
	newestNext bool
}

func (s *slots) acquire(ctx context.Context) error {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return nil
	}
	granted := make(chan struct{})
	entry := s.waiting.PushBack(granted)
	s.mu.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-granted: // just as ctx ended
		return nil
	default:
		s.waiting.Remove(entry)
		return ctx.Err()
	}
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.waiting.Front()
	if next == nil {
		s.free++
		return
	}
	if s.newestNext {
		next = s.waiting.Back()
	}
	s.newestNext = !s.newestNext
	close(s.waiting.Remove(next).(chan struct{}))
}
