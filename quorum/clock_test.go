package quorum

import (
	"testing"
	"time"
)

// setClocks sets every node's clock off by skew, and waits until they go by it.
func (nodes trio) setClocks(t *testing.T, skew time.Duration) {
	t.Helper()
	for _, n := range nodes {
		n.skew.Store(int64(skew))
	}
	for _, n := range nodes {
		waitUntil(t, "the cluster's clock follows", func() bool { return (time.Until(n.node.Peers.Now()) - skew).Abs() < time.Minute })
	}
}

func TestTimersGoOnWhenAllClocksAreCorrected(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	q := c.queue("q")
	nodes.setClocks(t, 2*time.Hour)
	c.send(q, "expires across the correction", "expiration", 3000)
	c.send(q, "outlasts the test", "expiration", 3_600_000)
	c.confirmed()

	nodes.setClocks(t, 0)
	due := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	c.send(q, "expires after it", "expiration", 100)
	c.send(q, "is due soon", "x-deliver-at", time.Now().Add(300*time.Millisecond))
	c.send(q, "is due in an hour", "x-deliver-at", due)
	c.confirmed()
	nodes.awaitReport(t, q, "the timers have run", func(r Report) bool { return r.Dropped["expired"] == 2 && r.Ready == 2 })
	wantBodies(t, c.page(q, StateReady), "outlasts the test", "is due soon")
	if delayed := c.page(q, StateDelayed); len(delayed) != 1 || delayed[0].Due.Sub(due).Abs() > time.Minute {
		t.Errorf("got %+v, want one that is due at %v", delayed, due)
	}
}
