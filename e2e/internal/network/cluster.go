//go:build linux

package network

import (
	"net/netip"
	"testing"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// StartCluster starts a new cluster whose nodes reach each other only through the network that it returns.
func StartCluster(t *testing.T, cluster *testcluster.Cluster) *Network {
	t.Helper()
	var listening []Node
	for _, n := range cluster.Nodes {
		inside := Node{RPC: netip.MustParseAddrPort(n.RPCAddr), Gossip: netip.MustParseAddrPort(n.GossipAddr)}
		listening = append(listening, inside)
		n.GossipAddr, n.Flags = inside.Joined(), append(n.Flags, inside.Flags()...)
	}
	between, err := New(listening, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(between.Close)
	for i, n := range cluster.Nodes {
		between.Launch(i, func() int { n.Launch(); return n.Pid() })
	}
	cluster.AwaitReady()
	return between
}
