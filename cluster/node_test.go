package cluster

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSingleNode(t *testing.T) {
	t.Parallel()
	config := testConfig(t, "solo", 0)
	config.Secret = ""
	first := start(t, config)
	first.record("one")

	second := first.restart()
	awaitCaughtUp(t, second)
	if second.ID() != first.ID() || second.Incarnation() != first.Incarnation()+1 || second.ClusterName() != first.ClusterName() {
		t.Errorf("incarnation %d of %v was followed by incarnation %d of %v", first.Incarnation(), first.ID(), second.Incarnation(), second.ID())
	}
	if place := second.record("two"); place != 1 {
		t.Errorf("the second command has place %d", place)
	}
	wantMembers(t, second)
}

func TestOpenRefuses(t *testing.T) {
	t.Parallel()
	solo := func() Config {
		config := testConfig(t, "a", 1)
		config.Secret = ""
		return config
	}
	running := start(t, solo())
	write := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	usedWithout := func(c *Config, names ...string) {
		start(t, *c).stop()
		for _, name := range names {
			if err := os.Remove(filepath.Join(c.DataDir, name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	for want, change := range map[string]func(*Config){
		"is in use by another node": func(c *Config) { c.DataDir = running.config.DataDir },
		"cannot listen for peers":   func(c *Config) { c.RPCAddr = running.RPCAddr() },
		"cannot listen for gossip":  func(c *Config) { c.GossipAddr = running.GossipAddr() },
		"has none to use":           func(c *Config) { c.AcceptedSecret = testSecret },
		"secret is needed":          func(c *Config) { c.BootstrapExpect = 3 },
		"want a host, or host:port": func(c *Config) { c.Secret, c.Join = testSecret, []string{"node:port"} },
		"printable text":            func(c *Config) { c.Name = "a\nb" },
		"has format version 7":      func(c *Config) { write(filepath.Join(c.DataDir, "identity.json"), `{"version": 7, "node": []}`) },
		"no readable identity.json": func(c *Config) { usedWithout(c, "identity.json", "identity.copy.json") },
		"no other node has a copy":  func(c *Config) { usedWithout(c, "metadata/raft.db") },
		"is not writable": func(c *Config) {
			write(filepath.Join(c.DataDir, "file"), "")
			c.DataDir = filepath.Join(c.DataDir, "file", "data")
		},
	} {
		config := solo()
		change(&config)
		n, err := Open(config)
		if err == nil {
			t.Errorf("want an error with %q; Close gives %v", want, n.Close())
		} else if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("want one line with %q, got %q", want, err)
		}
	}
}

func TestCloseWithoutStartFreesEverything(t *testing.T) {
	t.Parallel()
	config := testConfig(t, "a", 1)
	n := open(t, config)
	n.stop()
	if err := n.Metadata.AwaitLease(t.Context()); err == nil {
		t.Error("a closed node has a lease")
	}
	awaitCaughtUp(t, start(t, config))
}

// The last to start is the one that the others name, so they must keep trying.
func TestFoundingWaitsForEverySeed(t *testing.T) {
	t.Parallel()
	seed := open(t, testConfig(t, "c", 3))
	_, port, _ := net.SplitHostPort(seed.GossipAddr())
	a := start(t, testConfig(t, "a", 3, "localhost:"+port))
	b := start(t, testConfig(t, "b", 3, seed.GossipAddr()))
	time.Sleep(300 * time.Millisecond)
	if a.Metadata.Leased() || b.Metadata.Leased() {
		t.Fatal("two nodes have founded a cluster of three")
	}
	if err := seed.Start(); err != nil {
		t.Fatal(err)
	}
	wantMembers(t, a, b, seed)
}

func TestNoFoundingWhileASeedIsSilent(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	n := start(t, testConfig(t, "a", 1, silent.Addr().String()))
	eventually(t, "the node says why it waits", func() bool { return strings.Contains(n.log.String(), "does not answer") })
	if n.folder.Identity().Founders != nil {
		t.Error("the node has pledged to found a cluster")
	}
}

func TestWrongSecretIsOneLine(t *testing.T) {
	t.Parallel()
	a := start(t, testConfig(t, "a", 1))
	config := testConfig(t, "b", 2, a.GossipAddr())
	config.Secret = "another"
	b := start(t, config)
	eventually(t, "b complains", func() bool { return strings.Contains(b.log.String(), "wrong cluster secret") })
	time.Sleep(500 * time.Millisecond) // several more attempts
	if log := a.log.String() + b.log.String(); strings.Count(log, "secret") != 1 {
		t.Errorf("want one line about the secret, got:\n%s", log)
	}
	wantMembers(t, a)
}

func TestRestartOnNewPorts(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[1].record("before")

	// With no seed, a node finds its peers where it last saw them.
	nodes[0] = nodes[0].restart()
	awaitCaughtUp(t, nodes[0])

	for _, n := range nodes {
		n.stop()
	}
	for i := range nodes {
		nodes[i] = nodes[i].restart(seeds(nodes[:i]...)...)
	}
	awaitCaughtUp(t, nodes...)
	wantMembers(t, nodes...)
	for _, n := range nodes {
		if got := n.journal.list(); !slices.Equal(got, []string{"before"}) {
			t.Errorf("%s has a lease and the journal %q", n.Name(), got)
		}
	}
}

func TestWipedNodeReplacesItsOldSelf(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[1].record("before")
	old := nodes[0]
	old.stop()
	nodes[0] = start(t, testConfig(t, "a", 3, seeds(nodes[1:]...)...))
	awaitCaughtUp(t, nodes[0])
	wantMembers(t, nodes...)

	// The newcomer votes in its place: with it, the cluster outlives another node.
	nodes[1].stop()
	if place := nodes[0].record("after"); place != 1 {
		t.Errorf("the second command has place %d", place)
	}

	old.restart(seeds(nodes...)...).wantBanned()
}

func TestLateNodesJoin(t *testing.T) {
	t.Parallel()
	nodes := []*testNode{start(t, testConfig(t, "a", 1))}
	nodes[0].record("first")
	// They are enough to found a cluster of their own, and the last is past the five that vote.
	for _, name := range []string{"b", "c", "d", "e", "f"} {
		nodes = append(nodes, start(t, testConfig(t, name, 3, nodes[0].GossipAddr())))
	}
	awaitCaughtUp(t, nodes...)
	wantMembers(t, nodes...)
	for i, n := range nodes {
		if place := n.record("from %s", n.Name()); place != i+1 {
			t.Errorf("the command of %s has place %d", n.Name(), place)
		}
	}

	twin := start(t, testConfig(t, "b", 0, nodes[0].GossipAddr()))
	eventually(t, "the twin is refused", func() bool { return strings.Contains(twin.log.String(), "belongs to a running member") })
	wantMembers(t, nodes...)
}
