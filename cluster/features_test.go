package cluster

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/internal/fault"
)

var testFeature = Feature{Name: "the new feature", Level: 2}

func atLevel(level FeatureLevel, config Config) Config {
	config.level = level
	return config
}

// restartAt starts the node's folder again, as a release of another level would.
func (n *testNode) restartAt(level FeatureLevel, peers ...*testNode) *testNode {
	n.t.Helper()
	n.stop()
	config := atLevel(level, n.config)
	config.Join = seeds(peers...)
	return start(n.t, config)
}

func startClusterAt(t *testing.T, levels ...FeatureLevel) (nodes []*testNode) {
	t.Helper()
	for i, level := range levels {
		nodes = append(nodes, start(t, atLevel(level, testConfig(t, string(rune('a'+i)), len(levels), seeds(nodes...)...))))
	}
	awaitCaughtUp(t, nodes...)
	return nodes
}

func awaitLevel(t *testing.T, level FeatureLevel, nodes ...*testNode) {
	t.Helper()
	for _, n := range nodes {
		eventually(t, fmt.Sprintf("%s has level %d", n.Name(), level), func() bool { return n.Features.Level() == level })
	}
}

// wantBehind first commits a change, which would carry or follow any raise that is due.
func (n *testNode) wantBehind(nodes string) {
	n.t.Helper()
	n.record("check")
	want := "the new feature needs feature level 2, and the cluster is at level 1: upgrade " + nodes
	if err := n.Features.Require(testFeature); !fault.Is(err, fault.PreconditionFailed) || err.Error() != want {
		n.t.Errorf("%s gives %v, want %q", n.Name(), err, want)
	}
}

func wantTooOld(t testing.TB, err error) {
	t.Helper()
	if got, ok := errors.AsType[*mesh.LevelError](err); !ok || *got != (mesh.LevelError{Node: 1, Cluster: 2}) {
		t.Errorf("want a refusal of level 1 by level 2, got %v", err)
	}
}

func (n *testNode) awaitFailure() error {
	n.t.Helper()
	select {
	case err := <-n.Failed():
		return err
	case <-time.After(testWait):
		n.t.Fatalf("%s goes on", n.Name())
		return nil
	}
}

func TestRollingUpgradeUnderProposals(t *testing.T) {
	t.Parallel()
	nodes := startClusterAt(t, 1, 1, 1)
	var places sync.Map
	for i, behind := range []string{"b (level 1), c (level 1)", "c (level 1)", ""} {
		others := slices.Delete(slices.Clone(nodes), i, i+1)
		var proposers sync.WaitGroup
		var done atomic.Bool
		for p := range 4 {
			proposers.Go(func() {
				for count := 0; count < 10 || !done.Load(); count++ {
					command := fmt.Sprintf("%d %d %d", i, p, count)
					places.Store(command, others[p%2].record("%s", command))
				}
			})
		}
		nodes[i] = nodes[i].restartAt(2, others...)
		awaitCaughtUp(t, nodes[i])
		done.Store(true)
		proposers.Wait()
		if behind != "" {
			for _, n := range nodes {
				n.wantBehind(behind)
			}
		}
	}

	if level := nodes[2].Features.Level(); level != 2 {
		t.Errorf("the last node has a lease, and the level is %d", level)
	}
	awaitLevel(t, 2, nodes...)
	reported := map[NodeID]FeatureLevel{nodes[0].ID(): 2, nodes[1].ID(): 2, nodes[2].ID(): 2}
	for _, n := range nodes {
		if err := n.Features.Require(testFeature); err != nil || !maps.Equal(n.Features.Reported(), reported) {
			t.Errorf("%s gives %v, with the levels %v", n.Name(), err, n.Features.Reported())
		}
		if lines := strings.Count(n.log.String(), "feature level is raised"); lines != 1 {
			t.Errorf("%s logs the raise %d times", n.Name(), lines)
		}
		n.record("last")
		journal := n.journal.list()
		for command, place := range places.Range {
			if journal[place.(int)] != command {
				t.Fatalf("%s lacks command %q at place %d", n.Name(), command, place)
			}
		}
	}
}

func TestDownMemberHoldsTheLevelBackUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	nodes := startClusterAt(t, 2, 2, 1)
	a, b, c := nodes[0], nodes[1], nodes[2]
	c.stop()
	a = a.restartAt(2, b) // so that a new leader has only the record to go by
	b = b.restartAt(2, a)
	a.wantBehind("c (level 1)")

	a.change(Decommission, c)
	eventually(t, "the level rises", func() bool {
		a.Members.Expel(c.ID())
		b.Members.Expel(c.ID())
		return a.Features.Level() == 2
	})
	wantMembers(t, a, b)
}

