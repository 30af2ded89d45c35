//go:build unix

package amqp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestCoreQueue(t *testing.T) {
	e := New(t)
	e.Both("declare-ok counts ready messages and consumers", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Pub("", q, "1", "2", "3")
		other := e.Chan(1)
		other.Prefetch(1).Sub(q, nil).Gets("1")
		ch.WaitCounts(q, 2, 1)
		info, err := other.QueueDeclare(q, true, false, false, false, e.Typed(nil))
		e.Must(err)
		e.Equal("redeclare", []any{info.Name, info.Messages, info.Consumers}, []any{q, 2, 1})
	})
	e.Both("redeclare with other arguments", func(e *Env) {
		conn := e.Conn(0)
		q := conn.Chan().Queue(nil)
		conn.Chan().NamedQueue(q, Table{"unknown": "is ignored"})
		for key, value := range (Table{
			"x-message-ttl": 1000, "x-expires": 60000, "x-max-length": 5, "x-max-length-bytes": 5, "x-overflow": "reject-publish",
			"x-dead-letter-exchange": "x", "x-single-active-consumer": true, "x-queue-type": "stream",
		}) {
			ch := conn.Chan()
			ch.Fails(Err(ch.QueueDeclare(q, true, false, false, false, e.Typed(Table{key: value}))), 406, "inequivalent arg '"+key+"'", q)
		}
	})
	e.Both("redeclare with a changed or missing argument", func(e *Env) {
		conn := e.Conn(0)
		q := conn.Chan().Queue(Table{"x-max-length": 5})
		for _, args := range []Table{nil, {"x-max-length": 6}} {
			ch := conn.Chan()
			ch.Fails(Err(ch.QueueDeclare(q, true, false, false, false, e.Typed(args))), 406, "inequivalent arg 'x-max-length'")
		}
	})
	e.Case("redeclare with other flags", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Fails(Err(ch.QueueDeclare(q, false, false, false, false, e.Typed(nil))), 406, "inequivalent arg 'durable'")
		ch = ch.Conn.Chan()
		ch.Fails(Err(ch.QueueDeclare(q, true, true, false, false, e.Typed(nil))), 406, "inequivalent arg 'auto_delete'")
		ch = ch.Conn.Chan()
		ch.Fails(Err(ch.QueueDeclare(q, true, false, true, false, e.Typed(nil))), 405, "RESOURCE_LOCKED")
	})
	e.Case("no arguments at all, and an odd name", func(e *Env) {
		ch := e.Chan(0)
		q := e.Unique("ü/ ..%2F#*" + strings.Repeat("n", 200))
		for range 2 {
			e.Must(Err(ch.QueueDeclare(q, true, false, false, false, nil)))
		}
		e.Chan(1).Pub("", q, "m")
		ch.Holds(q, "m")
	})
	e.Both("purge spares unacknowledged messages", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Pub("", q, "1", "2", "3")
		d := ch.Take(q)
		n, err := e.Chan(1).QueuePurge(q, false)
		e.Must(err)
		e.Equal("purged", n, 2)
		e.Must(d.Reject(true))
		ch.Holds(q, "1")
	})
	e.Both("delete reports and discards the messages", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Pub("", q, "1", "2")
		ch.WaitCounts(q, 2, 0)
		n, err := ch.QueueDelete(q, false, false, false)
		e.Must(err)
		e.Equal("deleted", n, 2)
		ch.Holds(ch.NamedQueue(q, nil))
	})
	e.Only("classic", "delete if-empty", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		ch.Pub("", q, "m")
		ch.Fails(Err(ch.QueueDelete(q, false, true, false)), 406, "not empty")
		ch = ch.Conn.Chan()
		ch.Holds(q, "m")
		e.Must(Err(ch.QueueDelete(q, false, true, false)))
		ch.Conn.WaitQueueGone(q)
	})
	e.Only("classic", "delete if-unused", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		other := e.Chan(1)
		sub := other.Sub(q, nil)
		ch.Fails(Err(ch.QueueDelete(q, true, false, false)), 406, "in use")
		e.Must(other.Cancel(sub.Tag, false))
		e.Must(Err(other.QueueDelete(q, true, false, false)))
		ch.Conn.WaitQueueGone(q)
	})
	// On RabbitMQ, bind-ok from one node does not promise that the others route by the binding yet.
	// A client can rely on two things: the binding arrives, and repeating the declarations suffices.
	e.Both("declared on one node, routable from the next", func(e *Env) {
		chans := []*Chan{e.Chan(0), e.Chan(1), e.Chan(2)}
		for i, declarer := range chans {
			pub, key := chans[(i+1)%3], e.Unique("key")
			q := declarer.BoundQueue("amq.direct", key, nil)
			e.Eventually("the next node routes", func() bool { return pub.Routes("amq.direct", key, nil) })
			pub.Holds(q, "")
		}
	})
	e.Both("declared on one node, redeclared and used at once on the others", func(e *Env) {
		chans := []*Chan{e.Chan(0), e.Chan(1), e.Chan(2)}
		q, x := e.Unique("q"), e.Unique("x")
		for i, ch := range chans {
			e.Must(ch.ExchangeDeclare(x, "direct", true, false, false, false, nil))
			ch.Bind(ch.NamedQueue(q, nil), x, "k", nil)
			ch.Pub(x, "k", fmt.Sprint(i))
		}
		chans[1].Holds(q, "0", "1", "2")
	})
}

