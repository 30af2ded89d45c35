package machine

import "github.com/tidwall/btree"

// ordered is a sorted set. It is an interface so that the B-tree behind it is not compiled again in every
// package that can reach a Queue.
type ordered[T any] interface {
	Len() int
	Get(T) (T, bool)
	Min() (T, bool)
	Max() (T, bool)
	Set(T) (T, bool)
	// Load is Set, and faster for an item that goes last.
	Load(T) (T, bool)
	Delete(T) (T, bool)
	PopMin() (T, bool)
	Items() []T
	Scan(func(T) bool)
	Ascend(from T, each func(T) bool)
	// Copy takes constant time.
	Copy() ordered[T]
}

type bTree[T any] struct{ *btree.BTreeG[T] }

func (t bTree[T]) Copy() ordered[T] { return bTree[T]{t.BTreeG.Copy()} }

//go:noinline
func newTree[T any](less func(a, b T) bool) ordered[T] {
	return bTree[T]{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}
