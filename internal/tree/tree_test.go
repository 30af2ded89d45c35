package tree

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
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
		got  Map[uint64, int]
		want map[uint64]int
	}
	check := func(v version) {
		if v.got.Len() != len(v.want) || !maps.Equal(maps.Collect(v.got.All), v.want) {
			t.Fatal("a version has changed")
		}
		var order []uint64
		for key := range v.got.All {
			order = append(order, key)
		}
		if !slices.IsSorted(order) {
			t.Fatal("the keys are out of order")
		}
		checkBalance(t, v.got.root())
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
		growth := random.IntN(5)
		for step := range random.IntN(600) {
			if random.IntN(100) == 0 {
				check(next)
			}
			if key := random.Uint64N(keys); random.IntN(4) < growth {
				next.got, next.want[key] = next.got.With(key, step), step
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

func checkBalance(t *testing.T, n *node[uint64, int]) (height int) {
	if n == nil {
		return 0
	}
	left, right := checkBalance(t, n.left), checkBalance(t, n.right)
	if left > right+1 || right > left+1 {
		t.Fatalf("key %d has subtrees of heights %d and %d", n.key, left, right)
	}
	return 1 + max(left, right)
}