func TestRolledBackMemberHoldsTheLevelBack(t *testing.T) {
	t.Parallel()
	nodes := startClusterAt(t, 2, 2, 1)
	nodes[0] = nodes[0].restartAt(1, nodes[1:]...)
	awaitCaughtUp(t, nodes[0])
	nodes[2] = nodes[2].restartAt(2, nodes[:2]...)
	awaitCaughtUp(t, nodes[2])
	nodes[2].wantBehind("a (level 1)")
}

// Its folder knows nothing of the raise, so only a peer can tell it.
func TestMemberThatWasDownForTheRaiseIsRefusedOnAnOlderRelease(t *testing.T) {
	t.Parallel()
	nodes := startClusterAt(t, 2, 2, 1)
	nodes[0].stop()
	nodes[2] = nodes[2].restartAt(2, nodes[1])
	awaitLevel(t, 2, nodes[1:]...)

	old := nodes[0].restartAt(1, nodes[1:]...)
	wantTooOld(t, old.awaitFailure())
	nodes[0] = old.restartAt(2, nodes[1:]...)
	awaitLevel(t, 2, nodes...)
}

func TestNewClusterHasItsFoundersLevelAndRefusesAnOlderNode(t *testing.T) {
	t.Parallel()
	nodes := startClusterAt(t, 2, 3, 2)
	awaitLevel(t, 2, nodes...)
	nodes[2].stop()
	for _, name := range []string{"d", "c"} { // a new node, and a wiped one
		old := start(t, atLevel(1, testConfig(t, name, 0, nodes[0].GossipAddr())))
		wantTooOld(t, old.awaitFailure())
		if old.Folder.Established() {
			t.Errorf("the folder of %s is bound to the cluster", name)
		}
		old.stop()
	}
	nodes[2] = nodes[2].restartAt(2, nodes[0])
	wantMembers(t, nodes...)
}

func TestOwnFolderRefusesAnOlderRelease(t *testing.T) {
	t.Parallel()
	n := startClusterAt(t, 2)[0]
	if level := n.Features.Level(); level != 2 {
		t.Errorf("a lone founder has a lease at level %d", level)
	}
	n.stop()
	_, err := Open(atLevel(1, n.config))
	wantTooOld(t, err)

	removeLevelFile := func() {
		if err := os.Remove(filepath.Join(n.config.DataDir, levelFile)); err != nil {
			t.Fatal(err)
		}
	}
	removeLevelFile()
	n = n.restartAt(1)
	wantTooOld(t, n.awaitFailure()) // by its log

	n = n.restartAt(2)
	n.record("%s", strings.Repeat("x", 1<<20))
	eventually(t, "the journal has a snapshot", func() bool { return n.journal.snapshots.Load() > 0 })
	n.stop()
	removeLevelFile()
	n = open(t, atLevel(1, n.config))
	wantTooOld(t, n.Start()) // by its snapshot
}

func TestForcedNewClusterKeepsItsLevelAndMayRaiseIt(t *testing.T) {
	t.Parallel()
	nodes := startClusterAt(t, 3, 2)
	awaitLevel(t, 2, nodes...)
	nodes[0].record("before")
	for _, n := range nodes {
		n.stop()
	}
	survivor := open(t, nodes[0].config)
	self, err := survivor.Replay()
	if err == nil {
		err = survivor.ForceNewCluster(self)
	}
	if err != nil {
		t.Fatal(err)
	}
	survivor.stop()
	_, err = Open(atLevel(1, survivor.config))
	wantTooOld(t, err)
	awaitLevel(t, 3, survivor.restartAt(3))
}

func TestSectionOfAFeatureTakesNoCommandBeforeItsLevel(t *testing.T) {
	t.Parallel()
	a := open(t, atLevel(2, testConfig(t, "a", 2)))
	a.Metadata.MountFeature(testFeature, "later", new(journal))
	if err := a.Start(); err != nil {
		t.Fatal(err)
	}
	b := start(t, atLevel(1, testConfig(t, "b", 2, a.GossipAddr())))
	awaitCaughtUp(t, a, b)
	if _, err := a.Metadata.Propose(t.Context(), "later", nil); err == nil || !strings.Contains(err.Error(), "needs feature level 2") {
		t.Errorf("the proposal gives %v", err)
	}
}
