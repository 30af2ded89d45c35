package machine

import (
	"math/bits"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// waiting holds messages that are not due yet.
type waiting struct {
	ranges       *rangeSet // soonest first
	count, bytes int64
	keptForLinks struct{ count, bytes int64 } // parts of those
}

func newWaiting() waiting { return waiting{ranges: newRangeSet()} }

// waitsAs tells the two kinds of waiting apart: only a message that has been ready has a place.
func (r messageRange) waitsAs() State {
	if r.place == 0 {
		return Delayed
	}
	return Retrying
}

// tally adds a range to the totals or subtracts it, and returns the tree that it belongs to.
func (q *Queue) tally(t timedRange, sign int64) *rangeSet {
	w := &q.delayed
	if t.waitsAs() == Retrying {
		w = &q.retrying
	}
	count, bytes := sign*int64(t.count), sign*q.store.bodyBytes(t.id, t.count)
	w.count, w.bytes = w.count+count, w.bytes+bytes
	if t.keptForLink {
		w.keptForLinks.count += count
		w.keptForLinks.bytes += bytes
	}
	return w.ranges
}

func (q *Queue) delay(t timedRange)   { q.tally(t, 1).Set(t) }
func (q *Queue) undelay(t timedRange) { q.tally(t, -1).Delete(t) }

func (q *Queue) nextDue() (timedRange, bool) {
	delayed, ok := q.delayed.ranges.Min()
	if retry, retries := q.retrying.ranges.Min(); retries && (!ok || retry.due <= delayed.due) {
		return retry, true
	}
	return delayed, ok
}

func (q *Queue) wakeDue() {
	for {
		t, ok := q.nextDue()
		if !ok || t.due > q.now || !q.spend(t.messageRange) {
			return
		}
		q.undelay(t)
		q.wake(t)
	}
}

// wake makes a waiting range ready.
func (q *Queue) wake(t timedRange) {
	if t.waitsAs() == Retrying && t.expires <= q.now {
		q.deadLetter(t.messageRange, Expired)
		return
	}
	if t.waitsAs() == Delayed && t.expires != never {
		// A delayed message's TTL starts now. Until here, expires held it as time past due.
		t.expires = after(q.now, t.expires-t.due)
	}
	q.enqueue(t.messageRange)
}

// requeue takes back a message whose delivery ended without an ack.
func (q *Queue) requeue(m messageRange, outcome entry.Outcome, spared bool) {
	s := &q.settings
	failed := outcome != entry.Release && outcome != entry.Peek && (outcome != entry.Lost || !spared)
	if failed {
		m.failures++
	} else if outcome == entry.Peek {
		m.failures = max(m.failures, 1) // which flags it as redelivered
	}
	m.suspect, m.keptForLink = q.isSuspect(m, outcome), false
	retry := outcome == entry.Return && s.RetryReturned || (outcome == entry.Fail || outcome == entry.Lost) && s.RetryFailed
	requeued := history.Step{Kind: history.Requeued, Detail: uint8(outcome)}
	switch {
	// A count can be past the limit already, after a look, a move or a restore. It still takes a failure to end the message.
	case s.DeliveryLimit >= 0 && int64(m.failures) > s.DeliveryLimit && (failed || !q.parks()):
		q.passDeliveryLimit(m)
	case m.expires <= q.now:
		q.deadLetter(m, Expired)
	case retry:
		q.note(m, requeued)
		// A message that expires while it waits is woken for that.
		q.delay(timedRange{m, min(after(q.now, backOff(s, m)), m.expires)})
	default:
		q.note(m, requeued)
		q.enqueue(m)
	}
}

// backOff is how long a message waits after its latest failure.
func backOff(s *entry.Settings, m messageRange) int64 {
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
