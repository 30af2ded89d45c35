//go:build unix

package e2e

import (
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// The node is frozen first. Had anything waited until its queue ended, that queue would deliver nothing after the thaw.
func TestQueueThatEndsWithItsNodeHoldsUpAndRefusesNothing(t *testing.T) {
	t.Parallel()
	e, c := own(t)
	ch, owner := e.Chan(0), e.Chan(2)
	fallback := ch.Exchange("fanout", nil)
	both, alone, guarded := ch.Exchange("fanout", nil), ch.Exchange("fanout", nil), ch.Exchange("fanout", Table{"alternate-exchange": fallback})
	unguarded := ch.Exchange("fanout", Table{"alternate-exchange": ch.Exchange("fanout", nil)}) // whose alternate has no queue
	durable, caught := ch.BoundQueue(both, "", nil), ch.BoundQueue(fallback, "", nil)
	exclusive, err := owner.QueueDeclare("", false, false, true, false, nil)
	e.Must(err)
	for _, x := range []string{both, alone, guarded, unguarded} {
		owner.Bind(exclusive.Name, x, "", nil)
	}
	subscriber, tx := owner.SubNoAck(exclusive.Name), e.Chan(0)
	e.Must(tx.Tx())

	c.Nodes[2].Freeze()
	e.True(ch.Offer(both, "", true, Text("1")), "a message that the durable queue has was nacked")
	e.Must(tx.Publish(both, "", true, false, Text("2")))
	e.Must(tx.TxCommit())
	ch.Pub(alone, "", "3")
	e.True(!ch.Routes(alone, "", nil), "a mandatory message that no queue can take was not returned")
	ch.Pub(guarded, "", "to the alternate")
	ch.Pub(unguarded, "", "kept")
	e.True(!ch.Routes(unguarded, "", nil), "a mandatory message that the alternate cannot place was not returned")

	c.Nodes[2].Thaw()
	subscriber.Gets("1", "2", "3", "kept")
	c.Nodes[2].AwaitReady()
	ch.Pub(both, "", "4")
	subscriber.Gets("4")

	c.Nodes[2].Kill()
	ch.Pub(both, "", "5")
	ch.Holds(durable, "1", "2", "4", "5")
	ch.Holds(caught, "to the alternate")
}
