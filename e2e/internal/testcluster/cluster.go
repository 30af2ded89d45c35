//go:build unix

package testcluster

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/warrenmq/warren/e2e/internal/harness"
)

// Cluster is a set of nodes that found one cluster together.
type Cluster struct {
	Nodes []*Node
}

// Node is one member. Its fields are read whenever it starts.
type Node struct {
	// Process is the node's latest run.
	*Process

	Name, DataDir, Secret                              string
	AMQPAddr, HTTPAddr, RPCAddr, GossipAddr, DebugAddr string
	// Listeners are off unless the cluster has AllProtocols.
	harness.Listeners
	// Flags are added to those of warren serve.
	Flags []string
	// Binary is the path of another warren than the one under test.
	Binary string

	t       TB
	cluster *Cluster
}

// New lays out a cluster, and starts nothing.
func New(t TB, size int, options ...Option) *Cluster {
	t.Helper()
	dir, err := os.MkdirTemp("", "warren-data-")
	must(t, err)
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Errorf("%v", err)
		}
	})
	c, secret := &Cluster{}, rand.Text()
	for i := range size {
		name, ports := "node"+strconv.Itoa(i), reservePorts(t, 5)
		c.Nodes = append(c.Nodes, &Node{
			Name: name, DataDir: filepath.Join(dir, name), Secret: secret,
			AMQPAddr: ports[0], HTTPAddr: ports[1], RPCAddr: ports[2], GossipAddr: ports[3], DebugAddr: ports[4],
			t: t, cluster: c,
		})
	}
	for _, option := range options {
		option(c)
	}
	return c
}

// Start returns a new cluster whose nodes are all ready.
func Start(t TB, size int, options ...Option) *Cluster {
	t.Helper()
	c := New(t, size, options...)
	c.Start()
	return c
}

// Start starts every node, and waits until all are ready.
func (c *Cluster) Start() {
	for _, n := range c.Nodes {
		n.Launch()
	}
	c.AwaitReady()
}

// AwaitReady waits until every node is ready.
func (c *Cluster) AwaitReady() {
	for _, n := range c.Nodes {
		n.AwaitReady()
	}
}

// Kill kills every node at the same moment.
func (c *Cluster) Kill() {
	for _, n := range c.Nodes {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range c.Nodes {
		n.Wait()
	}
}

// URLs lists each node's AMQP URL.
func (c *Cluster) URLs() (urls []string) {
	for _, n := range c.Nodes {
		urls = append(urls, n.URL())
	}
	return urls
}

// URL is where guest logs in.
func (n *Node) URL() string { return "amqp://guest:guest@" + n.AMQPAddr + "/" }

// Launch starts the node's process and waits for nothing.
func (n *Node) Launch() {
	n.t.Helper()
	var join []string
	for _, peer := range n.cluster.Nodes {
		join = append(join, peer.GossipAddr)
	}
	n.Process = Command{
		label:  n.Name,
		Binary: n.Binary,
		Env:    []string{"WARREN_CLUSTER_SECRET=" + n.Secret},
		Args: slices.Concat([]string{
			"serve", "--name", n.Name, "--data-dir", n.DataDir,
			"--amqp-addr", n.AMQPAddr, "--http-addr", n.HTTPAddr, "--debug-addr", n.DebugAddr,
			"--rpc-addr", n.RPCAddr, "--gossip-addr", n.GossipAddr,
			"--join", strings.Join(join, ","), "--bootstrap-expect", strconv.Itoa(len(join)),
		}, n.protocolFlags(), n.Flags),
	}.Start(n.t)
}

// Start starts the node, for the first time or again, and waits until it is ready.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	n.AwaitReady()
}

// AwaitReady waits until /readyz says yes.
func (n *Node) AwaitReady() {
	n.t.Helper()
	n.Await("it is ready", n.Ready)
}

// Wipe deletes the data folder of a node that is down.
func (n *Node) Wipe() {
	n.t.Helper()
	must(n.t, os.RemoveAll(n.DataDir))
}
