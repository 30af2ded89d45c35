//go:build unix

package amqp_test

import (
	"fmt"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestCoreRouting(t *testing.T) {
	e := New(t)
	e.Both("default exchange routes by queue name", func(e *Env) {
		ch := e.Chan(0)
		q, other := ch.Queue(nil), ch.Queue(nil)
		e.Chan(1).Pub("", q, "a")
		d := e.Chan(2).Holds(q, "a")[0]
		e.Equal("exchange and key", []string{d.Exchange, d.RoutingKey}, []string{"", q})
		ch.Holds(other)
	})
	e.Case("direct needs the exact key", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("direct", nil)
		a, b, empty, hash := ch.BoundQueue(x, "k", nil), ch.BoundQueue(x, "k", nil), ch.BoundQueue(x, "", nil), ch.BoundQueue(x, "#", nil)
		pub := e.Chan(1)
		for _, key := range []string{"k", "K", "k.k", "", "#"} {
			pub.Pub(x, key, key)
		}
		d := ch.Holds(a, "k")[0]
		e.Equal("exchange and key", []string{d.Exchange, d.RoutingKey}, []string{x, "k"})
		ch.Holds(b, "k")
		ch.Holds(empty, "")
		ch.Holds(hash, "#")
	})
	e.Both("fanout ignores keys", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("fanout", nil)
		a, b := ch.BoundQueue(x, "one", nil), ch.BoundQueue(x, "", nil)
		e.Chan(1).Pub(x, "other", "1", "2")
		ch.Holds(a, "1", "2")
		e.Chan(2).Holds(b, "1", "2")
	})
	e.Case("two matching bindings give one copy", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(nil)
		for _, kind := range []string{"direct", "fanout", "topic", "headers"} {
			x := ch.Exchange(kind, nil)
			ch.Bind(q, x, "a.b", Table{"h": "1"})
			ch.Bind(q, x, "a.b", Table{"i": "2"})
			ch.Bind(q, x, "a.*", nil)
			ch.Send(x, "a.b", kind, Msg{Headers: Table{"h": "1", "i": "2"}})
			ch.Holds(q, kind)
		}
	})
	e.Case("a binding is its key and arguments", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("direct", nil)
		q := ch.BoundQueue(x, "k", Table{"n": "1"})
		ch.Bind(q, x, "k", Table{"n": "1"})
		e.Must(ch.QueueUnbind(q, "k", x, nil))
		e.True(ch.Routes(x, "k", nil), "an unbind with other arguments removed the binding")
		e.Must(ch.QueueUnbind(q, "k", x, Table{"n": "1"}))
		e.True(!ch.Routes(x, "k", nil), "one unbind did not undo a repeated bind")
	})
	e.Both("bindings die with either end", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("fanout", nil)
		q := ch.BoundQueue(x, "", nil)
		e.Must(ch.ExchangeDelete(x, false, false))
		e.Must(ch.ExchangeDeclare(x, "fanout", true, false, false, false, nil))
		e.True(!ch.Routes(x, "", nil), "the binding outlived its exchange")
		ch.Bind(q, x, "", nil)
		e.Must(Err(ch.QueueDelete(q, false, false, false)))
		ch.NamedQueue(q, nil)
		e.True(!ch.Routes(x, "", nil), "the binding outlived its queue")
	})
}

func TestCoreTopic(t *testing.T) {
	e := New(t)
	type keys = []string
	for _, c := range []struct {
		pattern   string
		match, no keys
	}{
		{"a.b", keys{"a.b"}, keys{"a", "a.b.c", "A.b", "a.b.", ".a.b", "a..b", "a.*", "#"}},
		{"*", keys{"a", "*"}, keys{"", ".", "a.b", "a."}},
		{"#", keys{"", ".", "a", "a.b.c"}, nil},
		{"", keys{""}, keys{"a", "."}},
		{"a.#", keys{"a", "a.", "a.b", "a.b.c"}, keys{"", "ab", ".a"}},
		{"#.z", keys{"z", ".z", "a.b.z", "z.z"}, keys{"z.", "z.a"}},
		{"a.#.z", keys{"a.z", "a..z", "a.z.z", "a.b.c.z"}, keys{"a", "a.z.b"}},
		{"a.*.z", keys{"a.b.z", "a..z"}, keys{"a.z", "a.b.c.z"}},
		{"*.*", keys{"a.b", ".", "a.", ".b"}, keys{"", "a", "a.b."}},
		{"#.#", keys{"", "a", "a.b.c"}, nil},
		{"#.*.#", keys{"a", ".", "a.b.c"}, keys{""}},
		{"a.", keys{"a."}, keys{"a", "a.b", "a.."}},
		{"a*.b#", keys{"a*.b#"}, keys{"ax.b", "a.b", "a*.bx"}},
	} {
		e.Case(fmt.Sprintf("pattern %q", c.pattern), func(e *Env) {
			ch := e.Chan(0)
			x := ch.Exchange("topic", nil)
			q := ch.BoundQueue(x, c.pattern, nil)
			for _, key := range append(c.no, c.match...) {
				ch.Send(x, key, key, Msg{})
			}
			ch.Holds(q, c.match...)
		})
	}
}

