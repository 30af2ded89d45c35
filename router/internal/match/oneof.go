package match

import (
	"hash/crc32"
	"math/rand/v2"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/tree"
)

// This file holds the tables that send a message to one destination, whatever the binding keys are.

// destinations has a group for each destination, in order of name. Several bindings to one count once.
type destinations struct{ byName tree.Map[string, *Group] }

func (d destinations) update(b Binding, change Change) destinations {
	name := "q" + b.Destination
	if b.Queue == 0 {
		name = "e" + b.Destination
	}
	return destinations{put(d.byName, name, d.byName.Get(name).update(b, change))}
}

// pick takes the number modulo the count of destinations. It returns nil if there are none.
func (d destinations) pick(number uint32) *Group {
	skip := number % uint32(max(d.byName.Len(), 1))
	for _, group := range d.byName.All {
		if skip == 0 {
			return group
		}
		skip--
	}
	return nil
}

// Random picks a destination by chance.
type Random struct{ all destinations }

// Check implements Table.
func (Random) Check(Binding) error { return nil }

// Update implements Table.
func (r Random) Update(b Binding, change Change) Table { return Random{r.all.update(b, change)} }

// Match implements Table.
func (r Random) Match(q *Query) { q.reach(r.all.pick(rand.Uint32())) }

// ModulusHash picks a destination by the routing key. Most keys move when a destination comes or goes.
type ModulusHash struct{ all destinations }

// Check implements Table.
func (ModulusHash) Check(Binding) error { return nil }

// Update implements Table.
func (m ModulusHash) Update(b Binding, change Change) Table {
	return ModulusHash{m.all.update(b, change)}
}

// Match implements Table. Changing the hash would move keys away from their backlog.
func (m ModulusHash) Match(q *Query) { q.reach(m.all.pick(crc32.ChecksumIEEE(q.Keys[0]))) }

// A Locator tells which queues are on the node that routes.
type Locator interface {
	IsLocal(queue uint64) bool
}

// LocalRandom picks by chance among the queues on this node. If there are
// none it picks among the others, where RabbitMQ would drop the message.
type LocalRandom struct{ all destinations }

// Check implements Table.
func (LocalRandom) Check(b Binding) error {
	switch {
	case b.Key != "":
		return fault.Errorf(fault.PreconditionFailed, "Non empty binding '%s' key not permitted", b.Key)
	case b.Queue == 0:
		return fault.Errorf(fault.PreconditionFailed, "only a queue can be bound to an exchange of type x-local-random")
	}
	return nil
}

// Update implements Table.
func (l LocalRandom) Update(b Binding, change Change) Table {
	return LocalRandom{l.all.update(b, change)}
}

// Match implements Table. The nth local queue replaces the choice with a chance of 1/n, which gives all the same chance.
func (l LocalRandom) Match(q *Query) {
	var chosen *Group
	local := 0
	for _, group := range l.all.byName.All {
		for id := range group.Queues.All {
			if !q.Locator.IsLocal(id) {
				continue
			}
			local++
			if rand.IntN(local) == 0 {
				chosen = group
			}
		}
	}
	if chosen == nil {
		chosen = l.all.pick(rand.Uint32())
	}
	q.reach(chosen)
}
