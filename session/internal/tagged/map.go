// Package tagged tracks what a channel numbers with rising tags: deliveries that await an ack, and
// publishes that await a confirm. It has no locks, clocks or I/O.
//
// Memory follows what is open, not the span of its tags, and an empty map holds none.
package tagged

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/session/internal/fifo"
)

// An Entry is a value under its tag.
type Entry[T any] struct {
	Tag   uint64
	Value T

	removed bool
}

// A Map holds values under rising tags. Adding, and removing in any order, cost O(1) amortised
// while the tags are dense, and a binary search otherwise.
//
// Invariant: entries is sorted by tag, its first is not removed, and at most half are.
type Map[T any] struct {
	entries fifo.Queue[Entry[T]]
	removed int
}

// NewMap returns an empty map that borrows its memory from pool.
func NewMap[T any](pool *fifo.Pool[Entry[T]]) Map[T] { return Map[T]{entries: fifo.New(pool)} }

// Len is the number of values.
func (m *Map[T]) Len() int { return m.entries.Len() - m.removed }

// Add enters a value, whose tag must be above all others.
func (m *Map[T]) Add(tag uint64, value T) { m.entries.Push(Entry[T]{Tag: tag, Value: value}) }

// First returns the lowest tag.
func (m *Map[T]) First() (tag uint64, ok bool) {
	if m.entries.Len() == 0 {
		return 0, false
	}
	return m.entries.Items()[0].Tag, true
}

// Find returns the value under tag, or nil. The pointer is valid until the map changes.
func (m *Map[T]) Find(tag uint64) *T {
	if e := m.find(tag); e != nil {
		return &e.Value
	}
	return nil
}

func (m *Map[T]) find(tag uint64) *Entry[T] {
	entries := m.entries.Items()
	last := len(entries) - 1
	if last < 0 || tag > entries[last].Tag {
		return nil
	}
	// Old values that are still open leave gaps at the front, so the guess counts from the back.
	i := last - int(min(entries[last].Tag-tag, uint64(last)))
	if entries[i].Tag != tag {
		i, _ = slices.BinarySearchFunc(entries, tag, func(e Entry[T], tag uint64) int { return cmp.Compare(e.Tag, tag) })
	}
	if e := &entries[i]; e.Tag == tag && !e.removed {
		return e
	}
	return nil
}

// Remove takes out the value under tag.
func (m *Map[T]) Remove(tag uint64) (value T, ok bool) {
	e := m.find(tag)
	if e == nil {
		return value, false
	}
	value = e.Value
	*e = Entry[T]{Tag: tag, removed: true}
	m.removed++
	m.trim()
	return value, true
}

// RemoveThrough takes out every value up to and including tag, and passes each to f in order.
func (m *Map[T]) RemoveThrough(tag uint64, f func(tag uint64, value T)) {
	entries, n := m.entries.Items(), 0
	for ; n < len(entries) && entries[n].Tag <= tag; n++ {
		if entries[n].removed {
			m.removed--
		} else {
			f(entries[n].Tag, entries[n].Value)
		}
	}
	m.entries.Drop(n)
	m.trim()
}

// Restore puts back entries that were taken out, given in any order.
func (m *Map[T]) Restore(entries []Entry[T]) {
	m.compact()
	for _, e := range entries {
		m.entries.Push(e)
	}
	slices.SortFunc(m.entries.Items(), func(a, b Entry[T]) int { return cmp.Compare(a.Tag, b.Tag) })
}

// All yields the values in the order of their tags.
func (m *Map[T]) All() iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		for _, e := range m.entries.Items() {
			if !e.removed && !yield(e.Tag, e.Value) {
				return
			}
		}
	}
}

func (m *Map[T]) trim() {
	entries, n := m.entries.Items(), 0
	for n < len(entries) && entries[n].removed {
		n++
	}
	m.entries.Drop(n)
	m.removed -= n
	if m.removed > m.Len() {
		m.compact()
	}
}

func (m *Map[T]) compact() {
	m.entries.DeleteFunc(func(e Entry[T]) bool { return e.removed })
	m.removed = 0
}
