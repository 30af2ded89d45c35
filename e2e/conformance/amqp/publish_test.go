//go:build unix

package amqp_test

import (
	"bytes"
	"crypto/rand"
	"math"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestCoreConfirm(t *testing.T) {
	e := New(t)
	e.Case("numbered from confirm.select, for no, one or several queues", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("topic", nil)
		classic, quorum := ch.BoundQueue(x, "both", nil), ch.Queue(Table{"x-queue-type": "quorum"})
		ch.Bind(quorum, x, "both", nil)
		ch.Bind(quorum, x, "one", nil)
		pub := e.Chan(1)
		e.Must(pub.Publish(x, "none", false, false, Text("before confirm.select")))
		e.Must(pub.Confirm(false))
		confirms := pub.NotifyPublish(make(chan amqp.Confirmation, 64))
		for i := range 30 {
			e.Must(pub.Publish(x, []string{"both", "none", "one"}[i%3], false, false, Text("m")))
		}
		for i := range uint64(30) {
			e.Equal("confirm", Receive(e, "a confirm", confirms), amqp.Confirmation{DeliveryTag: i + 1, Ack: true})
		}
		e.Equal("depths", []int{ch.Inspect(classic).Messages, ch.Inspect(quorum).Messages}, []int{10, 20})
		e.Equal("returns without mandatory", len(pub.Returns), 0)
	})
	e.Both("a confirmed message is there for any node", func(e *Env) {
		q := e.Chan(0).Queue(nil)
		pub, con := e.Chan(1), e.Chan(2)
		for _, body := range Numbers(1, 5) {
			pub.Pub("", q, body)
			d, _, err := con.Get(q, true)
			e.Must(err)
			e.Equal("body", string(d.Body), body)
		}
	})
	e.Case("the return comes before the confirm", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("direct", nil)
		for _, exchange := range []string{x, ""} {
			e.True(ch.Offer(exchange, "nowhere", true, Msg{Body: []byte("m"), MessageId: "id", Headers: Table{"h": "v"}}), "nacked")
			e.Equal("returns at the time of the confirm", len(ch.Returns), 1)
			e.Equal("return", <-ch.Returns, amqp.Return{ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: exchange,
				RoutingKey: "nowhere", Body: []byte("m"), MessageId: "id", Headers: Table{"h": "v"}})
		}
	})
	e.Case("returns do not need confirm mode", func(e *Env) {
		ch := e.Chan(0)
		e.Must(ch.Publish("", ch.Queue(nil), true, false, Text("routed")))
		e.Must(ch.Publish("", "nowhere", true, false, Text("stray")))
		e.Equal("returned", string(Receive(e, "a return", ch.Returns).Body), "stray")
	})
}

func TestCorePublishThenClose(t *testing.T) {
	New(t).Both("unconfirmed publishes outlive their connection", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		conn := e.Conn(1)
		pub, err := conn.Channel()
		e.Must(err)
		for _, body := range Numbers(1, 20) {
			e.Must(pub.Publish("", q, false, false, Msg{Body: []byte(body)}))
		}
		e.Must(pub.Close())
		e.Must(conn.Close())
		ch.Sub(q, nil).Gets(Numbers(1, 20)...)
	})
}

