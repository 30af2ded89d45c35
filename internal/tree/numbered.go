package tree

import (
	"encoding/binary"
	"iter"
)

// Numbered is a Map whose keys are numbers.
type Numbered[K ~uint64, V any] struct{ m Map[string, V] }

// digits sort as their numbers do.
func digits[K ~uint64](key K) []byte { return binary.BigEndian.AppendUint64(nil, uint64(key)) }

// Len returns the number of keys.
func (n Numbered[K, V]) Len() int { return n.m.Len() }

// Get returns the value of key, or the zero value.
func (n Numbered[K, V]) Get(key K) V {
	var text [8]byte
	binary.BigEndian.PutUint64(text[:], uint64(key))
	return GetBytes(n.m, text[:])
}

// With returns a map in which key has value.
func (n Numbered[K, V]) With(key K, value V) Numbered[K, V] { return n.WithIn(nil, key, value) }

// WithIn is With as a part of a batch: see Map.WithIn.
func (n Numbered[K, V]) WithIn(batch *Batch, key K, value V) Numbered[K, V] {
	return Numbered[K, V]{n.m.WithIn(batch, string(digits(key)), value)}
}

// Without returns a map that lacks key.
func (n Numbered[K, V]) Without(key K) Numbered[K, V] {
	return Numbered[K, V]{n.m.Without(string(digits(key)))}
}

// All yields the entries in order of key.
func (n Numbered[K, V]) All(yield func(K, V) bool) {
	n.m.All(func(key string, value V) bool { return yield(K(binary.BigEndian.Uint64([]byte(key))), value) })
}

// Values returns the values in order of key.
func (n Numbered[K, V]) Values() iter.Seq[V] { return n.m.Values() }
