// Package match holds one exchange's bindings in the shape that its type
// searches fastest, and finds those that a message matches.
//
// Every Table is immutable, and an update shares almost all of it. What a
// table matches depends on the bindings that it holds, never on the order in
// which they came: a node restored from a snapshot routes like the others.
package match

import (
	"cmp"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/tree"
	"github.com/warrenmq/warren/router/internal/set"
)

// A Binding leads to a queue or, if Queue is 0, to the exchange of that name.
type Binding struct {
	Destination string
	Queue       uint64
	Key         string
	Arguments   field.Table
}

// A Change says whether a binding comes or goes.
type Change int

// A binding may be removed only after it was added.
const (
	Add    Change = +1
	Remove Change = -1
)

// A Table is the bindings of one exchange.
type Table interface {
	// Check refuses a binding that has no meaning for this type of exchange.
	Check(Binding) error
	// Update returns the table with a checked binding added or removed.
	Update(Binding, Change) Table
	// Match adds the groups that the query's message reaches to its result.
	Match(*Query)
}

// A Query is a message to match, with scratch space for the work. It is reusable.
type Query struct {
	// Keys is the routing key, followed by those of the CC and BCC headers.
	Keys       [][]byte
	Properties *message.Properties
	Locator    Locator
	// Groups is the result.
	Groups set.Ordered[*Group]

	nodes, next []*node
	hashes      set.Ordered[*node]
	terms       [][]byte
	encoded     []byte
}

func (q *Query) reach(g *Group) {
	if g != nil {
		q.Groups.Add(g)
	}
}

// A Group is the destinations of bindings that always match together. Each
// destination is there once, with its number of bindings. An empty group is nil.
type Group struct {
	Queues    tree.Map[uint64, Change]
	Exchanges tree.Map[string, Change]
}

func (g *Group) update(b Binding, change Change) *Group {
	var next Group
	if g != nil {
		next = *g
	}
	if b.Queue != 0 {
		next.Queues = count(next.Queues, b.Queue, change)
	} else {
		next.Exchanges = count(next.Exchanges, b.Destination, change)
	}
	if next.Queues.Len()+next.Exchanges.Len() == 0 {
		return nil
	}
	return &next
}

// count changes the number of bindings to a destination, and drops one that has none left.
func count[K cmp.Ordered](m tree.Map[K, Change], key K, change Change) tree.Map[K, Change] {
	if n := m.Get(key) + change; n > 0 {
		return m.With(key, n)
	}
	return m.Without(key)
}

// put sets a key, or removes it if the value is nil.
func put[V any](m tree.Map[string, *V], key string, value *V) tree.Map[string, *V] {
	if value == nil {
		return m.Without(key)
	}
	return m.With(key, value)
}
