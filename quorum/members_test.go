package quorum

import (
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
)

func TestReplicaIsReplacedAndItsDataFreed(t *testing.T) {
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := c.queue("")
	bodies := c.fill(q, 100)
	for _, n := range nodes {
		old, _ := q.ReplicaOn(n.node.ID())
		n.reconciler.Replace(q.ID, old)
		waitUntil(t, "only the new replica has data", func() bool {
			self, _ := n.router.View().QueueByID(q.ID).ReplicaOn(n.node.ID())
			return self != old && slices.Equal(n.reconciler.Stored(q.ID), []cluster.ReplicaID{self})
		})
	}
	wantBodies(t, c.exported(q), bodies...)
}

func TestSteppedClockBringsNothingEarlyAndNoElection(t *testing.T) {
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := c.queue("")
	c.send(q, "delayed", "x-deliver-at", time.Now().Add(10*time.Minute))
	c.send(q, "expiring", "expiration", "600000")
	c.confirmed()
	before := nodes.awaitReport(t, q, "both are stored", func(r Report) bool { return r.Published == 2 })
	for i, step := range []time.Duration{time.Hour, -time.Hour} {
		nodes[0].skew.Store(int64(step))   // the leader's
		time.Sleep(300 * time.Millisecond) // three pings
		c.fill(q, 1)
		r := nodes.awaitReport(t, q, "an entry is stamped", func(r Report) bool { return r.Published == uint64(3+i) })
		if r.Term != before.Term || r.Delayed != 1 || r.Ready != uint64(2+i) {
			t.Errorf("after a step of %v: %+v", step, r)
		}
	}
}

func TestNodeLearnsOfALeaderElectedBeforeItsAdmission(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	newcomer := startNode(t, "node2", nodes[0].node.GossipAddr()) // not admitted while its namesake runs
	waitUntil(t, "it is linked", func() bool { return nodes[0].node.Peers.Peer(newcomer.node.ID()).Alive })
	q := nodes[0].connect(t).queue("", "x-quorum-initial-group-size", 1)
	nodes.awaitReport(t, q, "the queue has a leader", func(Report) bool { return true })
	nodes[2].stop()
	bodies := newcomer.connect(t).fill(q, 1)
	wantBodies(t, nodes[0].connect(t).exported(q), bodies...)
}
