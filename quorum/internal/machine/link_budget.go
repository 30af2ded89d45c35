package machine

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// linkBudgetBytes bounds what a queue remembers of the links that publish to it, and again of those that have
	// stopped consuming from it.
	linkBudgetBytes = 4 << 20
	// linkBytes is what a link counts for beside its numbers. It keeps the links few enough to search.
	linkBytes = 2 << 10
)

// A footprint is what a queue remembers of a link.
type footprint struct {
	key   entry.LinkKey
	used  uint64 // the index of an entry
	bytes int
}

// overBudget picks the links to forget so that the others fit the budget. Each is the least recently used of the user
// whose links take most, so a user who makes many links pushes out only its own.
func overBudget[L interface{ footprint() footprint }](links []L) (forgotten []L) {
	total, byUser := 0, map[uint32]int{}
	for _, k := range links {
		f := k.footprint()
		total += f.bytes
		byUser[f.key.User] += f.bytes
	}
	for total > linkBudgetBytes {
		worst := slices.MinFunc(links, func(a, b L) int {
			x, y := a.footprint(), b.footprint()
			return cmp.Or(cmp.Compare(byUser[y.key.User], byUser[x.key.User]), cmp.Compare(x.used, y.used), x.key.Compare(y.key))
		})
		f := worst.footprint()
		total -= f.bytes
		byUser[f.key.User] -= f.bytes
		links = slices.DeleteFunc(slices.Clone(links), func(k L) bool { return k.footprint().key == f.key })
		forgotten = append(forgotten, worst)
	}
	return forgotten
}
