package match

import "github.com/warrenmq/warren/internal/tree"

// Direct matches bindings whose key is the routing key.
type Direct struct{ byKey tree.Map[string, *Group] }

// Check implements Table.
func (Direct) Check(Binding) error { return nil }

// Update implements Table.
func (d Direct) Update(b Binding, change Change) Table {
	return Direct{put(d.byKey, b.Key, d.byKey.Get(b.Key).update(b, change))}
}

// Match implements Table.
func (d Direct) Match(q *Query) {
	for _, key := range q.Keys {
		q.reach(tree.GetBytes(d.byKey, key))
	}
}

// Fanout matches every binding.
type Fanout struct{ all *Group }

// Check implements Table.
func (Fanout) Check(Binding) error { return nil }

// Update implements Table.
func (f Fanout) Update(b Binding, change Change) Table { return Fanout{f.all.update(b, change)} }

// Match implements Table.
func (f Fanout) Match(q *Query) { q.reach(f.all) }
