//go:build unix

package amqp_test

import (
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// filled declares a queue through node 0, publishes the bodies to it and returns a channel to node 1.
func filled(e *Env, args Table, bodies ...string) (*Chan, string) {
	e.Helper()
	ch := e.Chan(0)
	q := ch.Queue(args)
	ch.Pub("", q, bodies...)
	return e.Chan(1), q
}

func TestCoreAck(t *testing.T) {
	e := New(t)
	for _, c := range []struct {
		name   string
		settle func(ch *Chan) error
		left   []string
	}{
		{"ack", func(c *Chan) error { return c.Ack(2, false) }, []string{"1", "3"}},
		{"ack multiple", func(c *Chan) error { return c.Ack(2, true) }, []string{"3"}},
		{"ack multiple with tag 0", func(c *Chan) error { return c.Ack(0, true) }, nil},
		{"reject", func(c *Chan) error { return c.Reject(2, false) }, []string{"1", "3"}},
		{"nack multiple", func(c *Chan) error { return c.Nack(2, true, false) }, []string{"3"}},
	} {
		e.Both(c.name, func(e *Env) {
			ch, q := filled(e, nil, "1", "2", "3")
			ch.Sub(q, nil).Gets("1", "2", "3")
			e.Must(c.settle(ch))
			ch.StaysEmpty(q)
			e.Must(ch.Close())
			ch = ch.Conn.Chan()
			ch.WaitCounts(q, len(c.left), 0)
			ch.Holds(q, c.left...)
		})
	}
	e.Both("requeue redelivers under a new tag", func(e *Env) {
		ch, q := filled(e, nil, "m")
		sub := ch.Sub(q, nil)
		for tag := uint64(1); tag <= 3; tag++ {
			d := sub.Gets("m")[0]
			e.Equal("tags and redelivered", []any{d.ConsumerTag, d.DeliveryTag, d.Redelivered}, []any{sub.Tag, tag, tag > 1})
			if tag == 1 {
				e.Must(d.Reject(true))
			} else {
				e.Must(d.Nack(false, true))
			}
		}
	})
	e.Both("requeued messages go ahead of fresh ones", func(e *Env) {
		ch, q := filled(e, nil, "1", "2", "3", "4")
		ch.Take(q)
		e.Must(ch.Take(q).Nack(true, true))
		ch.WaitCounts(q, 4, 0)
		for i, d := range ch.Holds(q, "1", "2", "3", "4") {
			e.Equal("redelivered of "+string(d.Body), d.Redelivered, i < 2)
		}
	})
	for name, end := range map[string]func(*Chan){
		"channel close":    func(c *Chan) { _ = c.Close() },
		"channel error":    func(c *Chan) { c.Fails(c.Ack(99, false), 406, "unknown delivery tag 99") },
		"connection close": func(c *Chan) { _ = c.Conn.Close() },
		"lost socket":      func(c *Chan) { c.Conn.Drop() },
	} {
		e.Both("requeue on "+name, func(e *Env) {
			ch, q := filled(e, nil, "1", "2", "3")
			ch.Prefetch(2).Sub(q, nil).Gets("1", "2")
			end(ch)
			other := e.Chan(2)
			other.WaitCounts(q, 3, 0)
			for i, d := range other.Holds(q, "1", "2", "3") {
				e.Equal("redelivered of "+string(d.Body), d.Redelivered, i < 2)
			}
		})
	}
	for name, misuse := range map[string]func(ch *Chan, q string) (*Chan, error){
		"double ack":       func(c *Chan, q string) (*Chan, error) { _ = c.Take(q).Ack(false); return c, c.Ack(1, false) },
		"reject after ack": func(c *Chan, q string) (*Chan, error) { _ = c.Take(q).Ack(false); return c, c.Reject(1, true) },
		"nack too early":   func(c *Chan, q string) (*Chan, error) { return c, c.Nack(1, true, true) },
		"no-ack delivery":  func(c *Chan, q string) (*Chan, error) { return c, c.SubNoAck(q).Next().Ack(false) },
		"other channel":    func(c *Chan, q string) (*Chan, error) { c.Take(q); c = c.Conn.Chan(); return c, c.Ack(1, false) },
	} {
		e.Case("unknown tag/"+name, func(e *Env) {
			ch, err := misuse(filled(e, nil, "m"))
			ch.Fails(err, 406, "unknown delivery tag 1")
		})
	}
}

func TestCoreConsume(t *testing.T) {
	e := New(t)
	e.Both("get", func(e *Env) {
		ch, q := filled(e, nil, "1", "2", "3")
		for i, body := range Numbers(1, 3) {
			d, _, err := ch.Get(q, i != 1)
			e.Must(err)
			e.Equal("body, tag and remaining", []any{string(d.Body), d.DeliveryTag, d.MessageCount}, []any{body, uint64(i + 1), uint32(2 - i)})
		}
		ch.Holds(q)
		e.Must(ch.Close())
		ch.Conn.Chan().Holds(q, "2")
	})
	e.Both("prefetch is a window", func(e *Env) {
		ch, q := filled(e, nil, Numbers(1, 6)...)
		sub := ch.Prefetch(2).Sub(q, nil)
		e.Must(sub.Gets("1", "2")[1].Ack(false))
		third := sub.Gets("3")[0]
		sub.Quiet()
		e.Must(third.Ack(true))
		sub.Gets("4", "5")
		sub.Quiet()
	})
	e.Both("prefetch is per consumer and fixed when it starts", func(e *Env) {
		ch, q := filled(e, nil, Numbers(1, 6)...)
		a := ch.Prefetch(1).Sub(q, nil)
		a.Gets("1")
		ch.Prefetch(2).Sub(q, nil).Gets("2", "3")
		a.Quiet()
		ch.WaitCounts(q, 3, 2)
		e.Equal("basic.get ignores prefetch", string(ch.Take(q).Body), "4")
	})
	e.Both("no-ack ignores prefetch and never requeues", func(e *Env) {
		ch, q := filled(e, nil, "1", "2", "3")
		ch.Prefetch(1).SubNoAck(q).Gets("1", "2", "3")
		ch.Sync()
		e.Must(ch.Close())
		ch.Conn.Chan().StaysEmpty(q)
	})
	e.Both("round robin", func(e *Env) {
		ch, q := filled(e, nil)
		subs := []*Consumer{ch.Sub(q, nil), e.Chan(2).Sub(q, nil), e.Chan(0).Sub(q, nil)}
		ch.WaitCounts(q, 0, 3)
		for range 3 {
			ch.Pub("", q, "m", "m", "m")
			for _, sub := range subs {
				sub.Gets("m")
			}
		}
	})
	e.Both("cancel stops deliveries and keeps those outstanding", func(e *Env) {
		ch, q := filled(e, nil, "1", "2")
		sub := ch.Sub(q, nil)
		held := sub.Gets("1", "2")
		e.Must(ch.Cancel(sub.Tag, false))
		ch.Pub("", q, "3")
		ch.Holds(q, "3")
		e.Must(held[0].Ack(false))
		e.Must(held[1].Reject(true))
		ch.Holds(q, "2")
	})
	e.Both("deleting the queue cancels its consumers", func(e *Env) {
		ch, q := filled(e, nil, "m")
		sub := ch.Sub(q, nil)
		d := sub.Next()
		e.Must(Err(e.Chan(2).QueueDelete(q, false, false, false)))
		e.Equal("cancelled", Receive(e, "basic.cancel", ch.Cancels), sub.Tag)
		e.Must(d.Ack(false))
		ch.Sync()
	})
	e.Case("a reused consumer tag closes the connection", func(e *Env) {
		ch, q := filled(e, nil)
		ch.FailsHard(Err(ch.Consume(q, ch.Sub(q, nil).Tag, false, false, false, false, nil)), 530, "reuse consumer tag")
	})
	e.Only("classic", "exclusive consumer", func(e *Env) {
		ch, q := filled(e, nil)
		e.Must(Err(ch.Consume(q, "sole", false, true, false, false, nil)))
		other := e.Chan(2)
		other.Fails(Err(other.Consume(q, "", false, false, false, false, nil)), 403, "exclusive use")
		e.Must(ch.Cancel("sole", false))
		other.Conn.Chan().Sub(q, nil)
		ch.Fails(Err(ch.Consume(q, "sole", false, true, false, false, nil)), 403, "exclusive use")
	})
}

func TestFeatureConsumers(t *testing.T) {
	e := New(t)
	e.Both("lower priority gets only the overflow", func(e *Env) {
		ch, q := filled(e, nil)
		low := ch.Sub(q, Table{"x-priority": -1})
		high := e.Chan(2).Prefetch(2).Sub(q, Table{"x-priority": 5})
		ch.WaitCounts(q, 0, 2)
		ch.Pub("", q, "1", "2", "3", "4")
		high.Gets("1", "2")
		low.Gets("3", "4")
	})
	e.Case("priority must be an integer", func(e *Env) {
		ch, q := filled(e, nil)
		ch.Fails(Err(ch.Consume(q, "", false, false, false, false, Table{"x-priority": "high"})), 406, "x-priority")
	})
	single := Table{"x-single-active-consumer": true}
	e.Both("single active consumer hands over on cancel", func(e *Env) {
		ch, q := filled(e, single, "1", "2")
		active := ch.Prefetch(1).Sub(q, nil)
		d := active.Gets("1")[0]
		standby := e.Chan(2).Sub(q, nil)
		standby.Quiet()
		e.Must(d.Ack(false))
		e.Must(active.Gets("2")[0].Ack(false))
		e.Must(ch.Cancel(active.Tag, false))
		ch.Pub("", q, "3")
		standby.Gets("3")
	})
	e.Both("single active consumer fails over in order", func(e *Env) {
		ch, q := filled(e, single, "1", "2", "3")
		ch.Prefetch(2).Sub(q, nil).Gets("1", "2")
		standby := e.Chan(2).Sub(q, nil)
		standby.Quiet()
		ch.Conn.Drop()
		for i, d := range standby.Gets("1", "2", "3") {
			e.Equal("redelivered of "+string(d.Body), d.Redelivered, i < 2)
		}
	})
	e.Both("recover requeues", func(e *Env) {
		ch, q := filled(e, nil, "1", "2")
		sub := ch.Sub(q, nil)
		sub.Gets("1", "2")
		e.Must(ch.Recover(true)) //nolint:staticcheck // deprecated, but clients still send it
		d := sub.Gets("1", "2")[0]
		e.Equal("tag and redelivered", []any{d.DeliveryTag, d.Redelivered}, []any{uint64(3), true})
		ch.Fails(ch.Ack(1, false), 406, "unknown delivery tag 1")
	})
	e.Only("classic", "global qos spans the channel's consumers", func(e *Env) {
		ch, a := filled(e, nil, "a1", "a2")
		b := ch.Queue(nil)
		ch.Pub("", b, "b1", "b2", "b3", "b4")
		e.Must(ch.Qos(3, 0, true))
		held := ch.Sub(a, nil).Gets("a1", "a2")
		sub := ch.Sub(b, nil)
		sub.Gets("b1")
		sub.Quiet()
		e.Must(held[0].Ack(false))
		sub.Gets("b2")
		sub.Quiet()
		e.Must(ch.Qos(10, 0, true))
		sub.Gets("b3", "b4")
	})
}

func TestFeaturePriority(t *testing.T) {
	e := New(t)
	e.Only("classic", "highest first, capped at the maximum, FIFO within a level", func(e *Env) {
		ch, q := filled(e, Table{"x-max-priority": 5})
		for i, priority := range []uint8{0, 1, 5, 3, 200, 5, 1} {
			ch.Send("", q, string(rune('a'+i)), Msg{Priority: priority})
		}
		e.Equal("priority property", ch.Holds(q, "c", "e", "f", "d", "b", "g", "a")[1].Priority, uint8(200))
	})
	e.Only("classic", "a late urgent message overtakes the backlog", func(e *Env) {
		ch, q := filled(e, Table{"x-max-priority": 5}, "1", "2")
		sub := ch.Prefetch(1).Sub(q, nil)
		d := sub.Gets("1")[0]
		ch.Send("", q, "urgent", Msg{Priority: 1})
		e.Must(d.Ack(false))
		sub.Gets("urgent")
	})
	e.Only("classic", "ignored without x-max-priority", func(e *Env) {
		ch, q := filled(e, nil, "first")
		ch.Send("", q, "second", Msg{Priority: 9})
		ch.Holds(q, "first", "second")
	})
}
