//go:build unix

package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func keyed(key string) Msg { return Msg{Headers: Table{"x-deduplication-header": key}} }

func TestDeduplication(t *testing.T) {
	e := New(t)
	e.Both("within a window, whichever node is used", func(e *Env) {
		q := e.Chan(0).Queue(Table{"x-deduplication-window": time.Hour.Milliseconds()})
		ch := e.Chan(1)
		ch.Send("", q, "first", Msg{MessageId: "a"})
		ch.Holds(q, "first")
		ch = e.Chan(2)
		ch.Send("", q, "same id", Msg{MessageId: "a"})
		ch.Send("", q, "the header wins", Msg{MessageId: "a", Headers: Table{"x-deduplication-header": "b"}})
		ch.Send("", q, "same header", Msg{MessageId: "c", Headers: Table{"x-deduplication-header": "b"}})
		ch.Pub("", q, "no key", "no key")
		ch.Holds(q, "the header wins", "no key", "no key")
	})
	e.Both("ends with the window", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-deduplication-window": 200})
		ch.Send("", q, "first", Msg{MessageId: "a"})
		time.Sleep(300 * time.Millisecond)
		ch.Send("", q, "second", Msg{MessageId: "a"})
		ch.Holds(q, "first", "second")
	})
	e.Both("while one is in the queue", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-message-deduplication": true})
		ch.Send("", q, "first", keyed("a"))
		ch.Send("", q, "while ready", keyed("a"))
		d := ch.Take(q)
		e.Chan(1).Send("", q, "while unacknowledged", keyed("a"))
		e.Must(d.Ack(false))
		ch.Send("", q, "after the ack", keyed("a"))
		ch.Holds(q, "after the ack")
	})
	e.Both("by the header alone while one is in the queue", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-message-deduplication": true})
		ch.Send("", q, "first", Msg{MessageId: "a"})
		ch.Send("", q, "same id", Msg{MessageId: "a"})
		ch.Send("", q, "a header like that id", keyed("a"))
		ch.Holds(q, "first", "same id", "a header like that id")
	})
	for name, arguments := range map[string]Table{"a window": {"x-deduplication-window": 3_600_000}, "the plugin's argument": {"x-message-deduplication": true}} {
		e.Both("a consumer may retry by publishing under "+name, func(e *Env) {
			ch := e.Chan(1)
			q, next := ch.Queue(arguments), ch.Queue(arguments)
			ch.Send("", q, "first", keyed("a"))
			d := ch.Take(q)
			ch.Send("", next, "passed on", keyed("a"))
			ch.Send("", next, "passed on twice", keyed("a"))
			ch.Send("", q, "retry", keyed("a"))
			e.Must(d.Ack(false))
			ch.Send("", q, "no longer held", keyed("a"))
			ch.Holds(q, "retry")
			ch.Holds(next, "passed on")
		})
	}
	e.Both("at an exchange", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("x-message-deduplication", Table{"x-cache-size": 2})
		q := ch.BoundQueue(x, "", nil)
		for i, key := range []string{"a", "a", "b", "a", "c", "a", "c"} {
			ch.Send(x, "", key+strconv.Itoa(i), keyed(key))
		}
		ch.Send("", q, "by another way", keyed("a"))
		ch.Send(x, "", "brief", Msg{Headers: Table{"x-deduplication-header": 1.5, "x-cache-ttl": 1}})
		time.Sleep(20 * time.Millisecond)
		ch.Send(x, "", "expired", Msg{Headers: Table{"x-deduplication-header": 1.5}})
		ch.Holds(q, "a0", "b2", "c4", "a5", "by another way", "brief", "expired")
	})
}

func TestFullDeadLetterTargetMakesTheSourceWait(t *testing.T) {
	New(t).Both("and loses nothing", func(e *Env) {
		target := e.Chan(1).Queue(Table{"x-max-length": 2, "x-overflow": "reject-publish"})
		ch := e.Chan(0)
		source := ch.Queue(Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target})
		ch.Pub("", source, Numbers(1, 6)...)
		for _, d := range ch.Sub(source, nil).Gets(Numbers(1, 6)...) {
			e.Must(d.Reject(false))
		}
		ch.WaitCounts(target, 2, 0)
		time.Sleep(Silence)
		e.Equal("messages in the full target", ch.Inspect(target).Messages, 2)
		ch.Holds(target, Numbers(1, 6)...)
		ch.StaysEmpty(target)
	})
}

func TestQuorumQueueHas32StrictPriorities(t *testing.T) {
	e := New(t)
	ch := e.Chan(0)
	q := ch.Queue(Table{"x-queue-type": "quorum"})
	for i := range 32 {
		priority := i * 13 % 32
		ch.Send("", q, strconv.Itoa(priority), Msg{Priority: uint8(priority)})
	}
	ch.Send("", q, "above the top", Msg{Priority: 200})
	// The client leaves a priority of 0 out, so that message gets the default of 4 and came first.
	want := slices.Concat(Numbers(1, 4), []string{"0"}, Numbers(5, 30), []string{"above the top", "31"})
	slices.Reverse(want)
	e.Chan(1).Holds(q, want...)
}

func TestTransactionIsAllOrNothing(t *testing.T) {
	New(t).Both("under reject-publish", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-max-length": 3, "x-overflow": "reject-publish"})
		ch.Pub("", q, "before")
		commit := func(bodies ...string) (*Chan, error) {
			tx := e.Chan(1)
			e.Must(tx.Tx())
			for _, body := range bodies {
				e.Must(tx.Publish("", q, false, false, Text(body)))
			}
			return tx, tx.TxCommit()
		}
		tx, err := commit("too", "many", "to", "fit")
		tx.Fails(err, amqp.PreconditionFailed)
		e.Must(Err(commit("these", "fit")))
		ch.Holds(q, "before", "these", "fit")
	})
}

