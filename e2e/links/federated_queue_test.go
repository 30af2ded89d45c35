//go:build links && unix

package links

import (
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func queueMoves(up, down *site) {
	ch := down.Chan(0)
	ch.NamedQueue("q", nil)
	down.federate(up, nil)
	source := up.Chan(0)
	source.Bind("q", "amq.direct", "k", nil) // the link has declared the queue

	// Neither a get nor a consumer of negative priority is demand.
	source.Send("amq.direct", "k", "first", Msg{Headers: Table{"CC": []any{"other"}}})
	ch.StaysEmpty("q")
	standby := ch.Sub("q", Table{"x-priority": -1})
	standby.Quiet()
	down.Must(ch.Cancel(standby.Tag, false))
	source.WaitCounts("q", 1, 0)

	consumer := ch.Prefetch(1).Sub("q", nil)
	d := consumer.Gets("first")[0]
	down.Equal("the way in", []any{d.Exchange, d.RoutingKey, d.Headers["x-original-exchange"], d.Headers["x-original-routing-key"], d.Headers["x-original-cc"], d.Headers["CC"]},
		[]any{"", "q", "amq.direct", "k", []any{"other"}, nil})
	down.Equal("x-received-from", receivedFrom(d), []Table{
		{"uri": strings.Replace(up.uris()[0], "guest:guest@", "", 1), "queue": "q", "redelivered": false, "visit-count": int64(1)},
	})

	// A consumer that is busy is no demand either.
	source.WaitCounts("q", 0, 0)
	source.Pub("", "q", "second")
	ch.StaysEmpty("q")
	source.WaitCounts("q", 1, 0)
	down.Must(d.Ack(false))
	down.Must(consumer.Gets("second")[0].Ack(false))

	// The upstream's own consumers come first.
	own := up.Chan(0)
	near := own.Sub("q", nil)
	source.WaitCounts("q", 0, 2)
	source.Pub("", "q", "third")
	up.Must(near.Gets("third")[0].Ack(false))
	up.Must(own.Close())
	down.Must(ch.Close())
	source.WaitCounts("q", 0, 0)

	p := up.publish("", "q", 0)
	up.awaitConfirms(p, 1000)
	c := down.consume("q")
	down.awaitDeliveries(c, 2000)
	p.stop()
	down.arrivesOnceInOrder(p, c)
}

func lengthLimitDropsNothing(up, down *site) {
	source, ch, bodies := up.Chan(0), down.Chan(0), numbered(60)
	source.Pub("", source.NamedQueue("q", nil), bodies...)
	ch.NamedQueue("q", Table{"x-max-length": 3})
	down.federate(up, nil)
	consumer := ch.Prefetch(1).Sub("q", nil)
	for _, body := range bodies {
		d := consumer.Gets(body)[0]
		down.Equal("redelivered upstream", receivedFrom(d)[0]["redelivered"], false)
		down.Must(d.Ack(false))
	}
}

func storesAsPublished(up, down *site) {
	source, ch := up.Chan(0), down.Chan(0)
	source.Bind(source.NamedQueue("q", nil), "amq.direct", "k", nil)
	source.Send("amq.direct", "k", "body", Msg{UserId: "guest", Headers: Table{"own": "header"}})
	for range 2 {
		up.Must(source.Take("q").Reject(true))
	}
	ch.NamedQueue("q", nil)
	down.putUpstream(up, Table{"queues": []string{"q"}, "as-published": true})
	d := ch.Sub("q", nil).Gets("body")[0]
	down.Equal("the message", []any{d.Exchange, d.RoutingKey, d.UserId, d.Redelivered, d.Headers}, []any{"amq.direct", "k", "guest", true, Table{"own": "header", "x-delivery-count": int64(2)}})
}

// listedQueuesAloneAreFederated has the upstream of a live migration meet a policy that the migration has brought.
func listedQueuesAloneAreFederated(up, down *site) {
	ch, _ := down.subscribed("fanout", "", nil)
	down.putPolicy("federate", "exchanges", "^x$", Table{"federation-upstream-set": "all"})
	ch.NamedQueue("first", nil)
	down.putUpstream(up, Table{"queues": []string{"first", "q"}})
	down.Equal("the federated queue", down.awaitFederation(1)[0].Queue, "first")

	source := up.Chan(0)
	source.NamedQueue("q", nil)
	for _, body := range []string{"declared later", "declared again"} {
		source.Pub("", "q", body)
		consumer := ch.Sub(ch.NamedQueue("q", nil), nil)
		down.Must(consumer.Gets(body)[0].Ack(false))
		down.Must(ch.Cancel(consumer.Tag, false))
		source.WaitCounts("q", 0, 0)
		down.Must(Err(ch.QueueDelete("q", false, false, false)))
		down.awaitFederation(1)
	}
}

// twoSidesShareWork has one slow consumer on each of two queues that federate each other.
func twoSidesShareWork(a, b *site) {
	const count = 200
	source := a.Chan(0)
	source.Pub("", source.NamedQueue("q", nil), numbered(count)...)
	b.Chan(0).NamedQueue("q", nil)
	a.federate(b, nil)
	b.federate(a, nil)

	var mu sync.Mutex
	handled, bodies, moves := map[*site]int{}, map[string]bool{}, int64(0)
	work := func(s *site, deliveries <-chan amqp.Delivery) {
		for d := range deliveries {
			time.Sleep(10 * time.Millisecond)
			mu.Lock()
			handled[s]++
			bodies[string(d.Body)] = true
			for _, hop := range receivedFrom(d) {
				moves += hop["visit-count"].(int64)
			}
			mu.Unlock()
			_ = d.Ack(false) // the last may meet the end of the test
		}
	}
	for _, s := range []*site{b, a} {
		go work(s, s.Chan(0).Prefetch(1).Sub("q", nil).C)
	}
	a.await("all are handled", func() bool { mu.Lock(); defer mu.Unlock(); return len(bodies) == count })
	mu.Lock()
	defer mu.Unlock()
	a.Logf("handled %d and %d, in %d moves", handled[a], handled[b], moves)
	a.True(handled[a] > 0 && handled[b] > 0 && handled[a]+handled[b] == count, "the sides handled %d and %d of %d", handled[a], handled[b], count)
	a.True(moves < 2*count, "%d messages made %d moves", count, moves)
}
