//go:build unix

package amqp_test

import (
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

func TestFeatureMaxLength(t *testing.T) {
	e := New(t)
	e.Both("drop-head is the default", func(e *Env) {
		ch, q := filled(e, Table{"x-max-length": 3}, Numbers(1, 5)...)
		ch.Holds(q, "3", "4", "5")
	})
	e.Both("bytes count only bodies", func(e *Env) {
		ch, q := filled(e, Table{"x-max-length-bytes": 10, "x-overflow": "drop-head"}, "aaa", "bbb", "cccc")
		ch.Send("", q, "dddddd", Msg{Headers: Table{"padding": "much longer than the limit"}})
		ch.Holds(q, "cccc", "dddddd")
	})
	e.Both("unacknowledged messages do not count", func(e *Env) {
		ch, q := filled(e, Table{"x-max-length": 2}, "1")
		ch.Take(q)
		ch.Pub("", q, "2", "3")
		ch.Holds(q, "2", "3")
	})
	e.Only("classic", "zero reaches only a waiting consumer", func(e *Env) {
		ch, q := filled(e, Table{"x-max-length": 0}, "unheard")
		sub := ch.Sub(q, nil)
		ch.Pub("", q, "heard")
		sub.Gets("heard")
	})
	for key, limit := range map[string]int{"x-max-length": 3, "x-max-length-bytes": 3} {
		// Quorum queues may overshoot, so the test leaves open where the refusals start.
		e.Both("reject-publish nacks and keeps what it confirmed/"+key, func(e *Env) {
			ch, q := filled(e, Table{key: limit, "x-overflow": "reject-publish"}, "1", "2", "3")
			confirmed := Numbers(1, 3)
			e.Eventually("a publish is nacked", func() bool {
				if !ch.Offer("", q, false, Text("+")) {
					return true
				}
				confirmed = append(confirmed, "+")
				return false
			})
			ch.Holds(q, confirmed...)
			e.Eventually("publishes are accepted again", func() bool { return ch.Offer("", q, false, Text("4")) })
			ch.Holds(q, "4")
		})
	}
	e.Only("classic", "one full queue nacks, the others keep the message", func(e *Env) {
		ch := e.Chan(0)
		x := ch.Exchange("fanout", nil)
		full, dead := ch.DeadLettering(Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		ch.Bind(full, x, "", nil)
		roomy := ch.BoundQueue(x, "", nil)
		ch.Pub(x, "", "1")
		e.True(!ch.Offer(x, "", true, Text("2")), "acked although one queue is full")
		ch.Holds(roomy, "1", "2")
		ch.Holds(full, "1")
		ch.StaysEmpty(dead)
		e.Equal("returns", len(ch.Returns), 0)
	})
	e.Only("classic", "reject-publish-dlx nacks and dead-letters the newcomer", func(e *Env) {
		ch := e.Chan(0)
		q, dead := ch.DeadLettering(Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"})
		ch.Pub("", q, "1")
		e.True(!ch.Offer("", q, false, Text("2")), "acked although the queue is full")
		e.Equal("x-death", e.Deaths(ch.Holds(dead, "2")[0]), []Table{Death(q, "maxlen", 1, "", q)})
		ch.Holds(q, "1")
	})
}
