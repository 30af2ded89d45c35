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
	tree *btree.Map[K, V] // nil when empty
}

// Len returns the number of keys.
func (m Map[K, V]) Len() int {
	if m.tree == nil {
		return 0
	}
	return m.tree.Len()
}

// Get returns the value of key, or the zero value.
func (m Map[K, V]) Get(key K) (value V) {
	if m.tree != nil {
		value, _ = m.tree.Get(key)
	}
	return value
}

// GetBytes is Get for a key that is held as bytes. It does not copy them.
func GetBytes[V any](m Map[string, V], key []byte) V {
	return m.Get(unsafe.String(unsafe.SliceData(key), len(key))) //nolint:gosec // Get does not keep the key.
}

// With returns a map in which key has value.
func (m Map[K, V]) With(key K, value V) Map[K, V] {
	next := m.fork()
	next.Set(key, value)
	return Map[K, V]{next}
}

// Without returns a map that lacks key.
func (m Map[K, V]) Without(key K) Map[K, V] {
	next := m.fork()
	if next.Delete(key); next.Len() == 0 {
		return Map[K, V]{}
	}
	return Map[K, V]{next}
}

func (m Map[K, V]) fork() *btree.Map[K, V] {
	if m.tree == nil {
		return btree.NewMap[K, V](degree)
	}
	header := *m.tree // Copy writes to its receiver, which others may be reading
	return header.Copy()
}

// All yields the entries in order of key.
func (m Map[K, V]) All(yield func(K, V) bool) {
	if m.tree != nil {
		m.tree.Scan(yield)
	}
}

// Values returns the values in order of key.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.All(func(_ K, value V) bool { return yield(value) })
	}
}
