package tree_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/tree"
)

// Updates start from random earlier versions, and grow and shrink trees of several levels.
func TestEveryVersionStaysAsItWas(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	type version struct {
		got  tree.Numbered[uint64, int]
		want map[uint64]int
	}
	versions := []version{{want: map[uint64]int{}}}
	for range 200 {
		next := versions[random.IntN(len(versions))]
		next.want = maps.Clone(next.want)
		growth := random.IntN(5)
		for step := range random.IntN(600) {
			if key := random.Uint64N(1000); random.IntN(4) < growth {
				next.got, next.want[key] = next.got.With(key, step), step
			} else {
				next.got = next.got.Without(key)
				delete(next.want, key)
			}
		}
		versions = append(versions, next)
	}
	for i, v := range versions {
		if v.got.Len() != len(v.want) || !maps.Equal(maps.Collect(v.got.All), v.want) {
			t.Fatalf("version %d changed", i)
		}
	}
}
