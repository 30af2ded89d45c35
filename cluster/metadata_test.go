package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestAnsweredChangeIsOnEveryLeasedNode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	var proposers sync.WaitGroup
	for _, proposer := range nodes {
		proposers.Go(func() {
			for i := range 50 {
				place := proposer.record("%s %d", proposer.Name(), i)
				for _, n := range nodes {
					if n.Metadata.Leased() && len(n.journal.list()) <= place {
						t.Errorf("%s has a lease, and lacks change %d", n.Name(), place)
					}
				}
			}
		})
	}
	proposers.Wait()
}

func TestStuckNodeLosesItsLeaseBeforeAChangeIsAnswered(t *testing.T) {
	t.Parallel()
	leader, others := split(t, startCluster(t, 3))
	stuck := others[0]
	stuck.journal.mu.Lock()
	leader.record("one")
	leased := stuck.Metadata.Leased()
	others[1].record("two")
	stuck.journal.mu.Unlock()
	if leased {
		t.Error("a change was answered while a node that lacks it had a lease")
	}
	if err := stuck.Metadata.AwaitLease(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := stuck.journal.list(); len(got) != 2 {
		t.Errorf("the node has a lease again, and the journal %q", got)
	}
}

func TestLeaderWithoutMajorityLosesItsLease(t *testing.T) {
	t.Parallel()
	leader, others := split(t, startCluster(t, 3))
	others[0].stop()
	others[1].stop()
	eventually(t, "the lease ends", func() bool { return !leader.Metadata.Leased() })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := leader.Metadata.Propose(ctx, "journal", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a proposal without a majority gives %v", err)
	}
}

func TestProposalsTakeEffectOnceAcrossLeaders(t *testing.T) {
	t.Parallel()
	leader, others := split(t, startCluster(t, 3))
	var (
		proposers sync.WaitGroup
		done      atomic.Bool
		places    sync.Map
	)
	for p := range 16 {
		proposers.Go(func() {
			for i := 0; !done.Load(); i++ {
				command := fmt.Sprintf("%d %d", p, i)
				places.Store(command, others[p%2].record("%s", command))
			}
		})
	}
	grow := func() {
		n := len(others[0].journal.list())
		eventually(t, "the journal grows", func() bool { return len(others[0].journal.list()) > n+100 })
	}
	grow()
	leader.stop()
	grow()
	done.Store(true)
	proposers.Wait()

	back := leader.restart(seeds(others...)...)
	awaitCaughtUp(t, back)
	journal, proposed := back.journal.list(), 0
	for command, place := range places.Range {
		proposed++
		if place.(int) >= len(journal) || journal[place.(int)] != command {
			t.Errorf("command %q was answered with place %d, and is not there", command, place)
		}
	}
	if len(journal) != proposed {
		t.Errorf("%d proposals made %d changes", proposed, len(journal))
	}
	for _, n := range others {
		if !slices.Equal(n.journal.list(), journal) {
			t.Errorf("the journal of %s differs", n.Name())
		}
	}
}

func TestSnapshotServesARestartAndANewcomer(t *testing.T) {
	t.Parallel()
	a := start(t, testConfig(t, "a", 1))
	// Enough entries that Raft compacts some away, and then enough bytes for a snapshot.
	for i := range 1100 {
		a.record("%d", i)
	}
	a.record("%s", strings.Repeat("x", 1<<20))
	eventually(t, "there is a snapshot", func() bool { return hasSnapshot(a) })
	a.record("last")
	want := a.journal.list()

	a = a.restart()
	b := start(t, testConfig(t, "b", 0, a.GossipAddr()))
	awaitCaughtUp(t, a, b)
	for _, n := range []*testNode{a, b} {
		if got := n.journal.list(); !slices.Equal(got, want) || n.journal.restores != 1 {
			t.Errorf("%s has %d of %d commands after %d restores", n.Name(), len(got), len(want), n.journal.restores)
		}
	}
}

func hasSnapshot(n *testNode) bool {
	// Only a snapshot holds the journal as JSON.
	data, _ := os.ReadFile(filepath.Join(n.folder.MetadataDir(), "raft.snapshot"))
	return bytes.Contains(data, []byte(`["0","1",`))
}

func BenchmarkProposeInSeries(b *testing.B) {
	leader, others := split(b, startCluster(b, 3))
	for name, n := range map[string]*testNode{"leader": leader, "follower": others[0]} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				n.record("change")
			}
		})
	}
}

func BenchmarkFirstLeaseAfterRestart(b *testing.B) {
	nodes := startCluster(b, 3)
	for b.Loop() {
		b.StopTimer()
		for i, n := range nodes {
			n.stop()
			config := n.config
			config.RPCAddr, config.GossipAddr = n.RPCAddr(), n.GossipAddr()
			nodes[i] = open(b, config)
		}
		b.StartTimer()
		for _, n := range nodes {
			if err := n.Start(); err != nil {
				b.Fatal(err)
			}
		}
		awaitCaughtUp(b, nodes...)
	}
}