func TestCoreHeaders(t *testing.T) {
	e := New(t)
	type tables = []Table
	for _, c := range []struct {
		name      string
		binding   Table
		match, no tables
	}{
		{"all is the default", Table{"a": "1", "b": "2"},
			tables{{"a": "1", "b": "2"}, {"a": "1", "b": "2", "c": "3"}}, tables{nil, {"a": "1"}, {"a": "1", "b": "x"}}},
		{"any", Table{"x-match": "any", "a": "1", "b": "2"},
			tables{{"a": "1"}, {"a": "x", "b": "2"}}, tables{nil, {"a": "2"}, {"c": "1"}}},
		{"all of nothing", Table{"x-match": "all"}, tables{nil, {"a": "1"}}, nil},
		{"any of nothing", Table{"x-match": "any"}, nil, tables{nil, {"a": "1"}}},
		{"all skips x- keys", Table{"x-match": "all", "a": "1", "x-k": "v"},
			tables{{"a": "1"}, {"a": "1", "x-k": "other"}}, tables{{"x-k": "v"}}},
		{"any skips x- keys", Table{"x-match": "any", "a": "1", "x-k": "v"}, tables{{"a": "1"}}, tables{{"x-k": "v"}}},
		{"all-with-x", Table{"x-match": "all-with-x", "a": "1", "x-k": "v"},
			tables{{"a": "1", "x-k": "v"}}, tables{{"a": "1"}, {"a": "1", "x-k": "other"}}},
		{"any-with-x", Table{"x-match": "any-with-x", "a": "1", "x-k": "v"},
			tables{{"x-k": "v"}, {"a": "1"}}, tables{{"x-k": "other"}, {"x-match": "any-with-x"}}},
		{"integers match across widths", Table{"n": int32(7)},
			tables{{"n": int8(7)}, {"n": uint8(7)}, {"n": int16(7)}, {"n": uint32(7)}, {"n": int64(7)}}, tables{{"n": "7"}, {"n": int32(8)}}},
		{"void asks for presence", Table{"a": nil}, tables{{"a": "1"}, {"a": int32(2)}}, tables{nil, {"b": "1"}}},
	} {
		e.Case(c.name, func(e *Env) {
			ch := e.Chan(0)
			x := ch.Exchange("headers", nil)
			ch.BoundQueue(x, "bind key", c.binding)
			for i, headers := range append(c.match, c.no...) {
				e.Equal(fmt.Sprintf("routing of %#v", headers), ch.Routes(x, "other key", headers), i < len(c.match))
			}
		})
	}
	e.Case("unknown x-match", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(ch.QueueBind(ch.Queue(nil), "", "amq.headers", false, Table{"x-match": "some"}), 406, "x-match")
	})
}

func TestFeatureAlternateExchange(t *testing.T) {
	e := New(t)
	e.Case("takes only what is unroutable", func(e *Env) {
		ch := e.Chan(0)
		alternate := ch.Exchange("fanout", nil)
		x := ch.Exchange("direct", Table{"alternate-exchange": alternate})
		q, rest := ch.BoundQueue(x, "k", nil), ch.BoundQueue(alternate, "", nil)
		pub := e.Chan(1)
		pub.Pub(x, "k", "routed")
		e.True(pub.Routes(x, "stray", nil), "returned although the alternate exchange took it")
		ch.Holds(q, "routed")
		d := ch.Holds(rest, "")[0]
		e.Equal("exchange and key", []string{d.Exchange, d.RoutingKey}, []string{x, "stray"})
	})
	e.Case("chains and cycles", func(e *Env) {
		ch := e.Chan(0)
		first := e.Unique("x")
		third := ch.Exchange("direct", Table{"alternate-exchange": first})
		second := ch.Exchange("direct", Table{"alternate-exchange": third})
		e.Must(ch.ExchangeDeclare(first, "direct", true, false, false, false, Table{"alternate-exchange": second}))
		ch.BoundQueue(third, "k", nil)
		e.Equal("routed", []bool{ch.Routes(first, "k", nil), ch.Routes(first, "stray", nil)}, []bool{true, false})
	})
	e.Case("need not exist", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("direct", Table{"alternate-exchange": e.Unique("missing")})
		e.True(!ch.Routes(x, "k", nil), "not returned")
	})
}

