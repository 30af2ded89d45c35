package quorum

import (
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// The queue outlives its last consumer only for a parked message. Whoever declares it then expects a new one.
func TestDeclaringCallsOffAnAutoDeleteThatWaits(t *testing.T) {
	t.Parallel()
	nodes := startTrio(t)
	c := nodes[0].connect(t)
	d := router.QueueDeclaration{Name: "q", Durable: true, AutoDelete: true, Arguments: field.Table{
		{Name: "x-dead-letter-exchange", Value: field.String("")}, {Name: "x-dead-letter-routing-key", Value: field.String("dead")},
	}}
	q := c.declared(d)
	c.send(q, "parked", "expiration", 0)
	c.confirmed()
	nodes.awaitReport(t, q, "the dead letter is parked", func(r Report) bool { return r.Parked == 1 })
	consumer, err := c.Consume(c.ctx, q, Subscription{}, new(get))
	succeed(t, err)
	succeed(t, consumer.Cancel(c.ctx))

	c.declared(d)
	c.send(q, "confirmed since")
	c.confirmed()
	dead := c.declared(router.QueueDeclaration{Name: "dead", Durable: true})
	nodes.awaitReport(t, dead, "the dead letter has arrived", func(r Report) bool { return r.Ready == 1 })
	waitUntil(t, "the queue has let go of it", func() bool { return len(c.page(q, StateForwarding)) == 0 })
	wantBodies(t, c.page(q, StateReady), "confirmed since")
}
