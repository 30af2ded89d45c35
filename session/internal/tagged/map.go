// Package ledger keeps a channel's numbered books: deliveries that await an ack, and publishes that
// await a confirm. It has no locks, clocks or I/O.
//
// Memory follows what is open, not the span of its tags, and an empty book holds none.
package ledger

import (
	"cmp"
	"iter"
	"slices"
)

// An Entry is a value under its tag.
type Entry[T any] struct {
	Tag   uint64
	Value T

	removed bool
}

// A Ledger holds values under rising tags. Adding, and removing in any order, cost O(1) amortised
// while the tags are dense, and a binary search otherwise.
//
// Invariant: entries is sorted by tag, its first is not removed, and at most half are.
type Ledger[T any] struct {
	entries Queue[Entry[T]]
	removed int
}

// New returns an empty ledger that borrows its memory from pool.
func New[T any](pool *Pool[Entry[T]]) Ledger[T] { return Ledger[T]{entries: NewQueue(pool)} }

// Len is the number of values.
func (l *Ledger[T]) Len() int { return l.entries.Len() - l.removed }

// Add enters a value, whose tag must be above all others.
func (l *Ledger[T]) Add(tag uint64, value T) { l.entries.Push(Entry[T]{Tag: tag, Value: value}) }

// First returns the lowest tag.
func (l *Ledger[T]) First() (tag uint64, ok bool) {
	if l.entries.Len() == 0 {
		return 0, false
	}
	return l.entries.Items()[0].Tag, true
}

// Find returns the value under tag, or nil. The pointer is valid until the ledger changes.
func (l *Ledger[T]) Find(tag uint64) *T {
	if e := l.find(tag); e != nil {
		return &e.Value
	}
	return nil
}

func (l *Ledger[T]) find(tag uint64) *Entry[T] {
	entries := l.entries.Items()
	last := len(entries) - 1
	if last < 0 || tag > entries[last].Tag {
		return nil
	}
	// Old stragglers leave gaps at the front, so the guess counts from the back.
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
func (l *Ledger[T]) Remove(tag uint64) (value T, ok bool) {
	e := l.find(tag)
	if e == nil {
		return value, false
	}
	value = e.Value
	*e = Entry[T]{Tag: tag, removed: true}
	l.removed++
	l.tidy()
	return value, true
}

// RemoveThrough takes out every value up to and including tag, and passes each to f in order.
func (l *Ledger[T]) RemoveThrough(tag uint64, f func(tag uint64, value T)) {
	entries, n := l.entries.Items(), 0
	for ; n < len(entries) && entries[n].Tag <= tag; n++ {
		if entries[n].removed {
			l.removed--
		} else {
			f(entries[n].Tag, entries[n].Value)
		}
	}
	l.entries.Drop(n)
	l.tidy()
}

// Restore puts back entries that were taken out, given in any order.
func (l *Ledger[T]) Restore(entries []Entry[T]) {
	l.compact()
	for _, e := range entries {
		l.entries.Push(e)
	}
	slices.SortFunc(l.entries.Items(), func(a, b Entry[T]) int { return cmp.Compare(a.Tag, b.Tag) })
}

// All yields the values in the order of their tags.
func (l *Ledger[T]) All() iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		for _, e := range l.entries.Items() {
			if !e.removed && !yield(e.Tag, e.Value) {
				return
			}
		}
	}
}

func (l *Ledger[T]) tidy() {
	entries, n := l.entries.Items(), 0
	for n < len(entries) && entries[n].removed {
		n++
	}
	l.entries.Drop(n)
	if l.removed -= n; l.removed > l.Len() {
		l.compact()
	}
}

func (l *Ledger[T]) compact() {
	l.entries.DeleteFunc(func(e Entry[T]) bool { return e.removed })
	l.removed = 0
}
