package tree

import (
	"maps"
	"sync/atomic"

	"github.com/tidwall/btree"
)

// degree keeps nodes small, since every update copies one on each level.
const degree = 8

// A root holds a map's entries. A nil root is empty. Most maps have one entry, which lies in the root
// itself: a B-tree would put it four pointers away.
type root struct {
	key   string
	value any
	many  any // a *branched, in place of key and value
}

// branched is a B-tree behind a wall that the compiler does not see through. Go compiles all methods of
// a generic type again in every package that can reach it, by a field or by an inlined call, and for
// the B-tree that doubled the time of a build.
type branched struct {
	entries *btree.Map[string, any]
	batch   *Batch // that made it, or nil

	// A large map gets a hash table once it has been searched as often as it has keys, which pays for
	// making one. So a search costs the same at any size, and an update never waits for a table.
	searches atomic.Int64
	table    atomic.Pointer[map[string]any]
}

//go:noinline
func (r *root) len() int {
	switch {
	case r == nil:
		return 0
	case r.many == nil:
		return 1
	}
	return r.many.(*branched).entries.Len()
}

//go:noinline
func (r *root) get(key string) any {
	switch {
	case r == nil:
		return nil
	case r.many != nil:
		return r.many.(*branched).get(key)
	case r.key == key:
		return r.value
	}
	return nil
}

func (b *branched) get(key string) any {
	if table := b.table.Load(); table != nil {
		return (*table)[key]
	}
	if n := b.entries.Len(); n > degree && b.searches.Add(1) == int64(n) {
		table := make(map[string]any, n)
		maps.Insert(table, b.entries.Scan)
		b.table.Store(&table)
	}
	value, _ := b.entries.Get(key)
	return value
}

//go:noinline
func (r *root) with(batch *Batch, key string, value any) *root {
	if r == nil || r.many == nil && r.key == key {
		return &root{key: key, value: value}
	}
	b, _ := r.many.(*branched)
	if batch != nil && b != nil && b.batch == batch {
		b.searches.Store(0)
		b.table.Store(nil)
	} else {
		b = &branched{entries: r.fork(), batch: batch}
		r = &root{many: b}
	}
	b.entries.Set(key, value)
	return r
}

//go:noinline
func (r *root) without(key string) *root {
	if r == nil || r.many == nil && r.key == key {
		return nil
	}
	entries := r.fork()
	if entries.Delete(key); entries.Len() == 1 {
		key, value, _ := entries.Min()
		return &root{key: key, value: value}
	}
	return &root{many: &branched{entries: entries}}
}

//go:noinline
func (r *root) scan(yield func(string, any) bool) {
	switch {
	case r == nil:
	case r.many == nil:
		yield(r.key, r.value)
	default:
		r.many.(*branched).entries.Scan(yield)
	}
}

// fork returns the entries of a root that is not empty, in a tree that may be changed.
func (r *root) fork() *btree.Map[string, any] {
	if r.many == nil {
		entries := btree.NewMap[string, any](degree)
		entries.Set(r.key, r.value)
		return entries
	}
	header := *r.many.(*branched).entries // Copy writes to its receiver, which others may be reading
	return header.Copy()
}
