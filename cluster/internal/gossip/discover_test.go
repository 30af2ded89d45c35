package gossip

import (
	"net/netip"
	"slices"
	"testing"
)

func TestResolve(t *testing.T) {
	g := &Gossip{address: netip.MustParseAddrPort("127.0.0.1:8672")}
	for seed, want := range map[string][]string{
		"127.0.0.2":     {"127.0.0.2:8672"},
		"127.0.0.2:9":   {"127.0.0.2:9"},
		"localhost":     {"127.0.0.1:8672"},
		"::1":           {"[::1]:8672"},
		"[::1]":         {"[::1]:8672"},
		"[::1]:9":       {"[::1]:9"},
		"":              nil,
		":9":            nil,
		"localhost:0":   nil,
		"localhost:1e9": nil,
		"http://a:9":    nil,
	} {
		got, err := g.resolve(t.Context(), seed)
		if !slices.Equal(slices.Compact(got), want) || (err == nil) != (want != nil) {
			t.Errorf("%q gives %v, %v; want %v", seed, got, err, want)
		}
	}
}
