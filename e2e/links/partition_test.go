//go:build links && linux

package links

import (
	"slices"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/network"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// dividableSite is a cluster of three whose nodes reach each other only through the network.
func dividableSite(t *testing.T) (*site, *network.Network) {
	cluster := testcluster.New(t, 3)
	between := network.StartCluster(t, cluster)
	return siteOf(t, cluster), between
}

// Both of the shovel's ends are in another cluster, which a node that is cut off from its own still reaches.
func TestALinkLeavesANodeThatIsCutOff(t *testing.T) {
	t.Parallel()
	s, between := dividableSite(t)
	nodes, far := s.cluster.Nodes, warrenSite(t, 1)
	ch := far.Chan(0)
	from, to := ch.NamedQueue("from", nil), ch.NamedQueue("to", nil)
	s.putShovel("mover", far.uris()[0], far.uris()[0], Table{"src-queue": from, "dest-queue": to})
	publisher, consumer := far.publish("", from, 0), far.consume(to)

	runner := func(seenBy, left int) (on int) {
		s.await("the link runs", func() bool {
			links := s.linksSeenBy(nodes[seenBy])
			on = slices.IndexFunc(nodes, func(n *testcluster.Node) bool { return len(links) == 1 && links[0].Node == n.Name })
			return on >= 0 && on != left && links[0].State == "running"
		})
		far.awaitDeliveries(consumer, 4*burst)
		return on
	}
	linkConnections := func() (count int) {
		var connections []struct {
			Name string `json:"user_provided_name"`
		}
		far.get("connections", &connections)
		for _, c := range connections {
			if strings.Contains(c.Name, "mover") {
				count++
			}
		}
		return count
	}

	on := runner(0, -1)
	for _, bothWays := range []bool{true, false} {
		var cut network.Trouble
		for other := range nodes {
			mute := network.Link{From: on, To: other}
			cut.Links = append(cut.Links, mute)
			if bothWays {
				cut.Links = append(cut.Links, mute.Reverse())
			}
		}
		between.Set(cut)
		left := on
		on = runner((left+1)%len(nodes), left)
		far.await("only one node has the link's connections", func() bool { return linkConnections() == 2 })

		between.Set(network.Trouble{})
		s.cluster.AwaitReady()
		s.Equal("the link's node, to the one that has returned", runner(left, left), on)
		s.Equal("the link's connections", linkConnections(), 2)
	}
	publisher.stop()
	far.arrivesOnceInOrder(publisher, consumer)
}
