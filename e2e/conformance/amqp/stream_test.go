//go:build unix

package amqp_test

import (
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestFeatureStream(t *testing.T) {
	e := New(t)
	// stream returns a stream whose bodies equal their offsets, 0 to 4, each confirmed before the next is sent.
	stream := func(e *Env) (*Chan, string) {
		ch := e.Chan(0).Prefetch(100)
		q := ch.Queue(Table{"x-queue-type": "stream"})
		for _, body := range Numbers(0, 4) {
			ch.Pub("", q, body)
		}
		return ch, q
	}
	from := func(offset any) Table { return Table{"x-stream-offset": offset} }
	e.Case("first, by any number of readers", func(e *Env) {
		_, q := stream(e)
		for node := range 3 {
			for i, d := range e.Chan(node).Prefetch(100).Sub(q, from("first")).Gets(Numbers(0, 4)...) {
				e.Equal("x-stream-offset", d.Headers["x-stream-offset"], int64(i))
				e.Must(d.Ack(false))
			}
		}
	})
	e.Case("number", func(e *Env) {
		ch, q := stream(e)
		ch.Sub(q, from(int64(3))).Gets("3", "4")
		ch.Sub(q, from(int8(4))).Gets("4")
	})
	e.Case("last is the last batch written", func(e *Env) {
		ch, q := stream(e)
		ch.Sub(q, from("last")).Gets("4")
	})
	e.Case("next, which is the default", func(e *Env) {
		ch, q := stream(e)
		explicit, implicit := ch.Sub(q, from("next")), ch.Sub(q, nil)
		ch.Pub("", q, "5")
		explicit.Gets("5")
		implicit.Gets("5")
	})
	e.Case("timestamp", func(e *Env) {
		ch, q := stream(e)
		cut := time.Now().Add(1100 * time.Millisecond).Truncate(time.Second)
		time.Sleep(time.Until(cut) + 100*time.Millisecond)
		ch.Pub("", q, "5")
		ch.Sub(q, from(cut)).Gets("5")
		ch.Sub(q, from(cut.Add(-time.Hour))).Gets("0")
	})
	e.Case("acks grant credit", func(e *Env) {
		ch, q := stream(e)
		sub := ch.Prefetch(2).Sub(q, from("first"))
		d := sub.Gets("0", "1")[1]
		sub.Quiet()
		e.Must(d.Ack(true))
		sub.Gets("2", "3")
	})
}
