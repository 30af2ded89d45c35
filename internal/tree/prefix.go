package tree

import (
	"iter"
	"strings"
)

// WithPrefix yields the values whose keys begin with a prefix, in order of key.
func WithPrefix[V any](m Map[string, V], prefix string) iter.Seq[V] {
	return func(yield func(V) bool) {
		m.root().eachFrom(prefix, func(key string, value V) bool { return strings.HasPrefix(key, prefix) && yield(value) })
	}
}

// eachFrom is each for the keys that are not less than first.
func (n *node[K, V]) eachFrom(first K, yield func(K, V) bool) bool {
	for n != nil && n.key < first {
		n = n.right
	}
	return n == nil || n.left.eachFrom(first, yield) && yield(n.key, n.value) && n.right.each(yield)
}
