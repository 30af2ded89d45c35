//go:build unix

package amqp_test

import (
	"testing"
	"time"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestFeatureTTL(t *testing.T) {
	e := New(t)
	for _, c := range []struct {
		name       string
		args       Table
		expiration string
	}{
		{"queue", Table{"x-message-ttl": 300}, ""},
		{"message", nil, "300"},
		{"queue is the smaller", Table{"x-message-ttl": 300}, "600000"},
		{"message is the smaller", Table{"x-message-ttl": 600000}, "300"},
	} {
		e.Both(c.name, func(e *Env) {
			ch := e.Chan(0)
			q, dead := ch.DeadLettering(c.args)
			sub := ch.Sub(dead, nil)
			start := time.Now()
			ch.Send("", q, "m", Msg{Expiration: c.expiration})
			sub.Gets("m")
			e.True(time.Since(start) >= 290*time.Millisecond, "expired after only %v", time.Since(start))
			ch.Holds(q)
		})
	}
	e.Both("expired messages vanish unprompted", func(e *Env) {
		ch, q := filled(e, Table{"x-message-ttl": 100}, "1", "2")
		ch.WaitCounts(q, 0, 0)
		ch.Holds(q)
	})
	e.Both("a message that expired behind a live one is not delivered", func(e *Env) {
		ch, q := filled(e, nil, "1")
		ch.Send("", q, "short", Msg{Expiration: "50"})
		ch.Pub("", q, "2")
		time.Sleep(Silence)
		ch.Sub(q, nil).Gets("1", "2")
	})
	e.Both("zero reaches only a waiting consumer", func(e *Env) {
		ch, q := filled(e, Table{"x-message-ttl": 0}, "unheard")
		ch.StaysEmpty(q)
		sub := ch.Sub(q, nil)
		ch.Pub("", q, "heard")
		sub.Gets("heard")
	})
	e.Both("a delivered message expires only when requeued", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(Table{"x-message-ttl": 200})
		sub := ch.Sub(q, nil)
		ch.Pub("", q, "m")
		d := sub.Next()
		e.Must(ch.Cancel(sub.Tag, false))
		time.Sleep(200 * time.Millisecond)
		ch.StaysEmpty(dead)
		e.Must(d.Reject(true))
		ch.Holds(dead, "m")
	})
	e.Case("invalid expiration", func(e *Env) {
		conn := e.Conn(0)
		for _, expiration := range []string{"soon", "-1", "1.5"} {
			ch := conn.Chan()
			ch.Fails(ch.Publish("", "k", false, false, Msg{Expiration: expiration}), 406, "invalid expiration")
		}
	})
}

func TestFeatureQueueExpiry(t *testing.T) {
	e := New(t)
	const lease = 1500 * time.Millisecond
	expiring := func(ch *Chan) string { return ch.Queue(Table{"x-expires": lease.Milliseconds()}) }
	// A passive declare would renew the lease, whereas publishing does not.
	waitExpired := func(e *Env, ch *Chan, q string) {
		e.Eventually("the queue expires", func() bool {
			time.Sleep(100 * time.Millisecond)
			ch.Offer("", q, true, Msg{})
			return len(ch.Returns) > 0
		})
	}
	e.Both("a consumer holds it off, publishers do not", func(e *Env) {
		ch := e.Chan(0)
		q := expiring(ch)
		sub := ch.Sub(q, nil)
		time.Sleep(lease + Silence)
		ch.Pub("", q, "m")
		e.Must(sub.Gets("m")[0].Ack(false))
		e.Must(ch.Cancel(sub.Tag, false))
		waitExpired(e, ch, q)
	})
	e.Both("get and redeclare renew it", func(e *Env) {
		ch := e.Chan(0)
		polled, redeclared := expiring(ch), expiring(ch)
		ch.Pub("", redeclared, "m")
		for start := time.Now(); time.Since(start) < lease+2*Silence; time.Sleep(100 * time.Millisecond) {
			ch.Holds(polled)
			ch.NamedQueue(redeclared, Table{"x-expires": lease.Milliseconds()})
		}
		ch.Holds(redeclared, "m")
	})
}
