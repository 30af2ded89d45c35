package federation

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

type testLink struct {
	up, down string
	maxHops  int64
}

// boundAt adds the sites that a binding at one site reaches.
func boundAt(links []testLink, site string, b binding, reached map[string]bool) {
	reached[site] = true
	for _, l := range links {
		if l.down != site {
			continue
		}
		t := translation{cluster: l.down, vhost: "/", upstreamCluster: l.up, upstreamVhost: "/", maxHops: l.maxHops}
		for _, next := range t.of(slices.Values([]*router.Binding{{Key: b.key, Arguments: b.arguments}}), firstInlet) {
			boundAt(links, l.up, next, reached)
		}
	}
}

// arrives reports whether a message could get from one site to another, if every binding were in place.
func arrives(links []testLink, from, to string, hops []field.Value) bool {
	return from == to || slices.ContainsFunc(links, func(l testLink) bool {
		if l.up != from {
			return false
		}
		var m transfer.Message
		m.SetHeader(router.ReceivedFromHeader, field.Array(hops...))
		o := origin{cluster: l.up, vhost: "/"}
		return o.stampCopy(&m, &router.HopLimit{Max: l.maxHops, Cluster: l.down, Vhost: "/"}) && arrives(links, l.down, to, hopsOf(&m))
	})
}

func TestBindingsGoExactlyAsFarAsMessagesCanComeFrom(t *testing.T) {
	const sites = 5
	seed := rand.Uint64()
	random := rand.New(rand.NewPCG(seed, 0))
	for range 300 {
		var links []testLink
		for range random.IntN(10) {
			up := random.IntN(sites)
			links = append(links, testLink{strconv.Itoa(up), strconv.Itoa((up + 1 + random.IntN(sites-1)) % sites), 1 + random.Int64N(6)})
		}
		reached := map[string]bool{}
		boundAt(links, "0", binding{key: "k"}, reached)
		for i := range sites {
			if from := strconv.Itoa(i); reached[from] != arrives(links, from, "0", nil) {
				t.Fatalf("seed %d: with the links %v, site %s is bound: %t", seed, links, from, reached[from])
			}
		}
	}
}
