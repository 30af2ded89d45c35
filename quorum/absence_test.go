package quorum

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/quorum/internal/spill"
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
		"most voters are heard":          {[]cluster.Peer{heard, heard, heard, silent, silent, silent}, nil, ids{3, 4, 5}},
	} {
		var members []cluster.Member
		for id := range c.peers {
			members = append(members, cluster.Member{ID: cluster.NodeID(id)})
		}
		before := map[cluster.NodeID]bool{}
		for _, id := range c.before {
			before[id] = true
		}
		got := absentNodes(before, members, members[:min(len(members), 5)], func(id cluster.NodeID) cluster.Peer { return c.peers[id] })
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
	body, l := strings.Repeat("x", messageBytes), c.client.lane(busy)
	for range 3 * maxExcusedBytes / 2 / messageBytes {
		c.send(busy, body)
	}
	c.confirmed()
	// Under load the grace may have run out by now, and with it the queue.
	if usage := spillUsage(l); c.client.node.Peers.Peer(busy.Home).Silent < replica.Grace/2 {
		if l.over.Load() || l.givenUp.Load() {
			t.Error("a queue was deleted whose node may only have paused")
		}
		if usage.Memory+usage.Disk < maxExcusedBytes || usage.Memory > 40<<20 {
			t.Errorf("the lane keeps %+v", usage)
		}
	}
	for _, q := range []*router.Queue{busy, quiet} {
		c.client.reconciler.Remove(q.ID)
	}
	waitUntil(t, "nothing of the queues is counted any more", func() bool {
		return l.over.Load() && c.client.unanswered.bytes.Load() == 0 && c.client.copies.bytes.Load() == 0
	})
}

func spillUsage(l *lane) spill.Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.out.spillLog == nil {
		return spill.Usage{}
	}
	return l.out.spillLog.Usage()
}

func TestExcusedMessagesArriveInOrderFromDisk(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := nodes[1].connect(t).declared(router.QueueDeclaration{Name: "paused"})
	bodies := c.fill(q, 3)
	l := c.client.lane(q)
	stall(l)

	send := func(count int) {
		for i := range count {
			body := fmt.Sprint(len(bodies), strings.Repeat("x", []int{0, 3000, 500_000}[i%3]))
			bodies = append(bodies, body)
			c.send(q, body)
			l.excuse()
		}
	}
	send(240)
	waitUntil(t, "some of it is on disk", func() bool { return spillUsage(l).Disk > 0 })
	l.attach()
	send(30) // while the answers come
	c.confirmed()
	wantBodies(t, c.exported(q), bodies...)
	waitUntil(t, "nothing is kept any more", func() bool { return spillUsage(l) == spill.Usage{} && c.client.unanswered.bytes.Load() == 0 })

	// The queue must not go on without a message that the disk has lost.
	stall(l)
	c.send(q, strings.Repeat("x", excusedBatchBytes))
	l.excuse()
	l.mu.Lock()
	l.out.spillLog.Free(l.out.batches[0].first)
	l.mu.Unlock()
	l.attach()
	waitUntil(t, "the queue is gone", func() bool { return c.client.router.View().Removed(q.ID) })
}

// stall makes a lane send nothing until it is attached again, as if its queue's node had paused.
func stall(l *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out.rewind()
	l.out.stream = nil
}
