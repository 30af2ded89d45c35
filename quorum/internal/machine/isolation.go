package machine

import "github.com/warrenmq/warren/quorum/internal/entry"

// A message that crashes its consumer comes back with all that the consumer had prefetched, so they would
// reach the delivery limit together. A message that lost consumers keep returning is therefore a suspect, and
// is delivered alone: to a consumer that holds nothing, and gets nothing more until it has settled it. A
// consumer that is being emptied for a suspect, or holds one, is isolated.
//
// Some consumers keep deliveries on purpose, to fill a batch or until a task is due. So isolation ends after
// a while, and such a consumer gets suspects like any message. Its loss then counts against one only if that
// is the oldest that it holds, and so the likeliest cause. Every loss thus brings some message nearer the limit.
const (
	suspectAfter  = 3          // failed deliveries, the last of them to a lost consumer
	isolationTime = 10_000_000 // microseconds
)

// isSuspect reports whether a message that has just come back is one. Without a delivery limit it can
// take no other with it. Under a low one, its last delivery at least is made alone.
func (q *Queue) isSuspect(m messageRange, outcome entry.Outcome) bool {
	limit := q.settings.DeliveryLimit
	switch {
	case !q.parks() || limit < 0:
		return false
	case outcome == entry.Release || outcome == entry.Peek:
		return m.suspect
	}
	return outcome == entry.Lost && int64(m.failures) >= min(suspectAfter, limit)
}

// isolateFor isolates c as a suspect requires, and reports whether c may be given it now.
func (q *Queue) isolateFor(c *consumer) bool {
	if c.keepsDeliveries {
		return true
	}
	c.isolatedUntil = after(q.now, isolationTime)
	q.consumers.isolated.Set(c)
	q.consumers.setEligible(c, false)
	return c.holding == 0
}

// blameOldest makes the loss of any of the lane's consumers count against the oldest delivery that it holds.
func (l *lane) blameOldest() {
	seen := map[uint64]bool{}
	for i := range l.held {
		if h := &l.held[i]; h.message.count > 0 && !seen[h.consumer] {
			seen[h.consumer], h.spared = true, false
		}
	}
}

// endIsolation must be followed by updateEligibility, unless c is leaving.
func (set *consumerSet) endIsolation(c *consumer) {
	if c.isolatedUntil != 0 {
		set.isolated.Delete(c)
		c.isolatedUntil = 0
	}
}

// isolationDeadline is when the next isolation runs out.
func (q *Queue) isolationDeadline() int64 {
	if c, ok := q.consumers.isolated.Min(); ok {
		return c.isolatedUntil
	}
	return never
}

func (q *Queue) endOverdueIsolations() {
	for {
		c, ok := q.consumers.isolated.Min()
		if !ok || c.isolatedUntil > q.now {
			return
		}
		q.consumers.endIsolation(c)
		c.keepsDeliveries = true
		q.updateEligibility(c)
	}
}
