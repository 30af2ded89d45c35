package work

import "sync"

// A Set gathers keys until they are taken. The zero value is empty.
type Set[K comparable] struct {
	mu   sync.Mutex
	keys map[K]struct{}
}

// Add does not block.
func (s *Set[K]) Add(keys ...K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keys == nil {
		s.keys = map[K]struct{}{}
	}
	for _, key := range keys {
		s.keys[key] = struct{}{}
	}
}

// Take empties the set, and returns what it held.
func (s *Set[K]) Take() map[K]struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := s.keys
	s.keys = nil
	return keys
}
