package tree

import (
	"cmp"
	"iter"
)

// A Difference is a key whose value is not the same in two maps. Where a map lacks the key, its value is the zero value.
type Difference[K cmp.Ordered, V any] struct {
	Key      K
	Old, New V
}

// Diff yields the differences between two maps, in order of key. It passes over the subtrees that the maps
// share. So if one was derived from the other, it costs about as much as the updates in between did.
func Diff[K cmp.Ordered, V comparable](old, next Map[K, V]) iter.Seq[Difference[K, V]] {
	return DiffFunc(old, next, func(a, b V) bool { return a == b })
}

// DiffFunc is Diff for values that same compares.
func DiffFunc[K cmp.Ordered, V any](old, next Map[K, V], same func(a, b V) bool) iter.Seq[Difference[K, V]] {
	return func(yield func(Difference[K, V]) bool) {
		if old == next {
			return
		}
		var before, after cursor[K, V]
		before.push(old.root())
		after.push(next.root())
		for {
			a, b := align(&before, &after)
			var d Difference[K, V]
			switch {
			case a == nil && b == nil:
				return
			case b == nil || a != nil && a.key < b.key:
				d.Key, d.Old = a.key, a.value
				before.pop()
			case a == nil || b.key < a.key:
				d.Key, d.New = b.key, b.value
				after.pop()
			default:
				d = Difference[K, V]{a.key, a.value, b.value}
				before.pop()
				after.pop()
				if same(d.Old, d.New) {
					continue
				}
			}
			if !yield(d) {
				return
			}
		}
	}
}

// A cursor is a stack of the parts of a tree that have yet to be visited, with the lowest keys on top.
type cursor[K cmp.Ordered, V any] []part[K, V]

// A part is a whole subtree, or only the entry of its root.
type part[K cmp.Ordered, V any] struct {
	node  *node[K, V]
	whole bool
}

// height is 0 for a single entry.
func (p part[K, V]) height() uint8 {
	if !p.whole {
		return 0
	}
	return p.node.height()
}

func (c *cursor[K, V]) push(subtree *node[K, V]) {
	if subtree != nil {
		*c = append(*c, part[K, V]{subtree, true})
	}
}

func (c *cursor[K, V]) pop() { *c = (*c)[:len(*c)-1] }

// top has no node if the cursor is at its end.
func (c *cursor[K, V]) top() part[K, V] {
	if len(*c) == 0 {
		return part[K, V]{}
	}
	return (*c)[len(*c)-1]
}

// split replaces the subtree on top with its three parts.
func (c *cursor[K, V]) split() {
	n := c.top().node
	c.pop()
	c.push(n.right)
	*c = append(*c, part[K, V]{n, false})
	c.push(n.left)
}

// align skips shared subtrees until each cursor is at an entry, which it returns, or at its end.
func align[K cmp.Ordered, V any](before, after *cursor[K, V]) (*node[K, V], *node[K, V]) {
	for {
		switch a, b := before.top(), after.top(); {
		case !a.whole && !b.whole:
			return a.node, b.node
		case a == b:
			before.pop()
			after.pop()
		case a.height() >= b.height(): // the higher one may hold the other
			before.split()
		default:
			after.split()
		}
	}
}
