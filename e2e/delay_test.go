//go:build unix

package e2e

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// waiting starts a consumer on a new queue, and returns it with a channel to another node.
func waiting(e *Env, args Table) (ch *Chan, q string, sub *Consumer) {
	q = e.Chan(0).Queue(args)
	return e.Chan(1), q, e.Chan(2).Sub(q, nil)
}

func TestDeliverAt(t *testing.T) {
	e := New(t)
	e.Both("in milliseconds, by time and not by arrival", func(e *Env) {
		ch, q, sub := waiting(e, nil)
		ch.Send("", q, "in three months", deliverAt(time.Now().AddDate(0, 3, 0)))
		ch.Send("", q, "overdue", deliverAt(time.Now().Add(-time.Hour)))
		ch.Pub("", q, "plain")
		sub.Gets("overdue", "plain")

		sooner, later := time.Now().Add(time.Second), time.Now().Add(3*time.Second)
		ch.Send("", q, "later", deliverAt(later))
		ch.Send("", q, "sooner", deliverAt(sooner))
		sub.Gets("sooner")
		notBefore(e, "the first message", sooner)
		sub.Gets("later")
		notBefore(e, "the second message", later)
		sub.Quiet()
	})
	e.Case("as a timestamp, in every queue reached", func(e *Env) {
		ch, q, sub := waiting(e, nil)
		x := ch.Exchange("fanout", nil)
		ch.Bind(q, x, "", nil)
		temporary := subscriber(e, 0, x, "")
		due := time.Now().Add(2 * time.Second).Truncate(time.Second)
		ch.Send(x, "", "m", Msg{Headers: Table{"x-deliver-at": due}})
		for _, s := range []*Consumer{temporary, sub} {
			s.Gets("m")
			notBefore(e, "the message", due)
		}
	})
	e.Case("refuses what is not a time", func(e *Env) {
		ch, q, sub := waiting(e, nil)
		ch.Fails(ch.Publish("", q, false, false, Msg{Headers: Table{"x-deliver-at": "tomorrow"}}), amqp.PreconditionFailed, "x-deliver-at")
		sub.Quiet()
	})
}

func TestDelayedMessageExchange(t *testing.T) {
	e := New(t)
	ch, q, sub := waiting(e, nil)
	x := ch.Exchange("x-delayed-message", Table{"x-delayed-type": "topic"})
	ch.Bind(q, x, "order.*", nil)
	e.True(!ch.Routes(x, "invoice.due", Table{"x-delay": 1}), "it does not route as a topic exchange")

	ch.Send(x, "order.due", "in an hour", Msg{Headers: Table{"x-delay": time.Hour.Milliseconds()}})
	ch.Pub(x, "order.new", "undelayed")
	ch.Send("", q, "by another exchange", Msg{Headers: Table{"x-delay": time.Hour.Milliseconds()}})
	sub.Gets("undelayed", "by another exchange")

	due := time.Now().Add(time.Second)
	ch.Send(x, "order.due", "delayed", Msg{Headers: Table{"x-delay": 1000}})
	sub.Gets("delayed")
	notBefore(e, "the message", due)
	sub.Quiet()
}

func TestDelayedRetry(t *testing.T) {
	e := New(t)
	nack := func(d amqp.Delivery) error { return d.Nack(false, true) }
	reject := func(d amqp.Delivery) error { return d.Reject(true) }
	for kind, want := range map[string]struct{ nackWaits, rejectWaits bool }{
		"all": {true, true}, "returned": {true, false}, "failed": {false, true}, "disabled": {false, false},
	} {
		e.Both("of type "+kind, func(e *Env) {
			ch, q, sub := waiting(e, Table{"x-delayed-retry-type": kind, "x-delayed-retry-min": time.Hour.Milliseconds()})
			try := func(body string, giveBack func(amqp.Delivery) error, waits bool) {
				ch.Pub("", q, body)
				e.Must(giveBack(sub.Gets(body)[0]))
				if waits {
					sub.Quiet()
				} else {
					e.Must(sub.Gets(body)[0].Ack(false))
				}
			}
			try("nacked", nack, want.nackWaits)
			try("rejected", reject, want.rejectWaits)
			ch.Pub("", q, "not held up")
			sub.Gets("not held up")
		})
	}

	// backsOff fails a message once for each of the waits, which are the least that it must stay away.
	backsOff := func(e *Env, args Table, waitsMs ...int) {
		args["x-delayed-retry-type"], args["x-delivery-limit"] = "all", -1
		ch, q, sub := waiting(e, args)
		ch.Pub("", q, "m")
		d := sub.Gets("m")[0]
		for i, wait := range waitsMs {
			due := time.Now().Add(time.Duration(wait) * time.Millisecond)
			e.Must(reject(d))
			d = sub.Gets("m")[0]
			notBefore(e, "a retry", due)
			e.True(d.Redelivered, "a retry is not flagged")
			e.Equal("x-delivery-count", d.Headers["x-delivery-count"], int64(i+1))
		}
	}
	e.Only("quorum", "linear", func(e *Env) {
		backsOff(e, Table{"x-delayed-retry-min": 200, "x-delayed-retry-max": 600}, 200, 400, 600, 600)
	})
	e.Only("quorum", "exponential, with up to half taken off as jitter", func(e *Env) {
		backsOff(e, Table{"x-delayed-retry-backoff": "exponential", "x-delayed-retry-min": 50, "x-delayed-retry-max": 60_000},
			50, 50, 100, 200, 400, 800)
	})
	e.Only("quorum", "exponential stops at the maximum", func(e *Env) {
		// Unchecked, the last wait would be hours.
		backsOff(e, Table{"x-delayed-retry-backoff": "exponential", "x-delayed-retry-min": 20, "x-delayed-retry-max": 40},
			slices.Repeat([]int{20}, 20)...)
	})
	for name, value := range (Table{"x-delayed-retry-type": "sometimes", "x-delayed-retry-min": -1, "x-delayed-retry-backoff": "cubic"}) {
		e.Case("refuses a bad "+name, func(e *Env) {
			ch, args := e.Chan(0), Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 100}
			args[name] = value
			ch.Fails(Err(ch.QueueDeclare(e.Unique("q"), true, false, false, false, args)), amqp.PreconditionFailed, name)
		})
	}
}

func TestExpiryInMidQueue(t *testing.T) {
	New(t).Both("dead-letters on time", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(nil)
		expired := e.Chan(1).Sub(dead, nil)
		ch.Pub("", q, "head")
		ch.Send("", q, "patient", Msg{Expiration: "3600000"})
		due := time.Now().Add(500 * time.Millisecond)
		ch.Send("", q, "hasty", Msg{Expiration: "500"})
		ch.Pub("", q, "tail")
		d := expired.Gets("hasty")[0]
		notBefore(e, "the expiry", due)
		e.Equal("reason", d.Headers["x-first-death-reason"], "expired")
		ch.Holds(q, "head", "patient", "tail")
	})
}
