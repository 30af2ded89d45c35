package tree

import "github.com/tidwall/btree"

// degree keeps nodes small, since every update copies one on each level.
const degree = 8

type entries = btree.Map[string, any]

// A root is a B-tree behind a wall that the compiler does not see through. Go
// compiles all methods of a generic type again in every package that can reach
// it, by a field or by an inlined call, and for the B-tree that doubled the
// time of a build. A nil root is empty.
type root struct {
	entries any    // an *entries
	batch   *Batch // that made it, or nil
}

//go:noinline
func (r *root) len() int {
	if r == nil {
		return 0
	}
	return r.entries.(*entries).Len()
}

//go:noinline
func (r *root) get(key string) (value any) {
	if r != nil {
		value, _ = r.entries.(*entries).Get(key)
	}
	return value
}

//go:noinline
func (r *root) with(batch *Batch, key string, value any) *root {
	if batch == nil || r == nil || r.batch != batch {
		r = &root{r.fork(), batch}
	}
	r.entries.(*entries).Set(key, value)
	return r
}

//go:noinline
func (r *root) without(key string) *root {
	next := r.fork()
	if next.Delete(key); next.Len() == 0 {
		return nil
	}
	return &root{entries: next}
}

//go:noinline
func (r *root) scan(yield func(string, any) bool) {
	if r != nil {
		r.entries.(*entries).Scan(yield)
	}
}

func (r *root) fork() *entries {
	if r == nil {
		return btree.NewMap[string, any](degree)
	}
	header := *r.entries.(*entries) // Copy writes to its receiver, which others may be reading
	return header.Copy()
}