func TestCoreMessage(t *testing.T) {
	e := New(t)
	roundTrip := func(e *Env, m Msg) amqp.Delivery {
		q := e.Chan(0).Queue(nil)
		e.True(e.Chan(1).Offer("", q, false, m), "nacked")
		d := e.Chan(2).Sub(q, nil).Next()
		delete(d.Headers, "x-delivery-count")
		return d
	}
	properties := func(d amqp.Delivery) Msg {
		return Msg{Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
			Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId,
			Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId}
	}
	// The client library hides the 14th property, cluster-id: TestWireContent covers it.
	e.Both("properties", func(e *Env) {
		m := Msg{Headers: Table{"h": "v"}, ContentType: "text/plain", ContentEncoding: "gzip", DeliveryMode: 2, Priority: 200,
			CorrelationId: "\xff\x00", ReplyTo: "replies", Expiration: "600000", MessageId: strings.Repeat("i", 255),
			Timestamp: time.Unix(1700000000, 0), Type: "événement", UserId: e.Username(), AppId: "app"}
		e.Equal("properties", properties(roundTrip(e, m)), m)
	})
	e.Both("no properties and an empty body", func(e *Env) {
		d := roundTrip(e, Msg{})
		e.Equal("body and header sizes", []int{len(d.Body), len(d.Headers)}, []int{0, 0})
		d.Headers = nil
		e.Equal("properties", properties(d), Msg{})
	})
	e.Both("every field type", func(e *Env) {
		headers := Table{
			"t": true, "b": int8(-128), "B": uint8(255), "s": int16(-32768), "u": uint16(65535), "I": int32(math.MinInt32),
			"i": uint32(math.MaxUint32), "l": int64(math.MinInt64), "f": float32(1.5), "d": math.Pi, "D": amqp.Decimal{Scale: 2, Value: 314},
			"S": "téxt\x00", "empty": "", "x": []byte{0, 255}, "T": time.Unix(1700000000, 0), "V": nil, "x-custom": int16(1),
			"A": []any{int8(1), "two", []any{nil}, Table{"k": false}}, "F": Table{"inner": Table{"n": int64(1)}, "none": Table{}},
		}
		e.Equal("headers", roundTrip(e, Msg{Headers: headers}).Headers, headers)
	})
	e.Both("a body of many frames", func(e *Env) {
		body := make([]byte, 1<<20+1)
		rand.Read(body)
		e.True(bytes.Equal(roundTrip(e, Msg{Body: body, DeliveryMode: 2}).Body, body), "the body changed")
	})
	e.Both("one channel's order holds across delivery modes and sizes", func(e *Env) {
		q := e.Chan(0).Queue(nil)
		pub, sub := e.Chan(1), e.Chan(2).SubNoAck(q)
		for i, id := range Numbers(1, 100) {
			e.Must(pub.Publish("", q, false, false, Msg{MessageId: id, DeliveryMode: uint8(1 + i%2), Body: make([]byte, i%3*4000)}))
		}
		for _, id := range Numbers(1, 100) {
			e.Equal("message id", sub.Next().MessageId, id)
		}
	})
	e.Both("RPC with a reply queue", func(e *Env) {
		client := e.Chan(0)
		requests := client.Queue(nil)
		replies, err := client.QueueDeclare("", false, true, true, false, nil)
		e.Must(err)
		answers := client.SubNoAck(replies.Name)
		client.Send("", requests, "ping", Msg{ReplyTo: replies.Name, CorrelationId: "42"})
		server := e.Chan(1)
		request := server.Sub(requests, nil).Gets("ping")[0]
		server.Send("", request.ReplyTo, "pong", Msg{CorrelationId: request.CorrelationId})
		e.Equal("correlation id", answers.Gets("pong")[0].CorrelationId, "42")
	})
}

func TestFeatureUserID(t *testing.T) {
	e := New(t)
	e.Case("another name is refused", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Fails(ch.Publish("", q, false, false, Msg{UserId: "somebody-else"}), 406, "user_id", "somebody-else")
		ch.Conn.Chan().Holds(q)
	})
	e.Case("the impersonator tag allows it", func(e *Env) {
		user := e.NewUser("impersonator")
		e.Permit(e.Vhost, user, ".*", ".*", ".*")
		ch := e.ConnAs(0, user, user, e.Vhost).Chan()
		q := ch.Queue(nil)
		ch.Send("", q, "m", Msg{UserId: "somebody-else"})
		e.Equal("user id", ch.Take(q).UserId, "somebody-else")
	})
}

func TestFeatureDirectReplyTo(t *testing.T) {
	e := New(t)
	const pseudo = "amq.rabbitmq.reply-to"
	e.Case("replies reach their own requester across nodes", func(e *Env) {
		q := e.Chan(0).Queue(nil)
		server := e.Chan(2)
		requests := server.SubNoAck(q)
		var subs []*Consumer
		for node, id := range []string{"a", "b"} {
			client := e.Chan(node)
			subs = append(subs, client.SubNoAck(pseudo))
			client.Send("", q, id, Msg{ReplyTo: pseudo})
		}
		for _, d := range requests.Gets("a", "b") {
			e.True(strings.HasPrefix(d.ReplyTo, pseudo+"."), "reply-to is %q", d.ReplyTo)
			server.Pub("", d.ReplyTo, string(d.Body)+"1", string(d.Body)+"2")
		}
		subs[0].Gets("a1", "a2")
		subs[1].Gets("b1", "b2")
	})
	e.Case("a passive declare tells whether the requester is there", func(e *Env) {
		client := e.Chan(0)
		q := client.Queue(nil)
		client.SubNoAck(pseudo)
		client.Send("", q, "m", Msg{ReplyTo: pseudo})
		server := e.Chan(1)
		address := server.Take(q).ReplyTo
		e.Equal("consumers", server.Inspect(address).Consumers, 1)
		e.Must(client.Close())
		server.Conn.WaitQueueGone(address)
	})
	e.Case("needs no-ack", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(Err(ch.Consume(pseudo, "", false, false, false, false, nil)), 406, "reply consumer")
	})
	e.Case("allows one consumer per channel", func(e *Env) {
		ch := e.Chan(0)
		ch.SubNoAck(pseudo)
		ch.Fails(Err(ch.Consume(pseudo, "", true, false, false, false, nil)), 406, "reply consumer")
	})
	e.Case("needs the consumer before the request", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(ch.Publish("", "k", false, false, Msg{ReplyTo: pseudo}), 406, "reply consumer")
	})
}