func TestStreamRetention(t *testing.T) {
	const size, count = 16 * kib, 200
	e := New(t)
	// oldest waits until the stream starts at atLeast or later, and returns where.
	oldest := func(e *Env, q string, atLeast int64) (offset int64) {
		conn := e.Conn(1)
		e.Eventually("old messages are dropped", func() bool {
			ch := conn.Chan()
			defer ch.Close()
			offset, _ = ch.Prefetch(1).Sub(q, Table{"x-stream-offset": "first"}).Next().Headers["x-stream-offset"].(int64)
			return offset >= atLeast
		})
		return offset
	}
	e.Only("stream", "by size", func(e *Env) {
		ch := e.Chan(0)
		f := newFlow(e, ch.Queue(Table{"x-max-length-bytes": 40 * size, "x-stream-max-segment-size-bytes": 4 * size}), size)
		for range count {
			f.fill(ch, 1)
		}
		first := oldest(e, f.queue, count-50)
		e.True(first <= count-30, "only %d messages are left of a limit of 40", count-first)
		reader := ch.Prefetch(count).Sub(f.queue, Table{"x-stream-offset": int64(count - 30)})
		for offset := int64(count - 30); offset < count; offset++ {
			e.True(slices.Equal(reader.Next().Body, f.body(offset)), "offset %d holds another message", offset)
		}
	})
	e.Only("stream", "by age", func(e *Env) {
		ch := e.Chan(0)
		f := newFlow(e, ch.Queue(Table{"x-max-age": "1s", "x-stream-max-segment-size-bytes": 4 * size}), size)
		for range 20 {
			f.fill(ch, 1)
		}
		time.Sleep(1100 * time.Millisecond)
		// A reader waits for the first message that is young enough, so keep them coming.
		f.window = 1
		f.publish(ch, 2000)
		oldest(e, f.queue, 20)
		f.limit.Store(0)
		f.awaitConfirms()
	})
}

func TestSingleActiveConsumerOutlivesAckTimeouts(t *testing.T) {
	New(t).Both("of every consumer", func(e *Env) {
		ch := e.Chan(0)
		q := ch.Queue(Table{"x-single-active-consumer": true, "x-consumer-timeout": 1000})
		var channels []*Chan
		var subs []*Consumer
		for node := range 3 {
			channels = append(channels, e.Chan(node))
			subs = append(subs, channels[node].Sub(q, nil))
		}
		ch.Pub("", q, "m")
		for i, sub := range subs {
			e.Equal("redelivered", sub.Gets("m")[0].Redelivered, i > 0)
			channels[i].Fails(nil, amqp.PreconditionFailed, "timed out")
		}
		sub := channels[0].Conn.Chan().Sub(q, nil)
		e.Must(sub.Gets("m")[0].Ack(false))
		ch.Pub("", q, "next")
		sub.Gets("next")
	})
}

func TestDeathHistoryStaysSmall(t *testing.T) {
	const frameMax, rounds = 4096, 100
	e := New(t)
	ch, work := e.Chan(0), e.Unique("work")
	retry := e.Chan(1).Queue(Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": work})
	ch.NamedQueue(work, Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": retry})
	ch.Pub("", work, "m")

	r := e.RawTuned(Tune{ChannelMax: 16, FrameMax: frameMax})
	r.Call(1, BasicConsume, Ticket, work, "worker", Bits(), Table{})
	for round := 1; round <= rounds; round++ {
		r.Expect(1, BasicDeliver)
		size := len(r.ExpectFrame(FrameHeader, 1).Rest) + 8
		e.True(size <= frameMax, "round %d: a header frame of %d bytes", round, size)
		r.ExpectFrame(FrameBody, 1)
		if round == rounds {
			r.Call(1, BasicCancel, "worker", Bits())
		}
		r.Send(1, BasicReject, uint64(round), Bits(0))
	}
	e.Equal("x-death", e.Deaths(ch.Take(work)),
		[]Table{Death(retry, "expired", rounds, "", retry), Death(work, "rejected", rounds, "", work)})
}

func TestEveryKindOfFailureCountsTowardsTheDeliveryLimit(t *testing.T) {
	e := New(t)
	for name, fail := range map[string]func(*Chan, amqp.Delivery) error{
		"nack":            func(_ *Chan, d amqp.Delivery) error { return d.Nack(false, true) },
		"reject":          func(_ *Chan, d amqp.Delivery) error { return d.Reject(true) },
		"closed channel":  func(ch *Chan, _ amqp.Delivery) error { return ch.Close() },
		"lost connection": func(ch *Chan, _ amqp.Delivery) error { ch.Conn.Drop(); return nil },
	} {
		e.Both(name, func(e *Env) {
			ch := e.Chan(0)
			q, dead := ch.DeadLettering(Table{"x-delivery-limit": 2})
			ch.Pub("", q, "poison")
			for node := range 3 {
				listener := e.Chan(node)
				sub := listener.Sub(q, nil)
				d := sub.Gets("poison")[0]
				e.Must(listener.Cancel(sub.Tag, false))
				e.Must(fail(listener, d))
			}
			e.Equal("x-death", e.Deaths(ch.Holds(dead, "poison")[0]), []Table{Death(q, "delivery_limit", 1, "", q)})
			ch.StaysEmpty(q)
		})
	}
}