func TestFeatureExchangeBindings(t *testing.T) {
	e := New(t)
	e.Case("each hop filters, until unbound", func(e *Env) {
		ch := e.Chan(0)
		source, internal := ch.Exchange("topic", nil), e.Unique("x")
		e.Must(ch.ExchangeDeclare(internal, "direct", true, false, true, false, nil))
		e.Must(ch.ExchangeBind(internal, "a.*", source, false, nil))
		q := ch.BoundQueue(internal, "a.1", nil)
		ch.Bind(q, internal, "b.1", nil)
		pub := e.Chan(1)
		for _, key := range []string{"a.2", "b.1", "a.1"} {
			pub.Pub(source, key, key)
		}
		e.Equal("exchange", ch.Holds(q, "a.1")[0].Exchange, source)
		e.Must(ch.ExchangeUnbind(internal, "a.*", source, false, nil))
		e.True(!ch.Routes(source, "a.1", nil), "routed after exchange.unbind")
	})
	e.Case("cycles and diamonds give one copy", func(e *Env) {
		ch := e.Chan(0)
		a, b, c := ch.Exchange("fanout", nil), ch.Exchange("fanout", nil), ch.Exchange("fanout", nil)
		for _, edge := range [][2]string{{a, b}, {b, c}, {c, a}, {a, c}, {a, a}} {
			e.Must(ch.ExchangeBind(edge[1], "", edge[0], false, nil))
		}
		q := ch.BoundQueue(b, "", nil)
		ch.Bind(q, c, "", nil)
		ch.Pub(a, "", "once")
		ch.Holds(q, "once")
	})
}

func TestFeatureSenderSelected(t *testing.T) {
	e := New(t)
	e.Both("CC is kept and BCC removed", func(e *Env) {
		ch := e.Chan(0)
		to, cc, bcc := ch.Queue(nil), ch.Queue(nil), ch.Queue(nil)
		e.Chan(1).Send("", to, "m", Msg{Headers: Table{"CC": []any{cc, to}, "BCC": []any{bcc, cc}}})
		for _, q := range []string{to, cc, bcc} {
			d := ch.Holds(q, "m")[0]
			e.Equal("key, CC and BCC", []any{d.RoutingKey, d.Headers["CC"], d.Headers["BCC"]}, []any{to, []any{cc, to}, nil})
		}
	})
	e.Case("extra keys go through topic matching", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("topic", nil)
		q := ch.BoundQueue(x, "a.*", nil)
		ch.Send(x, "none", "m", Msg{Headers: Table{"CC": []any{"a.1"}, "BCC": []any{"a.2"}}})
		ch.Holds(q, "m")
	})
	e.Case("CC must be an array", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(ch.Publish("", "k", false, false, Msg{Headers: Table{"CC": "k"}}), 406, "CC")
	})
}

func TestFeatureConsistentHash(t *testing.T) {
	e := New(t)
	// spread sends 60 values twice, from two nodes, and checks that each value goes to one queue
	// both times and that both queues get some.
	spread := func(e *Env, args Table, send func(ch *Chan, x, value string)) {
		ch := e.Chan(0)
		x := ch.Exchange("x-consistent-hash", args)
		queues := []string{ch.BoundQueue(x, "10", nil), ch.BoundQueue(x, "10", nil)}
		for _, pub := range []*Chan{ch, e.Chan(1)} {
			for _, value := range Numbers(1, 60) {
				send(pub, x, value)
			}
		}
		total := 0
		for _, q := range queues {
			n, copies, sub := ch.Inspect(q).Messages, map[string]int{}, ch.SubNoAck(q)
			e.True(n > 0, "one queue got nothing")
			for range n {
				copies[string(sub.Next().Body)]++
			}
			for value, n := range copies {
				e.Equal("copies of "+value+" in one queue", n, 2)
			}
			total += n
		}
		e.Equal("messages", total, 120)
	}
	e.Case("by routing key", func(e *Env) {
		spread(e, nil, func(ch *Chan, x, v string) { ch.Send(x, v, v, Msg{}) })
	})
	e.Case("by header", func(e *Env) {
		spread(e, Table{"hash-header": "h"}, func(ch *Chan, x, v string) { ch.Send(x, "same", v, Msg{Headers: Table{"h": v}}) })
	})
	e.Case("by property", func(e *Env) {
		spread(e, Table{"hash-property": "message_id"}, func(ch *Chan, x, v string) { ch.Send(x, "same", v, Msg{MessageId: v}) })
	})
	e.Case("the binding key must be a weight", func(e *Env) {
		ch := e.Chan(0)
		ch.Fails(ch.QueueBind(ch.Queue(nil), "heavy", ch.Exchange("x-consistent-hash", nil), false, nil), 406)
	})
}
