package quorum

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

func TestAbsentNodes(t *testing.T) {
	heard, late := cluster.Peer{Alive: true}, cluster.Peer{Alive: true, Silent: 400 * time.Millisecond}
	broken, silent := cluster.Peer{Silent: 100 * time.Millisecond}, cluster.Peer{Silent: time.Second}
	type ids = []cluster.NodeID
	for name, c := range map[string]struct {
		peers        []cluster.Peer // by ID; this node is the first
		before, want ids
	}{
		"one is silent":                  {[]cluster.Peer{heard, heard, silent}, nil, ids{2}},
		"a link has just broken":         {[]cluster.Peer{heard, heard, broken}, nil, nil},
		"this node is cut off":           {[]cluster.Peer{heard, silent, silent}, nil, nil},
		"this node is about to find out": {[]cluster.Peer{heard, late, silent}, nil, nil},
		"a late ping changes nothing":    {[]cluster.Peer{heard, late, silent}, ids{2}, ids{2}},
		"it has returned":                {[]cluster.Peer{heard, heard, heard}, ids{2}, nil},
		"two of five are silent":         {[]cluster.Peer{heard, silent, heard, silent, heard}, nil, ids{1, 3}},
	} {
		var members []cluster.Member
		for id := range c.peers {
			members = append(members, cluster.Member{ID: cluster.NodeID(id)})
		}
		before := map[cluster.NodeID]bool{}
		for _, id := range c.before {
			before[id] = true
		}
		got := absentNodes(before, members, func(id cluster.NodeID) cluster.Peer { return c.peers[id] })
		if !slices.Equal(slices.Sorted(maps.Keys(got)), c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTemporaryQueuesOfAStoppedNode(t *testing.T) {
	nodes := startTrio(t)
	c, owner := nodes[0].connect(t), nodes[1].connect(t)
	busy := owner.declared(router.QueueDeclaration{Name: "busy"})
	quiet := owner.declared(router.QueueDeclaration{Name: "quiet"})
	local := c.declared(router.QueueDeclaration{Name: "local"})
	nodes[1].stop()

	needing := func(queues ...*router.Queue) *Publication {
		p := toAll(queues, "needs a queue")
		p.NeedsQueue = true
		return p
	}
	succeed(t, c.Publish(c.ctx, needing(busy, quiet), c, 1))
	c.Flush()
	waitUntil(t, "a message that has no other queue is refused", func() bool { return c.refused.Load() == 1 })
	c.refused.Store(0)
	succeed(t, c.Publish(c.ctx, needing(busy, local), c, 2))
	c.confirmed()

	tx := c.Begin()
	succeed(t, tx.Publish(needing(quiet)))
	if err := tx.Commit(c.ctx); !fault.Is(err, fault.PreconditionFailed) {
		t.Errorf("a commit whose message has no other queue: got %v", err)
	}

	const messageBytes = 1 << 20
	body, kept := strings.Repeat("x", messageBytes), &c.client.absences.excusedBytes
	for range 3 * maxExcusedBytes / 2 / messageBytes {
		c.send(busy, body)
		if kept.Load() > maxExcusedBytes+connBytes+2*messageBytes {
			t.Fatalf("%d MiB are kept", kept.Load()>>20)
		}
	}
	c.confirmed()
	waitUntil(t, "the queue that has missed messages is gone", func() bool { return c.client.router.View().Removed(busy.ID) })
	waitUntil(t, "nothing of it is counted any more", func() bool {
		return c.client.unanswered.bytes.Load() == 0 && c.client.copies.bytes.Load() == 0 && kept.Load() < messageBytes
	})
}
