package tree

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestWithPrefix(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m Map[string, string]
	for range 300 {
		key := strconv.FormatInt(random.Int64N(500), 3)
		m = m.With(key, key)
		prefix := key[:random.IntN(len(key)+1)] + []string{"", "1", "7"}[random.IntN(3)]
		want := slices.DeleteFunc(slices.Collect(m.Values()), func(v string) bool { return !strings.HasPrefix(v, prefix) })
		if got := slices.Collect(WithPrefix(m, prefix)); !slices.Equal(got, want) {
			t.Fatalf("prefix %q: got %v, want %v", prefix, got, want)
		}
		for range WithPrefix(m, prefix) {
			break // it panics if the iterator goes on
		}
	}
}
