//go:build unix

package e2e

import (
	"slices"
	"strconv"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// subscriber consumes from a server-named, exclusive queue that is bound with each of keys.
func subscriber(e *Env, node int, exchange string, keys ...string) *Consumer {
	ch := e.Conn(node).Chan()
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	e.Must(err)
	for _, key := range keys {
		ch.Bind(q.Name, exchange, key, nil)
	}
	return ch.SubNoAck(q.Name)
}

// The seven patterns of RabbitMQ's tutorials, with their parties on different nodes.
func TestPatterns(t *testing.T) {
	e := New(t)
	e.Case("simple", func(e *Env) {
		ch, q := e.Chan(0), e.Unique("hello")
		e.Must(Err(ch.QueueDeclare(q, false, false, false, false, nil)))
		e.Must(e.Chan(1).Publish("", q, false, false, Msg{Body: []byte("Hello World!")}))
		e.Chan(2).SubNoAck(q).Gets("Hello World!")
	})
	e.Both("work queue", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		slowChannel := e.Chan(1).Prefetch(1)
		slow := slowChannel.Sub(q, nil)
		ch.Pub("", q, Numbers(1, 5)...)
		slow.Gets("1")
		fast := e.Chan(2).Prefetch(1).Sub(q, nil)
		for _, task := range Numbers(2, 5) {
			e.Must(fast.Gets(task)[0].Ack(false))
		}
		slowChannel.Conn.Drop()
		e.True(fast.Gets("1")[0].Redelivered, "the lost worker's task is not flagged")
	})
	e.Case("publish and subscribe", func(e *Env) {
		ch := e.Chan(0)
		logs := ch.Exchange("fanout", nil)
		subscribers := []*Consumer{subscriber(e, 0, logs, ""), subscriber(e, 1, logs, ""), subscriber(e, 2, logs, "")}
		ch.Pub(logs, "", "one", "two")
		for _, s := range subscribers {
			s.Gets("one", "two")
		}
	})
	e.Case("routing", func(e *Env) {
		ch := e.Chan(0)
		logs := ch.Exchange("direct", nil)
		failures, all := subscriber(e, 1, logs, "error"), subscriber(e, 2, logs, "info", "error")
		for _, severity := range []string{"debug", "info", "error"} {
			ch.Pub(logs, severity, severity)
		}
		failures.Gets("error")
		all.Gets("info", "error")
	})
	e.Case("topics", func(e *Env) {
		ch := e.Chan(0)
		animals := ch.Exchange("topic", nil)
		orange, lazy := subscriber(e, 1, animals, "*.orange.*"), subscriber(e, 2, animals, "*.*.rabbit", "lazy.#")
		for _, key := range []string{"quick.brown.fox", "quick.orange.fox", "lazy.pink.rabbit", "orange", "lazy.orange.new.rabbit", "quick.orange.rabbit"} {
			ch.Pub(animals, key, key)
		}
		orange.Gets("quick.orange.fox", "quick.orange.rabbit")
		lazy.Gets("lazy.pink.rabbit", "lazy.orange.new.rabbit", "quick.orange.rabbit")
	})
	e.Both("remote procedure call", func(e *Env) {
		q := e.Chan(0).Queue(nil)
		server, client := e.Chan(1).Prefetch(1), e.Chan(2)
		callback, err := client.QueueDeclare("", false, false, true, false, nil)
		e.Must(err)
		requests, replies := server.Sub(q, nil), client.SubNoAck(callback.Name)
		for _, id := range Numbers(1, 5) {
			client.Send("", q, "ping "+id, Msg{ReplyTo: callback.Name, CorrelationId: id})
			request := requests.Gets("ping " + id)[0]
			server.Send("", request.ReplyTo, "pong "+id, Msg{CorrelationId: request.CorrelationId})
			e.Must(request.Ack(false))
			e.Equal("correlation id", replies.Gets("pong " + id)[0].CorrelationId, id)
		}
	})
	e.Both("publisher confirms", func(e *Env) {
		q, ch, bodies := e.Chan(0).Queue(nil), e.Chan(1), Numbers(1, 210)
		for _, body := range bodies[:10] {
			ch.Pub("", q, body)
		}
		for batch := range slices.Chunk(bodies[10:], 100) {
			ch.Pub("", q, batch...)
		}
		e.Chan(2).SubNoAck(q).Gets(bodies...)
	})
}

func TestTopologyChangeHoldsAtOnceOnEveryNode(t *testing.T) {
	e := New(t)
	channels := []*Chan{e.Chan(0), e.Chan(1), e.Chan(2)}
	x, q := channels[0].Exchange("topic", nil), channels[0].Queue(nil)
	for i := range 150 {
		key, binder, publisher := "key."+strconv.Itoa(i), channels[i%3], channels[(i+1+i/3%2)%3]
		binder.Bind(q, x, key, nil)
		e.True(publisher.Routes(x, key, nil), "round %d: a new binding was missed", i)
		e.Must(binder.QueueUnbind(q, key, x, nil))
		e.True(!publisher.Routes(x, key, nil), "round %d: a removed binding still routes", i)
	}
}
