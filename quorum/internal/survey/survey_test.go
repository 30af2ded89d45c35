package survey

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

func TestAssess(t *testing.T) {
	type ids = []cluster.ReplicaID
	old := func(node cluster.NodeID) cluster.ReplicaID { return cluster.ReplicaID{Node: node, Number: 1} }
	later := func(node cluster.NodeID) cluster.ReplicaID { return cluster.ReplicaID{Node: node, Number: 9} }
	a, b, c, d, e := old(1), old(2), old(3), old(4), old(5)
	three, five := ids{a, b, c}, ids{a, b, c, d, e}
	holds := func(id cluster.ReplicaID, term, index uint64, voters ids) Copy {
		return Copy{Replica: id, State: Running, Term: term, Index: index, Voters: voters, LastChange: 1}
	}
	empty := func(id cluster.ReplicaID) Copy { return Copy{Replica: id, State: Running} }
	suspect := Copy{Replica: b, State: Suspect, Term: 2, Index: 99, LastChange: 1}
	replaced := router.Queue{Replicas: ids{a, later(6), later(7)}, Leaving: ids{b, c}}

	for name, test := range map[string]struct {
		record router.Queue
		copies []Copy
		gone   []cluster.NodeID
		cause  Cause
		best   cluster.ReplicaID
		down   []cluster.NodeID
	}{
		"a follower hears a leader": {router.Queue{Replicas: three}, []Copy{{Replica: a, State: Running, Led: true}}, nil, HasLeader, cluster.ReplicaID{}, []cluster.NodeID{2, 3}},
		"two of three run":          {router.Queue{Replicas: three}, []Copy{holds(a, 2, 5, three), holds(b, 2, 6, three)}, nil, Electing, b, []cluster.NodeID{3}},
		"a node is starting":        {router.Queue{Replicas: three}, []Copy{{Replica: a}}, []cluster.NodeID{2, 3}, Electing, cluster.ReplicaID{}, nil},
		"two are down":              {router.Queue{Replicas: three}, []Copy{holds(a, 2, 5, three)}, nil, MajorityDown, a, []cluster.NodeID{2, 3}},
		"all are down":              {router.Queue{Replicas: three}, nil, nil, MajorityDown, cluster.ReplicaID{}, []cluster.NodeID{1, 2, 3}},
		"two are wiped": {
			replaced, []Copy{holds(a, 2, 5, three), empty(later(6)), empty(later(7))}, []cluster.NodeID{2, 3}, MajorityLost, a, nil,
		},
		"one is wiped and one down": {
			router.Queue{Replicas: ids{a, later(6), c}, Leaving: ids{b}}, []Copy{holds(a, 2, 5, three), empty(later(6))}, []cluster.NodeID{2}, MajorityDown, a, []cluster.NodeID{3},
		},
		"the group may have moved to nodes that are down": {
			replaced, []Copy{holds(a, 2, 5, three)}, []cluster.NodeID{2, 3}, MajorityDown, a, []cluster.NodeID{6, 7},
		},
		"a later term beats a longer log": {
			router.Queue{Replicas: five}, []Copy{holds(a, 2, 50, five), holds(b, 3, 7, five)}, []cluster.NodeID{3, 4, 5}, MajorityLost, b, nil,
		},
		"the node that is down cannot make a majority": {
			router.Queue{Replicas: five}, []Copy{holds(a, 2, 5, five)}, []cluster.NodeID{3, 4, 5}, MajorityLost, a, []cluster.NodeID{2},
		},
		"an unreadable copy promises no leader": {
			router.Queue{Replicas: three}, []Copy{holds(a, 2, 5, three), {Replica: b, State: Unreadable}}, []cluster.NodeID{3}, CopyUnreadable, a, nil,
		},
		"a majority does without an unreadable copy": {
			router.Queue{Replicas: three}, []Copy{holds(a, 2, 5, three), {Replica: b, State: Unreadable}, holds(c, 2, 5, three)}, nil, Electing, a, nil,
		},
		"a sound copy beats a suspect one": {router.Queue{Replicas: three}, []Copy{suspect, holds(a, 2, 5, three)}, []cluster.NodeID{3}, MajorityLost, a, nil},
		"a suspect copy beats none":        {router.Queue{Replicas: three}, []Copy{suspect, {Replica: a, State: Damaged}}, []cluster.NodeID{3}, MajorityLost, b, nil},
		"only empty replicas are left": {
			router.Queue{Replicas: ids{later(6), later(7), later(8)}, Leaving: three}, []Copy{empty(later(6)), empty(later(7)), empty(later(8))},
			[]cluster.NodeID{1, 2, 3}, NoCopy, cluster.ReplicaID{}, nil,
		},
	} {
		got := Assess(&test.record, test.copies, func(node cluster.NodeID) bool { return !slices.Contains(test.gone, node) })
		var best cluster.ReplicaID
		if got.Best != nil {
			best = got.Best.Replica
		}
		if got.Cause != test.cause || best != test.best || !slices.Equal(got.Down, test.down) {
			t.Errorf("%s: cause %d, best %v and down %v; want %d, %v and %v", name, got.Cause, best, got.Down, test.cause, test.best, test.down)
		}
	}
}
