package amqp

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session/connstats"
)

func expectEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestCountsAreExactAndOutliveTheirConnection(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	quorum := field.Table{{Name: "x-queue-type", Value: field.String("quorum")}}
	for range 2 {
		call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Queue: "q", Durable: true, Arguments: quorum})
	}
	call[*wire.BasicGetEmpty](c, 2, &wire.BasicGet{Queue: "q"})
	call[*wire.ConfirmSelectOk](c, 1, &wire.ConfirmSelect{})
	for _, size := range []int{0, 100, 101} {
		c.publish("q", strings.Repeat("m", size))
		receive[*wire.BasicAck](c)
	}
	c.publish("nowhere", "m")
	receive[*wire.BasicAck](c)
	c.write(c.publishing(2, "nowhere", true, noProperties, "m"))
	receive[*wire.BasicReturn](c)
	c.content()
	for _, noAck := range []bool{true, false} {
		call[*wire.BasicGetOk](c, 2, &wire.BasicGet{Queue: "q", NoAck: noAck})
		c.content()
	}
	c.send(2, &wire.BasicNack{DeliveryTag: 2, Requeue: true})
	call[*wire.BasicQosOk](c, 2, &wire.BasicQos{PrefetchCount: 5})
	arguments := field.Table{{Name: "x-consumer-timeout", Value: field.Int(90_000)}}
	beforeConsuming := time.Now()
	call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: "q", Tag: "worker", Arguments: arguments})
	c.send(2, &wire.BasicAck{DeliveryTag: c.expectDelivery(strings.Repeat("m", 100))})
	c.expectDelivery(strings.Repeat("m", 101))
	c.ping(2)

	want := connstats.Clients{Connections: 1, Channels: 2, Consumers: 1, Publishers: 2, Traffic: connstats.Traffic{
		Published: 5, PublishedForConfirm: 4, Confirmed: 4, Routed: 3, Dropped: 1, Returned: 1, Sizes: [9]uint64{4, 1}, BodyBytes: 203,
		Out: [3]connstats.Deliveries{1: {Delivered: 2, Got: 1, GotNoAck: 1, GetEmpty: 1, Redelivered: 1, Acked: 1}},
	}}
	open := n.Totals().Clients
	want.BytesIn, want.BytesOut = open.BytesIn, open.BytesOut // checked below, against the connection's
	expectEqual(t, open, want)
	expectEqual(t, n.Exchanges(), []connstats.Exchange{{Vhost: "/", In: 5, Out: 3, Dropped: 1, Returned: 1}})
	expectEqual(t, len(n.Connections(connstats.Query{User: new("other")})), 0)
	found := n.Connections(connstats.Query{Vhost: new("/"), Consumers: true})[0]
	if found.User != "guest" || found.State != connstats.Running || found.BytesIn < 203 || found.BytesOut < 203 || !found.Channels[0].Confirm {
		t.Errorf("the connection is %+v", found)
	}
	if open.BytesIn != found.BytesIn || open.BytesOut < 203 || open.BytesOut > found.BytesOut { // a write is counted once it has returned
		t.Errorf("the node counts %d bytes in and %d out, and its only connection %d and %d", open.BytesIn, open.BytesOut, found.BytesIn, found.BytesOut)
	}
	expectEqual(t, [...]int{found.Channels[0].Unconfirmed, found.Channels[1].Unacked, found.Channels[1].Prefetch}, [...]int{0, 1, 5})
	consumer := found.Channels[1].Consumers[0]
	expectEqual(t, consumer, connstats.Consumer{
		Node: uint64(n.Config.Node.ID()), Number: consumer.Number, Tag: "worker", Queue: "q", Unacked: 1, Prefetch: 5, Timeout: 90 * time.Second, Arguments: arguments,
		Quiet: consumer.Quiet,
	})
	if age := time.Since(beforeConsuming); consumer.Quiet < 0 || consumer.Quiet > age {
		t.Errorf("a consumer that is %v old has been quiet for %v", age, consumer.Quiet)
	}

	call[*wire.ChannelCloseOk](c, 2, &wire.ChannelClose{})
	call[*wire.QueueDeleteOk](c, 1, &wire.QueueDelete{Queue: "q"})
	if n.CloseConnection("another", "") || !n.CloseConnection(found.Name, "maintenance") {
		t.Fatal("the wrong connection was found")
	}
	c.expectConnectionClose(reply.ConnectionForced, "maintenance")
	closed := n.Totals().Clients
	if closed.BytesIn <= open.BytesIn || closed.BytesOut <= open.BytesOut {
		t.Errorf("the bytes have gone from %d in and %d out to %d and %d", open.BytesIn, open.BytesOut, closed.BytesIn, closed.BytesOut)
	}
	want = connstats.Clients{Traffic: want.Traffic, BytesIn: closed.BytesIn, BytesOut: closed.BytesOut}
	expectEqual(t, n.Totals(), connstats.Totals{Clients: want, Vhosts: map[string]connstats.Clients{"/": want}, Protocols: map[string]connstats.Clients{"": want}, Churn: connstats.Churn{
		ConnectionsOpened: 1, ConnectionsClosed: 1, ChannelsOpened: 2, ChannelsClosed: 2, QueuesDeclared: 2, QueuesCreated: 1, QueuesDeleted: 1,
	}})
}
