package match

import "github.com/warrenmq/warren/internal/tree"

// A node is a place in a trie of topic words or of header terms. A node with
// no binding at or below it is nil.
type node struct {
	group      *Group // the bindings whose path ends here
	children   tree.Map[string, *node]
	star, hash *node // a topic's wildcards; a header term is never spelled like one
}

// update copies the nodes along path, and changes the group at its end.
func (n *node) update(path []string, b Binding, change Change) *node {
	var next node
	if n != nil {
		next = *n
	}
	switch {
	case len(path) == 0:
		next.group = next.group.update(b, change)
	case path[0] == "*":
		next.star = next.star.update(path[1:], b, change)
	case path[0] == "#":
		next.hash = next.hash.update(path[1:], b, change)
	default:
		next.children = put(next.children, path[0], next.children.Get(path[0]).update(path[1:], b, change))
	}
	if next == (node{}) {
		return nil
	}
	return &next
}
