package replica

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// expiringInto declares a queue whose messages all become dead letters at once.
func (b *bench) expiringInto(exchange, key string) *benchQueue {
	return b.declare("source",
		field.Entry{Name: "x-message-ttl", Value: field.Int(0)},
		field.Entry{Name: "x-dead-letter-exchange", Value: field.String(exchange)},
		field.Entry{Name: "x-dead-letter-routing-key", Value: field.String(key)})
}

// idle lets time go by, and gives a queue the turns that it asks for meanwhile.
func (b *bench) idle(d time.Duration, q *benchQueue) (turns int) {
	l := q.leader.Load()
	for end := time.Now().Add(d); !l.wakeAt.IsZero() && l.wakeAt.Before(end); turns++ {
		time.Sleep(time.Until(l.wakeAt))
		l.wakeAt = time.Time{}
		q.Wake()
		b.runLeaders()
	}
	return turns
}

func TestParkedLettersCostNothingUntilTheyHaveARoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 2*batchLetters + 1
		b := newBench(t)
		q := b.expiringInto("", "dead")
		var bodies []string
		for i := range count {
			bodies = append(bodies, fmt.Sprint(i))
		}
		b.send(q, bodies)
		b.idle(time.Second, q)
		b.declare("unrelated")
		entries := q.last
		turns := b.idle(time.Minute, q)
		if stats, _ := q.Stats(); stats.ParkedFor[entry.NoRoute] != count || q.last != entries || turns > 130 {
			t.Fatalf("a minute took %d entries and %d turns, with %d parked", q.last-entries, turns, stats.Parked)
		}

		dead := b.declare("dead")
		b.idle(time.Minute, q)
		if stats, _ := q.Stats(); stats.StoredBytes != 0 || !q.leader.Load().wakeAt.IsZero() {
			t.Errorf("the source is left with a timer, or with %+v", stats)
		}
		b.wantDelivered(dead, bodies...)
	})
}

func TestLettersForManyTargetsGoOutAFewAtATime(t *testing.T) {
	const targets, size = 12, unansweredBytes / 4
	b := newBench(t)
	q := b.expiringInto("amq.fanout", "")
	for i := range targets {
		binding := router.Binding{Vhost: "/", Source: "amq.fanout", Destination: b.declare(fmt.Sprint(i)).name}
		if err := b.router.Bind(t.Context(), binding, router.Owner{}); err != nil {
			t.Fatal(err)
		}
	}
	l := q.leader.Load()
	if err := q.propose(entry.Encode(time.Now().UnixMicro(), q.batch([]string{strings.Repeat("x", size)}))); err != nil {
		t.Fatal(err)
	}
	for range 3 { // the targets get no turn, and so do not answer
		if err := l.turn(); err != nil {
			t.Fatal(err)
		}
	}
	var sent int
	for _, target := range b.queues[1:] {
		sent += len(target.leader.Load().wake)
	}
	if sent != 4 {
		t.Errorf("%d batches are unanswered", sent)
	}
	b.runLeaders()
	for _, target := range b.queues[1:] {
		if stats, _ := target.Stats(); stats.Ready != 1 {
			t.Errorf("%s has %d messages", target.name, stats.Ready)
		}
	}
}

func TestAStandbyCannotKeepADeadLetterForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t)
		q, dead := b.expiringInto("", "dead"), b.declare("dead")
		askToHold := func() (kept uint64) {
			if _, err := q.changes(ChangesQuery{Generation: q.generation, Hold: true}); err != nil {
				t.Fatal(err)
			}
			b.idle(standbyHoldTime/4, q)
			return q.queue.Forwarding()
		}
		askToHold()
		b.send(q, []string{"letter"})
		if askToHold() != 1 {
			t.Fatal("it keeps nothing for the standby")
		}
		b.wantDelivered(dead, "letter")
		for asked := 0; askToHold() > 0; asked++ {
			if asked == 8 {
				t.Fatal("it keeps the letter for as long as the standby asks")
			}
		}
	})
}
