// Package tree is an ordered map whose values never change: an update returns
// a new map that shares all but one path of a B-tree with the old one. Any
// number of goroutines may read or update the same map without a lock.
package tree

import (
	"iter"
	"unsafe"
)

// Map is a persistent ordered map. The zero Map is empty.
type Map[K ~string, V any] struct {
	tree *root // nil when empty
}

// A Batch is a run of updates by one goroutine, of which only the last results
// are kept. It copies a node once, however many of them touch it.
type Batch struct{ _ byte } // not empty, so that each has an address of its own

// Len returns the number of keys.
func (m Map[K, V]) Len() int { return m.tree.len() }

// Get returns the value of key, or the zero value.
func (m Map[K, V]) Get(key K) V {
	value, _ := m.tree.get(string(key)).(V)
	return value
}

// GetBytes is Get for a key that is held as bytes. It does not copy them.
func GetBytes[V any](m Map[string, V], key []byte) V {
	return m.Get(unsafe.String(unsafe.SliceData(key), len(key))) // Get does not keep the key
}

// With returns a map in which key has value.
func (m Map[K, V]) With(key K, value V) Map[K, V] { return m.WithIn(nil, key, value) }

// WithIn is With as a part of a batch, which may be nil. If the same batch
// made m, it changes m itself. So a batch must end before its maps are shared.
func (m Map[K, V]) WithIn(batch *Batch, key K, value V) Map[K, V] {
	return Map[K, V]{m.tree.with(batch, string(key), value)}
}

// Without returns a map that lacks key.
func (m Map[K, V]) Without(key K) Map[K, V] { return Map[K, V]{m.tree.without(string(key))} }

// All yields the entries in order of key.
func (m Map[K, V]) All(yield func(K, V) bool) {
	m.tree.scan(func(key string, value any) bool { return yield(K(key), value.(V)) })
}

// Values returns the values in order of key.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.tree.scan(func(_ string, value any) bool { return yield(value.(V)) })
	}
}
