package metadata

import (
	"log/slog"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/cluster/internal/host"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
	"github.com/warrenmq/warren/internal/disk"
)

// newFollower returns a holder with a real store, which follows the leader of a term and has applied entry 1.
func newFollower(t *testing.T, term uint64) *leaseHolder {
	dir, fail := t.TempDir(), func(err error) { t.Error(err) }
	s, err := openStore(Config{Dir: dir, Disk: disk.NewReserve(disk.OS, dir), Fail: fail, Logger: slog.New(slog.DiscardHandler)}, func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.close() })
	m, _ := newTestMachine(fail)
	m.Apply(logOf(1, new(metadatapb.Entry)))
	return &leaseHolder{Group: &Group{store: s, machine: m}, leader: 1, term: term}
}

func TestFollowerAppliesOnlyWhatItAndItsLeaderHaveSyncedInOneTerm(t *testing.T) {
	for name, c := range map[string]struct {
		index, storedIn  uint64 // of an entry of term 1
		leaderOf, synced uint64
		applies          bool
	}{
		"both have synced it":          {2, 1, 1, 2, true},
		"the leader has not synced it": {2, 1, 1, 1, false},
		"a later leader has sent it":   {2, 2, 1, 2, false},
		"a later leader has synced":    {2, 1, 2, 2, false},
		"it would leave a gap":         {3, 1, 1, 3, false},
	} {
		t.Run(name, func(t *testing.T) {
			h := newFollower(t, c.leaderOf)
			h.handleNotice(1, &metadatapb.Notice{Term: c.leaderOf, Synced: c.synced})
			h.applyAccepted()
			if applied := h.machine.position.Load().applied; applied != 1 {
				t.Fatalf("before it has the entry, it has applied %d", applied)
			}
			if err := h.store.SetUint64([]byte(termKey), c.storedIn); err != nil {
				t.Fatal(err)
			}
			if err := h.store.StoreLogs([]*raft.Log{logOf(c.index, new(metadatapb.Entry))}); err != nil {
				t.Fatal(err)
			}
			h.applyAccepted()
			if applied := h.machine.position.Load().applied; (applied == c.index) != c.applies {
				t.Errorf("it has applied %d", applied)
			}
		})
	}
}

func TestLeaderAndFollowerAreAMajorityOfUpToThreeVoters(t *testing.T) {
	a, b, c, d := testVoters[0], testVoters[1], testVoters[2], host.ReplicaID{Node: 4, Number: 1}
	for name, each := range map[string]struct {
		voters []host.ReplicaID
		want   bool
	}{
		"two":                        {[]host.ReplicaID{a, b}, true},
		"three":                      {[]host.ReplicaID{a, b, c}, true},
		"four":                       {[]host.ReplicaID{a, b, c, d}, false},
		"the follower only learns":   {[]host.ReplicaID{a, c}, false},
		"the leader is leaving":      {[]host.ReplicaID{b, c}, false},
		"a replica that it has lost": {[]host.ReplicaID{a, {Node: b.Node, Number: 9}, c}, false},
		"the log cannot be read":     {nil, false},
	} {
		if got := isMajority(each.voters, a, b); got != each.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestReplicaIsReadFromItsRaftID(t *testing.T) {
	for _, id := range []host.ReplicaID{{Node: 1, Number: 1}, {Node: 1<<64 - 1, Number: 12}} {
		if got := replicaOf(raft.ServerID(id.String())); got != id {
			t.Errorf("%v is read as %v", id, got)
		}
	}
}
