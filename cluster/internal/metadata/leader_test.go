package metadata

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/internal/disk"
)

// startLoneLeader returns the group of a cluster of one node, with the section "tape" mounted.
func startLoneLeader(t *testing.T, section Section) *Group {
	t.Helper()
	keys, keysErr := mesh.DeriveKeys("")
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(keysErr, listenErr); err != nil {
		t.Fatal(err)
	}
	dir, logger := t.TempDir(), slog.New(slog.DiscardHandler)
	m := mesh.New(mesh.Config{Self: 1, Incarnation: 1, Keys: keys, Listener: listener, Logger: logger})
	t.Cleanup(m.Close)
	h := host.New(m, logger)
	t.Cleanup(h.Close)
	g, err := Open(Config{
		Dir: dir, Name: "a", Incarnation: 1, Disk: disk.NewReserve(disk.OS, dir), Mesh: m, Host: h,
		Fail: func(err error) { t.Error(err) }, Logger: logger,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	g.Mount("tape", section)
	m.Start()
	if err := g.Start([]Member{{ID: 1, Name: "a"}}); err != nil {
		t.Fatal(err)
	}
	if err := g.AwaitLease(t.Context()); err != nil {
		t.Fatal(err)
	}
	return g
}

// A gatedTape holds up the command "first" until it is released.
type gatedTape struct {
	tape
	reached, release chan struct{}
}

func (g *gatedTape) Apply(index uint64, command []byte) ([]byte, error) {
	if string(command) == "first" {
		close(g.reached)
		<-g.release
	}
	return g.tape.Apply(index, command)
}

func TestAllWaitingChangesShareOneEntry(t *testing.T) {
	const waiting = 200
	section := &gatedTape{reached: make(chan struct{}), release: make(chan struct{})}
	g := startLoneLeader(t, section)
	var proposers sync.WaitGroup
	propose := func(command string) {
		proposers.Go(func() {
			if _, err := g.Propose(t.Context(), "tape", []byte(command)); err != nil {
				t.Error(err)
			}
		})
	}
	before := g.machine.position.Load().applied
	propose("first")
	<-section.reached
	for range waiting {
		propose("later")
	}
	pending := func() int {
		g.proposals.mu.Lock()
		defer g.proposals.mu.Unlock()
		return len(g.proposals.pending)
	}
	for pending() <= waiting {
		time.Sleep(time.Millisecond)
	}
	close(section.release)
	proposers.Wait()
	if entries := g.machine.position.Load().applied - before; entries != 2 {
		t.Errorf("one change and %d that waited for it took %d entries", waiting, entries)
	}
}

func TestNothingUnknownIsProposed(t *testing.T) {
	section := new(tape)
	g := startLoneLeader(t, section)
	if err := g.ChangeMembers(t.Context(), MemberChange(99), 1); err == nil || !strings.Contains(err.Error(), "kind 99") {
		t.Errorf("an unknown change gives %v", err)
	}
	// A peer forwards these. Any of them would stop the machine if it reached the log.
	for _, p := range []*metadatapb.Proposal{
		{Node: 2, Section: "later"},
		{Node: 2, Section: memberStatesSection, Command: []byte{0xff}},
		withUnknownField(&metadatapb.Proposal{Node: 2, Section: "tape"}),
	} {
		g.receive(2, marshal(&metadatapb.Message{Kind: &metadatapb.Message_Proposal{Proposal: p}}))
	}
	if _, err := g.Propose(t.Context(), "tape", []byte("good")); err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := section.Snapshot()(&text); err != nil || text.String() != "1:good " {
		t.Errorf("the section holds %q: %v", text.String(), err)
	}
}

func TestCommonLevel(t *testing.T) {
	members := []Member{{ID: 1, Level: 3}, {ID: 2, Level: 2}}
	for name, c := range map[string]struct {
		handshakes map[mesh.NodeID]mesh.FeatureLevel
		want       mesh.FeatureLevel
	}{
		"members that are down count by their records": {nil, 2},
		"an upgrade counts only once it is on record":  {map[mesh.NodeID]mesh.FeatureLevel{1: 3, 2: 3}, 2},
		"a rollback counts from its handshake on":      {map[mesh.NodeID]mesh.FeatureLevel{1: 1, 2: 2}, 1},
	} {
		if got := commonLevel(members, func(id mesh.NodeID) mesh.Peer { return mesh.Peer{Level: c.handshakes[id]} }); got != c.want {
			t.Errorf("%s: got level %d, want %d", name, got, c.want)
		}
	}
}
