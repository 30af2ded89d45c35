// Package tree is an ordered map whose values never change: an update returns
// a new map that shares all but one path of a B-tree with the old one. Any
// number of goroutines may read or update the same map without a lock.
package tree

import (
	"cmp"
	"iter"
	"unsafe"

	"github.com/tidwall/btree"
)

// degree keeps nodes small, since every update copies one on each level.
const degree = 8

// Map is a persistent ordered map. The zero Map is empty.
type Map[K cmp.Ordered, V any] struct {
	tree *root[K] // nil when empty
}

// A root holds values untyped. Every package that can reach a Map compiles the
// B-tree again for each pair of types, which made builds several times slower.
type root[K cmp.Ordered] struct {
	entries btree.Map[K, any]
	batch   *Batch // that made it, or nil
}

// A Batch is a run of updates by one goroutine, of which only the last results
// are kept. It copies a node once, however many of them touch it.
type Batch struct{ _ byte } // not empty, so that each has an address of its own

// Len returns the number of keys.
func (m Map[K, V]) Len() int {
	if m.tree == nil {
		return 0
	}
	return m.tree.entries.Len()
}

// Get returns the value of key, or the zero value.
func (m Map[K, V]) Get(key K) (value V) {
	if m.tree != nil {
		found, _ := m.tree.entries.Get(key)
		value, _ = found.(V)
	}
	return value
}

// GetBytes is Get for a key that is held as bytes. It does not copy them.
func GetBytes[V any](m Map[string, V], key []byte) V {
	return m.Get(unsafe.String(unsafe.SliceData(key), len(key))) //nolint:gosec // Get does not keep the key.
}

// With returns a map in which key has value.
func (m Map[K, V]) With(key K, value V) Map[K, V] { return m.WithIn(nil, key, value) }

// WithIn is With as a part of a batch, which may be nil. If the same batch
// made m, it changes m itself. So a batch must end before its maps are shared.
func (m Map[K, V]) WithIn(batch *Batch, key K, value V) Map[K, V] {
	if batch == nil || m.tree == nil || m.tree.batch != batch {
		m.tree = m.fork()
		m.tree.batch = batch
	}
	m.tree.entries.Set(key, value)
	return m
}

// Without returns a map that lacks key.
func (m Map[K, V]) Without(key K) Map[K, V] {
	next := m.fork()
	if next.entries.Delete(key); next.entries.Len() == 0 {
		return Map[K, V]{}
	}
	return Map[K, V]{next}
}

func (m Map[K, V]) fork() *root[K] {
	if m.tree == nil {
		return &root[K]{entries: *btree.NewMap[K, any](degree)}
	}
	header := m.tree.entries // Copy writes to its receiver, which others may be reading
	return &root[K]{entries: *header.Copy()}
}

// All yields the entries in order of key.
func (m Map[K, V]) All(yield func(K, V) bool) {
	if m.tree != nil {
		m.tree.entries.Scan(func(key K, value any) bool { return yield(key, value.(V)) })
	}
}

// Values returns the values in order of key.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.All(func(_ K, value V) bool { return yield(value) })
	}
}
