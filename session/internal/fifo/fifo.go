// Package fifo is a queue that holds no memory while it is empty.
package fifo

import (
	"slices"
	"sync"
)

// maxPooledItems keeps the memory of an unusual backlog out of the pool.
const maxPooledItems = 1 << 14

// A Pool holds the memory of queues that are empty. So a busy queue allocates nothing, although it
// runs empty all the time, and an idle one holds nothing. The zero Pool is ready for use.
type Pool[T any] struct{ slices sync.Pool }

// A Queue is first in, first out.
type Queue[T any] struct {
	pool  *Pool[T]
	items *[]T // nil when empty
	head  int
}

// New returns an empty queue that borrows its memory from pool.
func New[T any](pool *Pool[T]) Queue[T] { return Queue[T]{pool: pool} }

// Items returns the items, oldest first. The slice is valid until the queue changes.
func (q *Queue[T]) Items() []T {
	if q.items == nil {
		return nil
	}
	return (*q.items)[q.head:]
}

// Len is the number of items.
func (q *Queue[T]) Len() int { return len(q.Items()) }

// Cap is the number of items that the queue's memory could hold.
func (q *Queue[T]) Cap() int { return q.head + cap(q.Items()) }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.items == nil {
		q.items, _ = q.pool.slices.Get().(*[]T)
		if q.items == nil {
			q.items = new([]T)
		}
	}
	if items := *q.items; len(items) == cap(items) && q.head > len(items)/2 {
		*q.items, q.head = slices.Delete(items, 0, q.head), 0
	}
	*q.items = append(*q.items, item)
}

// Drop removes the n oldest items.
func (q *Queue[T]) Drop(n int) {
	clear(q.Items()[:n])
	q.head += n
	if q.items == nil || q.head < len(*q.items) {
		return
	}
	if q.Cap() <= maxPooledItems {
		*q.items = (*q.items)[:0]
		q.pool.slices.Put(q.items)
	}
	q.items, q.head = nil, 0
}

// Clear removes all items.
func (q *Queue[T]) Clear() { q.Drop(q.Len()) }

// DeleteFunc removes the items for which remove is true.
func (q *Queue[T]) DeleteFunc(remove func(T) bool) {
	if q.items != nil {
		*q.items = (*q.items)[:q.head+len(slices.DeleteFunc(q.Items(), remove))]
		q.Drop(0)
	}
}
