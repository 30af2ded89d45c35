// Package placement decides which node runs each link. It is deterministic: it reads no clock and no map's order.
//
// Invariants:
//   - A link has at most one assignment, and each has a higher index than all that the link had before.
//   - A change names the assignment that it replaces, and does nothing if that is gone. So it is no harm if two nodes
//     decide at once, or if a change is committed late.
//   - A link is first assigned when it is not paused, and stays assigned until its node has cleaned up after it.
package placement

import (
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/tree"
)

// A Process is one incarnation of a node.
type Process struct {
	Node        cluster.NodeID
	Incarnation uint64
}

// An Assignment gives a link to a process. The zero value stands for none.
type Assignment struct {
	Process
	// Index is the metadata index of the change that made it.
	Index uint64
}

// A Table holds the assignments by the links' IDs. It is immutable, and two are == if one is a copy of the other.
type Table struct {
	tree.Map[string, Assignment]
}

// A Change assigns a link anew, or with the zero Process forgets it.
type Change struct {
	Link     string
	Replaces uint64 // the Index of the link's assignment, or 0 if it has none
	To       Process
}

// Apply returns the table after the changes that were committed at an index.
func (t Table) Apply(index uint64, changes []Change) Table {
	for _, c := range changes {
		switch {
		case t.Get(c.Link).Index != c.Replaces:
		case c.To == Process{}:
			t.Map = t.Without(c.Link)
		default:
			t.Map = t.With(c.Link, Assignment{c.To, index})
		}
	}
	return t
}
