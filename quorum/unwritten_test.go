package quorum

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/router"
)

// An inbox stands for a connection's writer. It keeps its consumers' deliveries until they are taken.
type inbox struct {
	mu         sync.Mutex
	deliveries []Delivery
}

func (in *inbox) Deliver(deliveries []Delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.deliveries = append(in.deliveries, deliveries...)
}

func (*inbox) Cancelled() {}

func (in *inbox) take() []Delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.deliveries
	in.deliveries = nil
	return taken
}

func (c *trioClient) subscribe(q *router.Queue, in *inbox) *Consumer {
	c.t.Helper()
	consumer, err := c.Consume(c.ctx, q, Subscription{Prefetch: router.Unlimited}, in)
	succeed(c.t, err)
	return consumer
}

func TestDeliveriesWaitForAConnectionThatDoesNotRead(t *testing.T) {
	const width, messageBytes = 12, 1 << 20
	nodes := startTrio(t)
	publisher, slow, in := nodes[0].connect(t), nodes[0].connect(t), new(inbox)
	queues := slices.Concat(publisher.queues("here", width/2), nodes[1].connect(t).queues("there", width/2-1))
	queues = append(queues, publisher.declared(router.QueueDeclaration{Name: "temporary"}))
	for _, q := range queues {
		slow.subscribe(q, in)
	}
	shared := publisher.queue("shared")
	cancelled := slow.subscribe(shared, in)
	slow.client.unwritten.Add(nodeUnwrittenBytes) // as if other clients did not read either

	bodies := []string{strings.Repeat("x", messageBytes), "second", "third"}
	for _, body := range bodies {
		succeed(t, publisher.Publish(publisher.ctx, toAll(queues, body), publisher, 1))
		publisher.confirmed()
	}
	waitUntil(t, "a delivery has come", func() bool { return slow.unwritten.bytes.Load() > 0 })

	// Neither another consumer of a queue, nor the reply to a cancel, waits behind deferred deliveries.
	other := new(inbox)
	publisher.send(shared, "for the slow one")
	publisher.confirmed()
	publisher.subscribe(shared, other)
	publisher.fill(shared, 2)
	waitUntil(t, "the other consumer has a message", func() bool { return len(other.take()) > 0 })
	succeed(t, cancelled.Cancel(slow.ctx))

	got := map[router.QueueID][]string{}
	for left := width * len(bodies); left > 0; {
		var taken []Delivery
		waitUntil(t, fmt.Sprint(left, " more deliveries have come"), func() bool { taken = in.take(); return len(taken) > 0 })
		bytes := 0
		for _, d := range taken {
			if id := d.Ticket.Queue().ID; id != shared.ID {
				got[id], left = append(got[id], string(d.Message.Body)), left-1
			}
			bytes += len(d.Message.Body)
			slow.Sent([]Ticket{d.Ticket})
		}
		if bytes > width/2*messageBytes {
			t.Fatalf("the connection was handed %d MiB at once", bytes>>20)
		}
	}
	for _, q := range queues {
		if !slices.Equal(got[q.ID], bodies) {
			t.Errorf("%s delivered %.20q", q, got[q.ID])
		}
	}
	if left := slow.unwritten.bytes.Load(); left != 0 {
		t.Errorf("%d bytes count as unwritten", left)
	}
}
