//go:build unix

package amqp_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// summary returns the queue, reason and exchange from the x-first-death-* or x-last-death-* headers.
func summary(d amqp.Delivery, which string) []any {
	prefix := "x-" + which + "-death-"
	return []any{d.Headers[prefix+"queue"], d.Headers[prefix+"reason"], d.Headers[prefix+"exchange"]}
}

func TestFeatureDeadLetter(t *testing.T) {
	e := New(t)
	for reason, c := range map[string]struct {
		args Table
		kill func(ch *Chan, q string)
	}{
		"rejected": {Table{}, func(ch *Chan, q string) { _ = ch.Take(q).Reject(false) }},
		"expired":  {Table{"x-message-ttl": 50}, func(*Chan, string) {}},
		"maxlen":   {Table{"x-max-length": 1}, func(ch *Chan, q string) { ch.Pub("", q, "newer") }},
	} {
		e.Both("headers when "+reason, func(e *Env) {
			ch := e.Chan(0)
			x, dlx := ch.Exchange("direct", nil), ch.Exchange("direct", nil)
			args := e.Typed(c.args) // a copy: c.args is shared by both subtests
			args["x-dead-letter-exchange"] = dlx
			q, dead := ch.Queue(args), ch.BoundQueue(dlx, "k", nil)
			ch.Bind(q, x, "k", nil)
			e.Chan(1).Send(x, "k", "m", Msg{MessageId: "id", DeliveryMode: 2, Headers: Table{"h": "v"}})
			c.kill(e.Chan(2), q)
			d := ch.Holds(dead, "m")[0]
			e.Equal("envelope", []string{d.Exchange, d.RoutingKey}, []string{dlx, "k"})
			e.Equal("properties", []any{d.MessageId, d.DeliveryMode, d.Headers["h"]}, []any{"id", uint8(2), "v"})
			e.Equal("x-death", e.Deaths(d), []Table{Death(q, reason, 1, x, "k")})
			e.Equal("first death", summary(d, "first"), []any{q, reason, x})
			e.Equal("last death", summary(d, "last"), []any{q, reason, x})
		})
	}
	e.Both("the routing key is replaced and the expiration moves into x-death", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(nil)
		ch.Send("", q, "m", Msg{Expiration: "50"})
		d := ch.Holds(dead, "m")[0]
		e.Equal("exchange, key and expiration", []string{d.Exchange, d.RoutingKey, d.Expiration}, []string{"", dead, ""})
		want := Death(q, "expired", 1, "", q)
		want["original-expiration"] = "50"
		e.Equal("x-death", e.Deaths(d), []Table{want})
	})
	e.Both("nack multiple keeps the order", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(nil)
		ch.Pub("", q, Numbers(1, 5)...)
		e.Must(ch.Sub(q, nil).Gets(Numbers(1, 5)...)[4].Nack(true, false))
		e.Chan(1).Holds(dead, Numbers(1, 5)...)
	})
	e.Both("ack, purge and delete do not dead-letter", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(nil)
		ch.Pub("", q, "acked", "purged")
		e.Must(ch.Take(q).Ack(false))
		e.Must(Err(ch.QueuePurge(q, false)))
		ch.Pub("", q, "deleted")
		e.Must(Err(ch.QueueDelete(q, false, false, false)))
		ch.StaysEmpty(dead)
	})
	e.Both("a missing exchange drops the message", func(e *Env) {
		ch, q := filled(e, Table{"x-dead-letter-exchange": "no-such-exchange"}, "1", "2")
		e.Must(ch.Take(q).Reject(false))
		ch.Holds(q, "2")
		ch.StaysEmpty(q)
	})
	e.Both("a cycle without a rejection is cut, for that queue only", func(e *Env) {
		ch := e.Chan(0)
		dlx := ch.Exchange("fanout", nil)
		q, witness := ch.Queue(Table{"x-message-ttl": 20, "x-dead-letter-exchange": dlx}), ch.BoundQueue(dlx, "", nil)
		ch.Bind(q, dlx, "", nil)
		ch.Pub("", q, "m")
		ch.Holds(witness, "m")
		ch.StaysEmpty(witness)
		ch.Holds(q)
	})
	e.Both("the retry loop counts per queue and reason, latest first", func(e *Env) {
		ch := e.Chan(0)
		work, wait := e.Unique("work"), e.Unique("wait")
		ch.NamedQueue(work, Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": wait})
		ch.NamedQueue(wait, Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": work, "x-message-ttl": 50})
		ch.Pub("", work, "m")
		sub := e.Chan(1).Sub(work, nil)
		d := sub.Next()
		for n := int64(1); n <= 3; n++ {
			e.Must(d.Reject(false))
			d = sub.Gets("m")[0]
			e.Equal("x-death", e.Deaths(d), []Table{Death(wait, "expired", n, "", wait), Death(work, "rejected", n, "", work)})
			e.Equal("first death", summary(d, "first"), []any{work, "rejected", ""})
			e.Equal("last death", summary(d, "last"), []any{wait, "expired", ""})
		}
	})
	e.Only("quorum", "at-least-once delivers in order", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-message-ttl": 20})
		ch.Pub("", q, "1", "2", "3")
		e.Equal("x-death", e.Deaths(ch.Holds(dead, "1", "2", "3")[0]), []Table{Death(q, "expired", 1, "", q)})
	})
}

func TestFeatureDeliveryLimit(t *testing.T) {
	e := New(t)
	for name, c := range map[string]struct {
		args  Table
		limit int64
	}{"of 2": {Table{"x-delivery-limit": 2}, 2}, "of 0": {Table{"x-delivery-limit": 0}, 0}, "of 20 by default": {nil, 20}} {
		e.Only("quorum", name, func(e *Env) {
			ch := e.Chan(0)
			q, dead := ch.DeadLettering(c.args)
			ch.Pub("", q, "m")
			sub := e.Chan(1).Sub(q, nil)
			for n := range c.limit + 1 {
				d := sub.Gets("m")[0]
				// On the first delivery the header may be absent.
				if count, ok := d.Headers["x-delivery-count"]; ok || n > 0 {
					e.Equal("x-delivery-count", count, n)
				}
				e.Must(d.Nack(false, true))
			}
			e.Equal("x-death", e.Deaths(ch.Holds(dead, "m")[0]), []Table{Death(q, "delivery_limit", 1, "", q)})
			sub.Quiet()
		})
	}
	e.Only("quorum", "counts lost consumers, and drops without an exchange", func(e *Env) {
		ch, q := filled(e, Table{"x-delivery-limit": 1}, "poison")
		for node := range 2 {
			victim := e.Chan(node)
			victim.Sub(q, nil).Gets("poison")
			victim.Conn.Drop()
			ch.WaitCounts(q, 1-node, 0)
		}
		ch.StaysEmpty(q)
	})
	e.Only("quorum", "of -1 is no limit", func(e *Env) {
		ch, q := filled(e, Table{"x-delivery-limit": -1}, "m")
		sub := ch.Sub(q, nil)
		for range 25 {
			e.Must(sub.Gets("m")[0].Reject(true))
		}
	})
}