func TestCoreTemporaryQueue(t *testing.T) {
	e := New(t)
	exclusive := func(e *Env, ch *Chan) string {
		info, err := ch.QueueDeclare("", false, false, true, false, nil)
		e.Must(err)
		return info.Name
	}
	e.Case("server-named", func(e *Env) {
		ch := e.Chan(0)
		a, b := exclusive(e, ch), exclusive(e, ch)
		e.True(a != b && strings.HasPrefix(a, "amq.gen-"), "generated names %q and %q", a, b)
		e.Equal("passive declare", ch.Inspect(a).Name, a)
	})
	e.Case("exclusive belongs to the connection and takes anyone's messages", func(e *Env) {
		ch := e.Chan(0)
		q := exclusive(e, ch)
		e.Must(ch.Close())
		e.Chan(1).Pub("", q, "m")
		ch.Conn.Chan().Holds(q, "m")
	})
	e.Case("exclusive locks out other connections", func(e *Env) {
		q := e.Unique("q")
		e.Must(Err(e.Chan(0).QueueDeclare(q, false, false, true, false, nil)))
		for node := range 2 {
			conn := e.Chan(node).Conn
			for _, op := range []func(c *Chan) error{
				func(c *Chan) error { return Err(c.QueueDeclare(q, false, false, true, false, nil)) },
				func(c *Chan) error { return Err(c.QueueDeclarePassive(q, false, false, false, false, nil)) },
				func(c *Chan) error { return Err(c.Consume(q, "", true, false, false, false, nil)) },
				func(c *Chan) error { _, _, err := c.Get(q, true); return err },
				func(c *Chan) error { return c.QueueBind(q, q, "amq.direct", false, nil) },
				func(c *Chan) error { return Err(c.QueuePurge(q, false)) },
				func(c *Chan) error { return Err(c.QueueDelete(q, false, false, false)) },
			} {
				ch := conn.Chan()
				ch.Fails(op(ch), 405, "RESOURCE_LOCKED", q)
			}
		}
	})
	e.Case("exclusive dies with its connection, even if durable", func(e *Env) {
		for _, end := range []func(*Conn){func(c *Conn) { e.Must(c.Close()) }, (*Conn).Drop} {
			ch, q := e.Chan(0), e.Unique("q")
			e.Must(Err(ch.QueueDeclare(q, true, false, true, false, nil)))
			observer := e.Chan(1)
			end(ch.Conn)
			observer.Conn.WaitQueueGone(q)
		}
	})
	for name, end := range map[string]func(*Chan, *Consumer) error{
		"cancel":        func(c *Chan, s *Consumer) error { return c.Cancel(s.Tag, false) },
		"channel close": func(c *Chan, _ *Consumer) error { return c.Close() },
		"lost socket":   func(c *Chan, _ *Consumer) error { c.Conn.Drop(); return nil },
	} {
		e.Case("auto-delete follows the last consumer's "+name, func(e *Env) {
			ch, q := e.Chan(0), e.Unique("q")
			e.Must(Err(ch.QueueDeclare(q, false, true, false, false, nil)))
			a, b := e.Chan(1), e.Chan(2)
			subA, subB := a.Sub(q, nil), b.Sub(q, nil)
			e.Must(end(a, subA))
			ch.WaitCounts(q, 0, 1)
			ch.Pub("", q, "m")
			subB.Gets("m")
			e.Must(end(b, subB))
			ch.Conn.WaitQueueGone(q)
		})
	}
	e.Case("auto-delete stays if it never had a consumer", func(e *Env) {
		ch, q := e.Chan(0), e.Unique("q")
		e.Must(Err(ch.QueueDeclare(q, false, true, false, false, nil)))
		ch.Pub("", q, "1", "2")
		e.Must(ch.Take(q).Ack(false))
		e.Must(ch.Conn.Close())
		time.Sleep(Silence)
		e.Chan(1).Holds(q, "2")
	})
}

func TestFeatureArguments(t *testing.T) {
	e := New(t)
	for _, c := range []struct {
		key   string
		value any
	}{
		{"x-message-ttl", -1}, {"x-message-ttl", "1000"}, {"x-expires", 0}, {"x-max-length", -1}, {"x-max-length-bytes", "big"},
		{"x-overflow", "explode"}, {"x-dead-letter-exchange", 1}, {"x-dead-letter-routing-key", "without an exchange"},
		{"x-max-priority", -1}, {"x-single-active-consumer", "yes"}, {"x-queue-type", "no-such-type"},
	} {
		e.Case(fmt.Sprintf("invalid %s=%v", c.key, c.value), func(e *Env) {
			ch, q := e.Chan(0), e.Unique("q")
			ch.Fails(Err(ch.QueueDeclare(q, true, false, false, false, e.Typed(Table{c.key: c.value}))), 406, "PRECONDITION_FAILED")
			ch = ch.Conn.Chan()
			ch.Fails(Err(ch.QueueDeclarePassive(q, true, false, false, false, nil)), 404)
		})
	}
	e.Both("integer widths are equivalent", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-max-length": int8(2)})
		for _, two := range []any{uint8(2), int16(2), uint16(2), int32(2), uint32(2), int64(2)} {
			ch.NamedQueue(q, Table{"x-max-length": two})
		}
		ch.Pub("", q, "1", "2", "3")
		ch.Holds(q, "2", "3")
	})
}
