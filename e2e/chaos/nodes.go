//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/warrenmq/warren/e2e/chaos/internal/schedule"
	"github.com/warrenmq/warren/e2e/chaos/internal/workload"
	"github.com/warrenmq/warren/e2e/internal/network"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

type node struct {
	*testcluster.Node
	number, runs int
	member       bool
	// serving says that it was started, and has not been told to stop or freeze since.
	serving bool
	// drained says that it was ever asked to drain. A call that timed out may still take effect.
	drained bool
}

func (r *round) startCluster(faults []schedule.Fault) {
	cluster := testcluster.New(r, r.size+1, testcluster.AllProtocols)
	var listening []network.Node
	for i, n := range cluster.Nodes {
		inside := network.Node{RPC: netip.MustParseAddrPort(n.RPCAddr), Gossip: netip.MustParseAddrPort(n.GossipAddr)}
		listening = append(listening, inside)
		n.GossipAddr, n.Flags = inside.Joined(), inside.Flags()
		n.DataDir = filepath.Join(r.dir, n.Name, "data")
		r.nodes = append(r.nodes, &node{Node: n, number: i, member: i < r.size})
		if slices.ContainsFunc(faults, func(f schedule.Fault) bool { return f.Kind == schedule.FullDisk && f.Nodes[0] == i }) {
			r.mountDisk(r.nodes[i])
		}
	}
	newcomer := cluster.Nodes[r.size]
	newcomer.Flags = append(newcomer.Flags, "--bootstrap-expect", "0")
	cluster.Nodes = cluster.Nodes[:r.size]

	var err error
	r.network, err = network.New(listening, r.distance)
	r.must(err)
	r.Cleanup(r.network.Close)
	for _, n := range r.members() {
		r.launch(n)
	}
	cluster.AwaitReady()
}

func (r *round) members() []*node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n *node) bool { return !n.member })
}

func addresses(nodes []*node) (addresses []workload.Node) {
	for _, n := range nodes {
		addresses = append(addresses, workload.Node{Name: n.Name, URL: n.URL(), AMQPAddr: n.AMQPAddr, MQTTAddr: n.MQTTAddr})
	}
	return addresses
}

func (r *round) launch(n *node) {
	r.network.Launch(n.number, func() int { n.Launch(); return n.Pid() })
	n.runs, n.serving = n.runs+1, true
	process, name := n.Process, fmt.Sprintf("%s.%02d.log", n.Name, n.runs)
	r.Logf("started %s", name)
	r.Cleanup(func() { r.keep(name, process.Stderr()) })
}

func (n *node) kill() {
	n.serving = false
	n.Kill()
}

// signal stops or freezes the node. It must be far enough into its start to handle a signal.
func (n *node) signal(s syscall.Signal) {
	n.serving = false
	if s == syscall.SIGTERM {
		n.Await("it is healthy", n.Healthy)
	}
	n.Signal(s)
}

// end ends a node that has reason to have stopped by itself.
func (n *node) end() {
	n.serving = false
	if n.Running() {
		_ = syscall.Kill(n.Pid(), syscall.SIGKILL) // it may be exiting just now
	}
	n.Wait()
}

// leader returns a node that says that it leads the queue, if one that can be asked does.
func (r *round) leader(queue string) (number int, ok bool) {
	for _, n := range r.nodes {
		if !n.serving {
			continue
		}
		replicas, _ := n.Replicas()
		if slices.ContainsFunc(replicas, func(r testcluster.Replica) bool { return r.Queue == queue && r.Leading }) {
			return n.number, true
		}
	}
	return 0, false
}
