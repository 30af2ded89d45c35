package machine

import (
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// delayed holds the messages that are not due yet: published with a delay, or waiting for a retry.
type delayed struct {
	runs         *btree.BTreeG[timed] // soonest first
	count, bytes int64
}

func newDelayed() delayed { return delayed{runs: newRuns()} }

func (q *Queue) delay(t timed) {
	q.delayed.runs.Set(t)
	q.delayed.count += int64(t.count)
	q.delayed.bytes += q.store.bodyBytes(t.id, t.count)
}

func (q *Queue) wakeDelayed() {
	for {
		t, ok := q.delayed.runs.Min()
		if !ok || t.due > q.now || !q.spend(t.run) {
			return
		}
		q.delayed.runs.PopMin()
		q.delayed.count -= int64(t.count)
		q.delayed.bytes -= q.store.bodyBytes(t.id, t.count)
		if t.place == 0 && t.expires != never {
			// A delayed message's TTL starts now. Until here, expires held it as time past due.
			t.expires = after(q.now, t.expires-t.due)
		}
		q.enqueue(t.run)
	}
}

// requeue takes back a message whose delivery ended without an ack.
func (q *Queue) requeue(m run, outcome entry.Outcome) {
	s := &q.settings
	if outcome != entry.Release {
		m.failures++
	}
	retry := outcome == entry.Return && s.RetryReturned || (outcome == entry.Fail || outcome == entry.Lost) && s.RetryFailed
	switch {
	case s.DeliveryLimit >= 0 && int64(m.failures) > s.DeliveryLimit:
		q.kill(m, DeliveryLimit)
	case m.expires <= q.now:
		q.kill(m, Expired)
	case retry:
		// A message that expires while it waits is woken for that.
		q.delay(timed{m, min(after(q.now, backOff(s, m)), m.expires)})
	default:
		q.enqueue(m)
	}
}

// backOff is how long a message waits after its latest failure.
func backOff(s *entry.Settings, m run) int64 {
	least, most := max(s.RetryMin, 0), int64(never)
	if s.RetryMax >= 0 {
		most = max(s.RetryMax, least)
	}
	factor := uint64(m.failures)
	if s.RetryExponential {
		factor = 1 << min(m.failures, 62)
	}
	wait := most
	if overflow, product := bits.Mul64(uint64(least), factor); overflow == 0 && product < uint64(most) {
		wait = int64(product)
	}
	if !s.RetryExponential {
		return wait
	}
	// Jitter takes off up to half. It is a hash, so that every replica draws the same.
	spread := uint64(wait - max(wait/2, least))
	draw := (uint64(m.id) ^ uint64(m.failures)<<48) * 0x9E3779B97F4A7C15
	jitter, _ := bits.Mul64(draw, spread+1)
	return wait - int64(jitter)
}
