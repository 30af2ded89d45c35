package machine

import "github.com/tidwall/btree"

// ordered is a sorted set. It is an interface so that the B-tree behind it is not compiled again in every
// package that can reach a Queue.
type ordered[T any] interface {
	Len() int
	Min() (T, bool)
	Max() (T, bool)
	Set(T) (T, bool)
	Delete(T) (T, bool)
	// Floor finds the last item that is not after the given one, and Ceiling the first that is not before it.
	Floor(T) (T, bool)
	Ceiling(T) (T, bool)
	Items() []T
	Ascend(from T, each func(T) bool)
	// Copy takes constant time.
	Copy() ordered[T]
}

type bTree[T any] struct{ *btree.BTreeG[T] }

func (t bTree[T]) Copy() ordered[T] { return bTree[T]{t.BTreeG.Copy()} }

func (t bTree[T]) Floor(of T) (found T, ok bool) {
	t.Descend(of, func(item T) bool { found, ok = item, true; return false })
	return found, ok
}

func (t bTree[T]) Ceiling(of T) (found T, ok bool) {
	t.Ascend(of, func(item T) bool { found, ok = item, true; return false })
	return found, ok
}

//go:noinline
func newTree[T any](less func(a, b T) bool) ordered[T] {
	return bTree[T]{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}
