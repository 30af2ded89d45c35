package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
)

func (n *testNode) change(change MemberChange, whom *testNode) {
	n.t.Helper()
	if err := n.Members.Change(n.t.Context(), change, whom.ID()); err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) wantBanned() {
	n.t.Helper()
	if err := n.awaitFailure(); !errors.Is(err, mesh.ErrReplaced) {
		n.t.Errorf("%s fails with %v", n.Name(), err)
	}
}

func TestDrainEndsWithARestart(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].change(Drain, nodes[1])
	for _, n := range nodes {
		if got := n.Members.State(nodes[1].ID()); got != (MemberState{Drained: true}) {
			t.Errorf("%s has %+v", n.Name(), got)
		}
	}
	nodes[1] = nodes[1].restart()
	awaitCaughtUp(t, nodes[1])
	for _, n := range nodes {
		eventually(t, "the drain is over", func() bool { return n.Members.State(nodes[1].ID()) == MemberState{WasAway: true} })
	}
}

func TestTimeAwayIsRememberedUntilLeadersAreBalanced(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1)[0]
	want := func(when string, away bool) {
		t.Helper()
		if got := n.Members.State(n.ID()).WasAway; got != away {
			t.Errorf("%s, WasAway is %t", when, got)
		}
	}
	want("at first", false)
	n.change(MarkAway, n)
	want("when marked", true)
	n.change(MarkLeadersBalanced, n)
	want("when balanced", false)
	n = n.restart()
	awaitCaughtUp(t, n)
	want("after a restart", true)
	n.change(MarkLeadersBalanced, n)
	want("when balanced again", false)
}

func TestZoneIsOnRecordWithTheLease(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1)[0]
	for _, zone := range [][2]string{{" Zürich 1\r\n", "Zürich 1"}, {"", ""}} {
		n.config.Zone = zone[0]
		n = n.restart()
		awaitCaughtUp(t, n)
		if got := n.Members.List()[0].Zone; got != zone[1] {
			t.Errorf("the zone %q is on record as %q", zone[0], got)
		}
	}
	for _, zone := range []string{"a\nb", "\xff", strings.Repeat("a", maxNameBytes+1)} {
		config := testConfig(t, "a", 1)
		config.Zone = zone
		if _, err := Open(config); err == nil || !strings.Contains(err.Error(), "printable text") {
			t.Errorf("the zone %q gives %v", zone, err)
		}
	}
}

func TestClusterShrinksToOneStartingWithItsLeader(t *testing.T) {
	t.Parallel()
	leader, others := split(t, startCluster(t, 3))
	last, leaving := others[0], []*testNode{leader, others[1]}
	for _, n := range leaving {
		last.change(Decommission, n)
	}
	if err := last.Members.Change(t.Context(), Decommission, last.ID()); !errors.Is(err, ErrLastMember) {
		t.Errorf("decommissioning the last member gives %v", err)
	}
	eventually(t, "one member is left", func() bool {
		for _, n := range append(leaving, last) {
			last.Members.Expel(n.ID()) // which does nothing to one that stays
		}
		return len(last.Members.List()) == 1
	})
	for _, n := range leaving {
		n.wantBanned()
		n.stop()
	}
	last = last.restart()
	last.record("alone")
	wantMembers(t, last)
}

func TestReleasedLeaseIsNeverRenewed(t *testing.T) {
	t.Parallel()
	leader, others := split(t, startCluster(t, 3))
	others[0].Metadata.ReleaseLease()
	eventually(t, "the lease is gone", func() bool { return !others[0].Metadata.Leased() })
	leader.record("without it")
	time.Sleep(time.Second) // two renewals
	if others[0].Metadata.Leased() {
		t.Error("it has a lease again")
	}
}

func TestForcedNewClusterBansAMajorityThatReturns(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	nodes[0].record("before")
	nodes[0].record("perhaps not yet in its log")
	for _, n := range nodes {
		n.stop()
	}
	apart := open(t, nodes[0].config)
	self, err := apart.Replay()
	if err == nil {
		err = apart.ForceNewCluster(self)
	}
	if err != nil || self.Name != "a" {
		t.Fatalf("%+v: %v", self, err)
	}
	survivor := apart.restart()
	survivor.record("after")
	if got := survivor.journal.list(); got[0] != "before" || !slices.Equal(got, append(apart.journal.list(), "after")) {
		t.Errorf("the journal is %q", got)
	}

	for _, old := range nodes[1:] {
		old.restart(seeds(survivor)...).wantBanned()
	}
	wantMembers(t, survivor)
}

// memberlist never looks for a node that it has given up, so a long partition would last for good.
func TestGossipFindsAPeerThatKnowsNobody(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2)
	config := nodes[0].config // the other's seed
	config.GossipAddr = nodes[0].GossipAddr()
	nodes[0].stop()
	if err := os.Remove(filepath.Join(config.DataDir, "peers.json")); err != nil {
		t.Fatal(err)
	}
	awaitCaughtUp(t, start(t, config))
}
