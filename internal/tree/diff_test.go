package tree_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/tree"
)

func TestDiffAgreesWithComparingEveryKey(t *testing.T) {
	const keys = 200
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		change := func(m tree.Map[int, int], times int) tree.Map[int, int] {
			for range times {
				if key := r.IntN(keys); r.IntN(3) == 0 {
					m = m.Without(key)
				} else {
					m = m.With(key, 1+r.IntN(3))
				}
			}
			return m
		}
		old := change(tree.Map[int, int]{}, r.IntN(2*keys))
		next := change(old, r.IntN(1<<r.IntN(10)))
		var want []tree.Difference[int, int]
		before, after := maps.Collect(old.All), maps.Collect(next.All)
		for key := range keys {
			if before[key] != after[key] {
				want = append(want, tree.Difference[int, int]{Key: key, Old: before[key], New: after[key]})
			}
		}
		if got := slices.Collect(tree.Diff(old, next)); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestDiffPassesOverWhatIsShared(t *testing.T) {
	const keys = 1 << 13
	var old tree.Map[int, int]
	for key := range keys {
		old = old.With(2*key, 1)
	}
	for key := 0; key < 2*keys; key += 101 {
		for _, next := range []tree.Map[int, int]{old.With(key, 2), old.Without(key)} {
			compared := 0
			for range tree.DiffFunc(old, next, func(a, b int) bool { compared++; return a == b }) {
			}
			if compared > 60 {
				t.Fatalf("a change of key %d had %d values compared", key, compared)
			}
		}
	}
}
