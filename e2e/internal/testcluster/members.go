//go:build unix

package testcluster

import "slices"

// Add lays out one more node, and starts nothing.
func (c *Cluster) Add(name string) *Node {
	first := c.Nodes[0]
	n := New(first.t, 1).Nodes[0]
	n.Name, n.Secret, n.cluster = name, first.Secret, c
	c.Nodes = append(c.Nodes, n)
	return n
}

// Remove takes a node out of the other nodes' commands.
func (c *Cluster) Remove(n *Node) {
	c.Nodes = slices.DeleteFunc(c.Nodes, func(other *Node) bool { return other == n })
}

// Move gives a node that is down new addresses for its peers.
func (n *Node) Move() {
	ports := reservePorts(n.t, 2)
	n.RPCAddr, n.GossipAddr = ports[0], ports[1]
}
