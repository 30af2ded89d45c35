package cluster

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
			n = n.restart()
			if n.ID() != id || n.Incarnation() != incarnation+1 || n.Folder.Damage() != (Damage{Identity: 1}) {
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

// garbleMetadata changes every copy of a text in the database, in place, so that a running node sees it.
func (n *testNode) garbleMetadata(text string) {
	n.t.Helper()
	path := filepath.Join(n.folder.MetadataDir(), "raft.db")
	data, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(data, []byte(text)) {
		n.t.Fatalf("%s does not hold %q: %v", path, text, err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		n.t.Fatal(err)
	}
	defer file.Close()
	for offset := range data {
		if bytes.HasPrefix(data[offset:], []byte(text)) {
			if _, err := file.WriteAt([]byte{^data[offset]}, int64(offset)); err != nil {
				n.t.Fatal(err)
			}
		}
	}
}

func (n *testNode) awaitDamage() {
	n.t.Helper()
	eventually(n.t, "the node has failed", func() bool { return len(n.Failed()) > 0 })
	if err := <-n.Failed(); !strings.Contains(err.Error(), "when the node is restarted, it will fetch the metadata again") {
		n.t.Fatalf("the node has failed with %v", err)
	}
}

// The leader meets the damage when it reads an old entry for a newcomer.
func TestALeaderThatCannotReadAnEntryFailsAndIsRefilledAfterARestart(t *testing.T) {
	t.Parallel()
	leader, others := split(t, startCluster(t, 3))
	want := []string{"the first change", "the second change", "the third change"}
	leader.record("%s", want[0])
	leader.record("%s", want[1])
	leader.garbleMetadata(want[0])

	newcomer := start(t, testConfig(t, "d", 0, seeds(others...)...))
	leader.awaitDamage()
	eventually(t, "the failed node has no lease", func() bool { return !leader.Metadata.Leased() })

	restarted := leader.restart(seeds(others...)...)
	nodes := append(others, newcomer, restarted)
	awaitCaughtUp(t, nodes...)
	restarted.record("%s", want[2])
	for _, n := range nodes {
		eventually(t, n.Name()+" has every change", func() bool { return slices.Equal(n.journal.list(), want) })
	}
	if damage := restarted.Folder.Damage(); damage != (Damage{Metadata: 1}) {
		t.Errorf("the restarted node counts %+v", damage)
	}
}

// The damage comes after the check at the start, so Raft meets it, and would panic if it were told.
func TestASingleNodeThatCannotReadAnEntryFailsAndThenRefusesToStart(t *testing.T) {
	t.Parallel()
	n := start(t, testConfig(t, "a", 1))
	n.record("the first change")
	n.stop()
	n = open(t, n.config)
	n.garbleMetadata("the first change")
	_ = n.Start() // which fails too, if Raft reads the entry that early
	n.awaitDamage()
	if n.Metadata.Leased() || len(n.journal.list()) > 0 {
		t.Errorf("the node has a lease, or the journal %q", n.journal.list())
	}
	n.stop()
	if _, err := Open(n.config); err == nil || !strings.Contains(err.Error(), "no other node has a copy") {
		t.Errorf("the next start gives %v", err)
	}
}
