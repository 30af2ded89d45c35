package quorum

import (
	"fmt"
	"testing"
	"time"

	"github.com/warrenmq/warren/router"
)

func (c *trioClient) findsNothing(q *router.Queue) bool {
	d, _, ok, err := c.Get(c.ctx, q, false)
	succeed(c.t, err)
	if ok {
		c.finish(Ack, d)
	}
	return !ok
}

// entriesOf counts the entries that so many gets add to the log of a queue that the first node leads.
func (nodes trio) entriesOf(t *testing.T, c *trioClient, q *router.Queue, gets int) uint64 {
	waitUntil(t, "the replica has started", func() bool { return nodes[0].replicas.Get(q.ID) != nil }) // a declare does not wait for that
	leader := nodes[0].replicas.Get(q.ID)
	before := leader.Applied()
	for range gets {
		if !c.findsNothing(q) {
			t.Fatal("an empty queue had a message")
		}
	}
	return leader.Applied() - before
}

func TestPolling(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	owner := nodes[0].connect(t)
	for i, poller := range []*trioClient{owner, nodes[1].connect(t)} {
		q := owner.queue(fmt.Sprint(i))
		// A node that is short of CPU is not sure that it still leads, and writes again.
		waitUntil(t, "an idle poller writes nothing", func() bool { return nodes.entriesOf(t, poller, q, 20) == 0 })

		other := nodes[2].connect(t)
		for range 20 {
			other.send(q, "confirmed through another node")
			other.confirmed()
			if poller.findsNothing(q) || !poller.findsNothing(q) {
				t.Fatal("a poller has missed a confirmed message, or has had it twice")
			}
			poller.send(q, "its own, unconfirmed")
			if poller.findsNothing(q) || !poller.findsNothing(q) {
				t.Fatal("a poll has passed its connection's publish")
			}
			poller.confirmed()
		}
	}

	expiring := owner.queue("expiring", "x-expires", int(time.Hour.Milliseconds()))
	owner.findsNothing(expiring)
	if entries := nodes.entriesOf(t, owner, expiring, 5); entries < 5 {
		t.Errorf("only %d of 5 gets have renewed x-expires", entries)
	}
}
