// Package tree is a persistent ordered map: an update returns a new map that
// shares all but one path of an AVL tree with the old one. Any number of
// goroutines may read or update the same map without a lock.
package tree

import (
	"cmp"
	"iter"
	"maps"
	"sync/atomic"
	"unsafe"
)

// maxUnindexed is the size up to which searching the tree is as fast as hashing.
const maxUnindexed = 4

// Map is a persistent ordered map. The zero Map is empty. Two maps are == if one is a copy of the other.
type Map[K cmp.Ordered, V any] struct {
	version *version[K, V] // nil when empty
}

// A version is the contents of a map that is not empty.
type version[K cmp.Ordered, V any] struct {
	root node[K, V] // by value: most maps have one entry, and this saves them a cache miss

	// A version gets a hash table once it has been searched as often as it has keys, which pays for
	// building one. So a search costs the same at any size, and an update never builds a table.
	searches atomic.Int64
	index    atomic.Pointer[map[K]V]
}

func newMap[K cmp.Ordered, V any](root *node[K, V]) Map[K, V] {
	if root == nil {
		return Map[K, V]{}
	}
	return Map[K, V]{&version[K, V]{root: *root}}
}

func (m Map[K, V]) root() *node[K, V] {
	if m.version == nil {
		return nil
	}
	return &m.version.root
}

// Len returns the number of keys.
func (m Map[K, V]) Len() int { return m.root().len() }

// Get returns the value of key, or the zero value.
func (m Map[K, V]) Get(key K) V {
	if size := m.Len(); size > maxUnindexed {
		if index := m.version.index.Load(); index != nil {
			return (*index)[key]
		}
		if m.version.searches.Add(1) == int64(size) {
			m.buildIndex()
		}
	}
	return m.root().get(key)
}

func (m Map[K, V]) buildIndex() {
	index := make(map[K]V, m.Len())
	maps.Insert(index, m.All)
	m.version.index.Store(&index)
}

// GetBytes is Get for a key that is held as bytes. It does not copy them.
func GetBytes[V any](m Map[string, V], key []byte) V {
	return m.Get(unsafe.String(unsafe.SliceData(key), len(key))) // Get does not keep the key
}

// With returns a map in which key has value.
func (m Map[K, V]) With(key K, value V) Map[K, V] { return newMap(m.root().with(key, value)) }

// Without returns a map that lacks key.
func (m Map[K, V]) Without(key K) Map[K, V] { return newMap(m.root().without(key)) }

// All yields the entries in order of key.
func (m Map[K, V]) All(yield func(K, V) bool) { m.root().each(yield) }

// Values returns the values in order of key.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.All(func(_ K, value V) bool { return yield(value) })
	}
}
