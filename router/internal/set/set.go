// Package set is a reusable set for the scratch work of one routing decision.
// It keeps the order of insertion, and allocates nothing once it is warm.
package set

import "slices"

// scanLimit is the size up to which searching a slice beats hashing.
const scanLimit = 16

// Ordered is a set in order of insertion. The zero value is empty.
type Ordered[T comparable] struct {
	items []T
	index map[T]struct{} // holds items[scanLimit:]
}

// Add inserts item, and reports whether it is new.
func (s *Ordered[T]) Add(item T) bool {
	if slices.Contains(s.items[:min(len(s.items), scanLimit)], item) {
		return false
	}
	if len(s.items) >= scanLimit {
		if _, found := s.index[item]; found {
			return false
		}
		if s.index == nil {
			s.index = map[T]struct{}{}
		}
		s.index[item] = struct{}{}
	}
	s.items = append(s.items, item)
	return true
}

// Items returns the members, oldest first. The slice is valid until Reset.
func (s *Ordered[T]) Items() []T { return s.items }

// Reset empties the set at a cost that follows its size. Clearing the map
// would cost as much as the largest set that it ever held.
func (s *Ordered[T]) Reset() {
	for i := scanLimit; i < len(s.items); i++ {
		delete(s.index, s.items[i])
	}
	clear(s.items)
	s.items = s.items[:0]
}
