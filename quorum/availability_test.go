package quorum

import (
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

func TestQueueWithNoReplicaUpIsStoppedAndKeepsItsDepth(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c, others := nodes[0].connect(t), nodes[1:]
	alone, replicated := c.queue("alone", "x-quorum-initial-group-size", 1), c.queue("replicated")
	c.fill(alone, 7)
	for _, n := range others {
		waitUntil(t, "the depth is told", func() bool { return n.Availability.LastKnown(alone).Ready == 7 })
	}

	nodes[0].stop()
	speakers := 0
	for _, n := range others {
		waitUntil(t, "a queue is stopped", func() bool {
			if _, stopped := n.Availability.StoppedSince(replicated.ID); stopped {
				t.Fatal("an election counts as a stop")
			}
			stopped, complete := n.Availability.Stopped()
			return complete && len(stopped) == 1 && stopped[0].ID == alone.ID
		})
		if n.Availability.SpeaksFor(alone) {
			speakers++
		}
		if ready := n.Availability.LastKnown(alone).Ready; ready != 7 {
			t.Errorf("the stopped queue is taken to hold %d messages", ready)
		}
	}
	if speakers != 1 {
		t.Errorf("%d nodes speak for the stopped queue", speakers)
	}
}

func TestLeaderServesUntilItResignsOrItsNewStreamIsSilent(t *testing.T) {
	const queue, node, other = router.QueueID(1), cluster.NodeID(10), cluster.NodeID(11)
	l := &Leaders{router: idleRouter(t), known: map[router.QueueID]leadership{}}
	for i, step := range []struct {
		do   func()
		want cluster.NodeID
	}{
		{func() { l.learn(queue, node, 2, false) }, node},
		{func() { l.doubt(other) }, node},
		{func() { l.doubt(node) }, 0},
		{func() { l.learn(queue, node, 2, false) }, node},
		{func() { l.learn(queue, other, 1, true) }, node},
		{func() { l.learn(queue, node, 2, true) }, 0},
		{func() { l.learn(queue, node, 2, false) }, 0}, // the resignation has overtaken it
		{func() { l.learn(queue, other, 3, false) }, other},
	} {
		step.do()
		if got := l.serving(queue); got != step.want {
			t.Fatalf("after step %d node %d serves, not %d", i, got, step.want)
		}
	}
}

// idleRouter is that of a node which never starts.
func idleRouter(t *testing.T) *router.Router {
	node, err := cluster.Open(cluster.Config{Name: "idle", DataDir: t.TempDir(), RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0", Secret: "a secret for one node"})
	succeed(t, err)
	t.Cleanup(func() { succeed(t, node.Close()) })
	return router.Mount(node.Metadata, node.Features)
}
