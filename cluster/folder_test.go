package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func (n *testNode) rewrite(name string, change func([]byte) []byte) {
	n.t.Helper()
	path := filepath.Join(n.config.DataDir, name)
	data, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, change(data), 0o600)
	}
	if err != nil {
		n.t.Fatal(err)
	}
}

func emptied([]byte) []byte { return nil }

func TestEitherCopyOfTheIdentityIsEnough(t *testing.T) {
	t.Parallel()
	n := start(t, testConfig(t, "a", 1))
	id := n.ID()
	otherIncarnation := func(data []byte) []byte { return bytes.Replace(data, []byte(`"run": `), []byte(`"run": 1`), 1) }
	for _, name := range []string{"identity.json", "identity.copy.json"} {
		for _, damage := range []func([]byte) []byte{emptied, otherIncarnation} {
			incarnation := n.Incarnation()
			n.rewrite(name, damage)
			if err := n.folder.Scrub(); err != nil {
				t.Fatal(err)
			}
			n.rewrite(name, damage)
			if n = n.restart(); n.ID() != id || n.Incarnation() != incarnation+1 || n.Folder.Damage() != (Damage{Identity: 1}) {
				t.Fatalf("after damage to %s: incarnation %d of %v, %+v", name, n.Incarnation(), n.ID(), n.Folder.Damage())
			}
		}
	}
}

// Only a and b have the second change. With b's copy lost and a down, c must not get to lead.
func TestANodeThatLostItsMetadataElectsNobodyUntilItIsRefilled(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	a, b, c := nodes[0], nodes[1], nodes[2]
	a.record("one")
	c.stop()
	a.record("two")
	a.stop()
	b.stop()
	b.rewrite("metadata/raft.db", emptied)

	id := b.ID()
	b = b.restart()
	c = c.restart(b.GossipAddr())
	eventually(t, "b and c are linked", func() bool { return b.Peers.Peer(c.ID()).Alive && c.Peers.Peer(b.ID()).Alive })
	time.Sleep(time.Second)
	if b.Metadata.Leased() || c.Metadata.Leased() || c.Metadata.Leading() {
		t.Fatal("a replica that lost its log has helped to elect a leader")
	}

	a = a.restart(b.GossipAddr())
	awaitCaughtUp(t, a, b, c)
	a.stop()
	b.record("three")
	if got := b.journal.list(); !slices.Equal(got, []string{"one", "two", "three"}) || b.ID() != id || b.Folder.Damage().Metadata != 1 {
		t.Errorf("node %v has the journal %q after %+v", b.ID(), got, b.Folder.Damage())
	}
}
