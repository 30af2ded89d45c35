//go:build unix

package amqp_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestCoreExchange(t *testing.T) {
	e := New(t)
	e.Case("predeclared", func(e *Env) {
		ch := e.Chan(1)
		for name, kind := range map[string]string{
			"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
		} {
			e.Must(ch.ExchangeDeclarePassive(name, kind, true, false, false, false, nil))
			// The prefix is reserved only for creation: an equivalent redeclare passes.
			e.Must(ch.ExchangeDeclare(name, kind, true, false, false, false, nil))
		}
	})
	e.Case("passive declare checks only the name", func(e *Env) {
		ch := e.Chan(0)
		e.Must(ch.ExchangeDeclarePassive(ch.Exchange("direct", nil), "topic", false, true, true, false, Table{"alternate-exchange": "a"}))
	})
	e.Case("redeclare", func(e *Env) {
		conn := e.Conn(0)
		x := conn.Chan().Exchange("direct", nil)
		e.Must(conn.Chan().ExchangeDeclare(x, "direct", true, false, false, false, Table{"unknown": "is ignored"}))
		for _, c := range []struct {
			field, kind                   string
			durable, autoDelete, internal bool
			args                          Table
		}{
			{"type", "topic", true, false, false, nil},
			{"durable", "direct", false, false, false, nil},
			{"auto_delete", "direct", true, true, false, nil},
			{"internal", "direct", true, false, true, nil},
			{"alternate-exchange", "direct", true, false, false, Table{"alternate-exchange": "a"}},
		} {
			ch := conn.Chan()
			ch.Fails(ch.ExchangeDeclare(x, c.kind, c.durable, c.autoDelete, c.internal, false, c.args),
				406, "PRECONDITION_FAILED", "inequivalent arg '"+c.field+"'", x)
		}
	})
	e.Case("unknown type", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(ch.ExchangeDeclare(e.Unique("x"), "no-such-type", true, false, false, false, nil), 406, "exchange type")
	})
	e.Case("delete if-unused", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("direct", nil)
		q := ch.BoundQueue(x, "k", nil)
		ch.Fails(ch.ExchangeDelete(x, true, false), 406, "in use")
		ch = ch.Conn.Chan()
		e.Must(ch.QueueUnbind(q, "k", x, nil))
		e.Must(ch.ExchangeDelete(x, true, false))
		e.Conn(1).WaitExchangeGone(x)
	})
	e.Both("auto-delete follows the last binding", func(e *Env) {
		ch := e.Chan(0)
		x := e.Unique("x")
		e.Must(ch.ExchangeDeclare(x, "direct", true, true, false, false, nil))
		q := ch.BoundQueue(x, "a", nil)
		ch.Bind(q, x, "b", nil)
		e.Must(ch.QueueUnbind(q, "a", x, nil))
		time.Sleep(Silence)
		e.True(ch.Routes(x, "b", nil), "the remaining binding does not route")
		e.Must(Err(ch.QueueDelete(q, false, false, false)))
		e.Conn(1).WaitExchangeGone(x)
	})
	e.Case("internal refuses publishers", func(e *Env) {
		ch := e.Chan(0)
		x := e.Unique("x")
		e.Must(ch.ExchangeDeclare(x, "fanout", true, false, true, false, nil))
		ch.Fails(ch.Publish(x, "", false, false, Msg{}), 403, "internal exchange")
	})
}

// operation is one method call against an existing queue q and exchange x.
type operation = func(ch *Chan, q, x string) error

func TestCoreReservedNames(t *testing.T) {
	e := New(t)
	for name, op := range map[string]operation{
		"declare amq exchange": func(c *Chan, q, x string) error {
			return c.ExchangeDeclare("amq."+x, "direct", true, false, false, false, nil)
		},
		"declare amq queue": func(c *Chan, q, x string) error {
			return Err(c.QueueDeclare("amq."+q, true, false, false, false, nil))
		},
		"declare default exchange": func(c *Chan, q, x string) error {
			return c.ExchangeDeclare("", "direct", true, false, false, false, nil)
		},
		"delete amq exchange":      func(c *Chan, q, x string) error { return c.ExchangeDelete("amq.direct", false, false) },
		"delete default exchange":  func(c *Chan, q, x string) error { return c.ExchangeDelete("", false, false) },
		"bind to default exchange": func(c *Chan, q, x string) error { return c.QueueBind(q, "k", "", false, nil) },
		"unbind default exchange":  func(c *Chan, q, x string) error { return c.QueueUnbind(q, q, "", nil) },
		"default as destination":   func(c *Chan, q, x string) error { return c.ExchangeBind("", "k", x, false, nil) },
	} {
		e.Case(name, func(e *Env) {
			ch := e.Chan(0)
			ch.Fails(op(ch, ch.Queue(nil), ch.Exchange("direct", nil)), 403, "ACCESS_REFUSED")
		})
	}
}

func TestCoreMissing(t *testing.T) {
	e := New(t)
	const gone = "no-such-thing"
	for name, op := range map[string]operation{
		"queue/passive declare": func(c *Chan, q, x string) error {
			return Err(c.QueueDeclarePassive(gone, true, false, false, false, nil))
		},
		"queue/consume": func(c *Chan, q, x string) error { return Err(c.Consume(gone, "", false, false, false, false, nil)) },
		"queue/get":     func(c *Chan, q, x string) error { _, _, err := c.Get(gone, true); return err },
		"queue/purge":   func(c *Chan, q, x string) error { return Err(c.QueuePurge(gone, false)) },
		"queue/bind":    func(c *Chan, q, x string) error { return c.QueueBind(gone, "", x, false, nil) },
		"exchange/passive declare": func(c *Chan, q, x string) error {
			return c.ExchangeDeclarePassive(gone, "direct", true, false, false, false, nil)
		},
		"exchange/bind queue":    func(c *Chan, q, x string) error { return c.QueueBind(q, "", gone, false, nil) },
		"exchange/bind exchange": func(c *Chan, q, x string) error { return c.ExchangeBind(gone, "", x, false, nil) },
		"exchange/publish":       func(c *Chan, q, x string) error { return c.Publish(gone, "", false, false, Msg{}) },
	} {
		e.Case(name, func(e *Env) {
			ch := e.Chan(0)
			kind, _, _ := strings.Cut(name, "/")
			ch.Fails(op(ch, ch.Queue(nil), ch.Exchange("direct", nil)), 404, "NOT_FOUND - no "+kind+" '"+gone+"' in vhost '"+e.Vhost+"'")
		})
	}
	e.Case("removing what is absent succeeds", func(e *Env) {
		ch := e.Chan(0)
		n, err := ch.QueueDelete(gone, false, false, false)
		e.Must(err)
		e.Equal("deleted messages", n, 0)
		e.Must(ch.ExchangeDelete(gone, false, false))
		e.Must(ch.QueueUnbind(gone, "k", gone, nil))
		e.Must(ch.ExchangeUnbind(gone, "k", gone, false, nil))
		e.Must(ch.Cancel(gone, false))
	})
}
