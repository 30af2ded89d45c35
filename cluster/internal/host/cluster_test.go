package host

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

// A cluster is hosts on an in-memory network, under a fake clock.
type cluster struct {
	*testing.T
	net        *network
	hosts      map[mesh.NodeID]*Host
	replicas   map[place]*replica // stopped ones too
	plain      bool               // the disks behave like the metadata's log store, not like the shared log
	ship       func(context.Context, ReplicaID, io.Reader) error
	elider     BodyElider
	oldestPeer uint64 // of the replicas that start from now on
	proposed   int
}

type place struct {
	group GroupID
	node  mesh.NodeID
}

type replica struct {
	*Group   // nil while stopped
	id       GroupID
	founders []ReplicaID
	disk     *disk
	machine  *machine
	changes  atomic.Int64
	halted   atomic.Pointer[error]
}

// A machine is a list of the entries applied.
type machine struct {
	mu       sync.Mutex
	entries  []string
	restores int
}

func (m *machine) Apply(e *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries = append(m.entries, string(e.Data[:min(len(e.Data), 16)]))
	return nil
}

func (m *machine) applied() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.entries)
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) { return machineSnapshot(m.applied()), nil }

func (m *machine) Restore(r io.ReadCloser) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.restores++
	return json.NewDecoder(r).Decode(&m.entries)
}

func (m *machine) restored() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.restores
}

type machineSnapshot []string

func (s machineSnapshot) Persist(sink raft.SnapshotSink) error {
	return json.NewEncoder(sink).Encode(s)
}
func (machineSnapshot) Release() {}

// simulate fails if a goroutine outlives the hosts, as one does that waits for an abandoned future.
func simulate(t *testing.T, nodes mesh.NodeID, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, net: newNetwork(), hosts: map[mesh.NodeID]*Host{}, replicas: map[place]*replica{}}
		defer func() {
			for _, h := range c.hosts {
				h.Close()
			}
			time.Sleep(time.Second)
		}()
		for node := range nodes {
			c.boot(node + 1)
		}
		test(c)
	})
}

// onBothDisks runs a test on each kind of Storage.
func onBothDisks(t *testing.T, test func(*cluster)) {
	for name, plain := range map[string]bool{"shared log": false, "plain": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(c *cluster) {
				c.plain = plain
				test(c)
			})
		})
	}
}

func on(nodes ...mesh.NodeID) []ReplicaID {
	var ids []ReplicaID
	for _, node := range nodes {
		ids = append(ids, ReplicaID{node, 7})
	}
	return ids
}

// boot starts a node, and the replicas that it had.
func (c *cluster) boot(node mesh.NodeID) {
	e := c.net.newEnd(node)
	c.hosts[node] = New(e, slog.New(slog.DiscardHandler))
	c.net.join(e)
	for p, r := range c.replicas {
		if p.node == node {
			c.start(p.group, node, r.founders)
		}
	}
}

// kill cuts a node's power.
func (c *cluster) kill(node mesh.NodeID) {
	c.net.leave(node)
	for p, r := range c.replicas {
		if p.node == node {
			r.disk, r.Group = r.disk.crashed(), nil
		}
	}
	go c.hosts[node].Close()
	delete(c.hosts, node)
}

func (c *cluster) start(group GroupID, node mesh.NodeID, founders []ReplicaID) *replica {
	c.Helper()
	r := &replica{id: group, founders: founders, disk: newDisk(!c.plain), machine: &machine{}}
	if old := c.at(group, node); old != nil {
		r.disk = old.disk
	}
	var storage Storage = r.disk
	if r.disk.compacts {
		storage = sharedLog{r.disk}
	}
	var err error
	r.Group, err = c.hosts[node].Start(GroupConfig{
		ID: group, Self: on(node)[0], Founders: founders, OldestPeer: c.oldestPeer, FSM: r.machine, Storage: storage,
		Changed: func() { r.changes.Add(1) }, Halted: func(cause error) { r.halted.Store(&cause) },
		ShipBodies: c.ship, Elider: c.elider,
	})
	c.must(err)
	c.replicas[place{group, node}] = r
	return r
}

// found starts a group, and waits until all its replicas follow the first.
func (c *cluster) found(group GroupID, nodes ...mesh.NodeID) *replica {
	c.Helper()
	for _, node := range nodes {
		c.start(group, node, on(nodes...))
	}
	if leader := c.agree(group, 20*time.Millisecond, nodes...); leader != nodes[0] {
		c.Fatalf("node %d leads, not the preferred founder", leader)
	}
	return c.at(group, nodes[0])
}

func (c *cluster) at(group GroupID, node mesh.NodeID) *replica { return c.replicas[place{group, node}] }

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// within waits for a condition, by the fake clock.
func (c *cluster) within(limit time.Duration, what string, holds func() bool) {
	c.Helper()
	for began := time.Now(); !holds(); time.Sleep(max(latency, time.Since(began)/20)) {
		if time.Since(began) > limit {
			c.Fatalf("not within %v: %s%s", limit, what, c.describe())
		}
	}
}

func (c *cluster) describe() (text string) {
	for p, r := range c.replicas {
		if r.Group != nil && len(c.replicas) < 20 {
			text += fmt.Sprintf("\n%+v: %+v, %d applied", p, r.report(time.Now()), len(r.machine.applied()))
		}
	}
	return text
}

// agree waits until one of the nodes leads and the others follow it.
func (c *cluster) agree(group GroupID, limit time.Duration, nodes ...mesh.NodeID) mesh.NodeID {
	c.Helper()
	var first Status
	c.within(limit, fmt.Sprintf("nodes %d agree on a leader of group %d", nodes, group), func() bool {
		first = c.at(group, nodes[0]).Status()
		return slices.Contains(nodes, first.Leader) && !slices.ContainsFunc(nodes, func(node mesh.NodeID) bool {
			return c.at(group, node).Status() != Status{node == first.Leader, first.Term, first.Leader}
		})
	})
	return first.Leader
}

// propose offers entries that differ from all others, and returns the last.
func (c *cluster) propose(leader *replica, count int) (last string) {
	c.Helper()
	for range count {
		c.proposed++
		last = fmt.Sprint(c.proposed)
		c.must(leader.Propose([]byte(last)))
	}
	return last
}

// commit proposes entries and waits until the leader has applied them.
func (c *cluster) commit(leader *replica, count int) {
	c.Helper()
	last := c.propose(leader, count)
	c.within(100*time.Millisecond, "the leader applies "+last, func() bool { return slices.Contains(leader.machine.applied(), last) })
}

// converge waits until the nodes have applied exactly what a leader has.
func (c *cluster) converge(leader *replica, limit time.Duration, nodes ...mesh.NodeID) {
	c.Helper()
	for _, node := range nodes {
		c.within(limit, fmt.Sprintf("node %d applies what the leader has", node), func() bool {
			return slices.Equal(c.at(leader.id, node).machine.applied(), leader.machine.applied())
		})
	}
}

// wantSilence fails unless the nodes come to rest.
func (c *cluster) wantSilence() {
	c.Helper()
	time.Sleep(5 * time.Second)
	before := c.net.messages()
	time.Sleep(5 * time.Minute)
	if sent := c.net.messages() - before; sent > 0 {
		c.Fatalf("idle nodes sent %d messages%s", sent, c.describe())
	}
}
