package tree

import "cmp"

// A node is an immutable AVL tree: the heights of its two subtrees differ by at most one. A nil node is empty.
type node[K cmp.Ordered, V any] struct {
	key         K
	value       V
	left, right *node[K, V]
	size        uint32 // entries in the subtree
	levels      uint8
}

func (n *node[K, V]) len() int {
	if n == nil {
		return 0
	}
	return int(n.size)
}

func (n *node[K, V]) height() uint8 {
	if n == nil {
		return 0
	}
	return n.levels
}

func (n *node[K, V]) get(key K) (value V) {
	for n != nil {
		switch {
		case key == n.key:
			return n.value
		case key < n.key:
			n = n.left
		default:
			n = n.right
		}
	}
	return value
}

// each reports whether it reached the end.
func (n *node[K, V]) each(yield func(K, V) bool) bool {
	for ; n != nil; n = n.right {
		if n.left != nil && !n.left.each(yield) || !yield(n.key, n.value) {
			return false
		}
	}
	return true
}

func (n *node[K, V]) with(key K, value V) *node[K, V] {
	switch {
	case n == nil:
		return &node[K, V]{key: key, value: value, size: 1, levels: 1}
	case key == n.key:
		next := *n
		next.value = value
		return &next
	case key < n.key:
		return n.balance(n.left.with(key, value), n.right)
	}
	return n.balance(n.left, n.right.with(key, value))
}

func (n *node[K, V]) without(key K) *node[K, V] {
	switch {
	case n == nil:
		return nil
	case key < n.key:
		return n.balance(n.left.without(key), n.right)
	case key > n.key:
		return n.balance(n.left, n.right.without(key))
	case n.right == nil:
		return n.left
	}
	successor := n.right
	for successor.left != nil {
		successor = successor.left
	}
	return successor.balance(n.left, n.right.without(successor.key))
}

// join returns a new node with the entry of n and the given subtrees.
func (n *node[K, V]) join(left, right *node[K, V]) *node[K, V] {
	return &node[K, V]{n.key, n.value, left, right, uint32(left.len() + 1 + right.len()), 1 + max(left.height(), right.height())}
}

// balance is join for subtrees whose heights may differ by two. If they do, it rotates once or twice.
func (n *node[K, V]) balance(left, right *node[K, V]) *node[K, V] {
	switch {
	case left.height() > right.height()+1:
		inner := left.right
		if left.left.height() >= inner.height() {
			return left.join(left.left, n.join(inner, right))
		}
		return inner.join(left.join(left.left, inner.left), n.join(inner.right, right))
	case right.height() > left.height()+1:
		inner := right.left
		if right.right.height() >= inner.height() {
			return right.join(n.join(left, inner), right.right)
		}
		return inner.join(n.join(left, inner.left), right.join(inner.right, right.right))
	}
	return n.join(left, right)
}
