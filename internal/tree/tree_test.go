package tree_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/tree"
)

// Updates start from random earlier versions, and grow and shrink maps of one entry and of several levels.
func TestEveryVersionStaysAsItWas(t *testing.T) {
	for _, keys := range []uint64{3, 20, 1000} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) { testVersions(t, keys) })
	}
}

func testVersions(t *testing.T, keys uint64) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	type version struct {
		got  tree.Numbered[uint64, int]
		want map[uint64]int
	}
	check := func(v version) {
		if v.got.Len() != len(v.want) || !maps.Equal(maps.Collect(v.got.All), v.want) {
			t.Fatal("a version has changed")
		}
		for i := range 2 * keys { // often enough for a hash table
			if got, want := v.got.Get(i%keys), v.want[i%keys]; got != want {
				t.Fatalf("key %d has %d, not %d", i%keys, got, want)
			}
		}
	}
	versions := []version{{want: map[uint64]int{}}}
	for range 200 {
		next := versions[random.IntN(len(versions))]
		next.want = maps.Clone(next.want)
		growth, batch := random.IntN(5), []*tree.Batch{nil, new(tree.Batch)}[random.IntN(2)]
		for step := range random.IntN(600) {
			if random.IntN(100) == 0 {
				check(next)
			}
			if key := random.Uint64N(keys); random.IntN(4) < growth {
				next.got, next.want[key] = next.got.WithIn(batch, key, step), step
			} else {
				next.got = next.got.Without(key)
				delete(next.want, key)
			}
		}
		versions = append(versions, next)
	}
	for _, v := range versions {
		check(v)
	}
}
