package machine

import (
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// ready holds the messages that wait for a consumer. With keys, not all can be delivered yet: see keyOrder.
type ready struct {
	ranges       *rangeSet // in the order of delivery
	count, bytes int64
	places       uint64 // given out so far
}

func newReady() ready { return ready{ranges: newRangeSet()} }

// enqueue makes a range ready: in its old place if it has one, or else last.
func (q *Queue) enqueue(r messageRange) {
	if r.count == 0 {
		return
	}
	if r.place == 0 {
		r = q.givePlace(r)
	}
	q.ready.ranges.Set(timedRange{messageRange: r})
	q.order.addReady(r)
	q.ready.count += int64(r.count)
	q.ready.bytes += q.store.bodyBytes(r.id, r.count)
}

// givePlace puts a range last in the queue's order, and so in the line of its key.
func (q *Queue) givePlace(r messageRange) messageRange {
	r.place = q.ready.places + 1
	q.ready.places += uint64(r.count)
	q.joinLine(r)
	return r
}

func (q *Queue) dequeue(r messageRange) {
	q.order.removeReady(r)
	q.ready.ranges.Delete(timedRange{messageRange: r})
	q.ready.count -= int64(r.count)
	q.ready.bytes -= q.store.bodyBytes(r.id, r.count)
}

// spend reports whether this entry may still do maintenance, and charges it for r.
func (q *Queue) spend(r messageRange) bool {
	if q.work <= 0 {
		return false
	}
	q.work -= rangeWork + int(r.count)
	return true
}

// takeHead removes the range that is next to be delivered. It finds none while expired messages that
// this entry has no time left to drop stand in the way.
func (q *Queue) takeHead() (messageRange, bool) {
	for {
		head, ok := q.deliverable().Min()
		if !ok || head.expires < q.now && !q.spend(head.messageRange) {
			return messageRange{}, false
		}
		q.dequeue(head.messageRange)
		if head.expires >= q.now {
			return head.messageRange, true
		}
		q.deadLetter(head.messageRange, Expired)
	}
}

func (q *Queue) expire() {
	for {
		r, ok := q.ready.ranges.FirstToExpire()
		if !ok || r.expires > q.now || !q.spend(r) {
			return
		}
		q.dequeue(r)
		q.deadLetter(r, Expired)
	}
}

// exceeds reports whether so many messages and bytes are past the length limits.
func (q *Queue) exceeds(count, bytes int64) bool {
	s := &q.settings
	return s.MaxLength >= 0 && count > s.MaxLength || s.MaxLengthBytes >= 0 && bytes > s.MaxLengthBytes
}

func (q *Queue) overLimit() bool {
	return q.settings.Overflow == entry.DropHead && q.exceeds(q.ready.count+q.parked.count, q.ready.bytes+q.parked.bytes)
}

// dropHead trims the queue to its limits, once dropParked has left nothing parked. With priorities, the oldest
// of the lowest goes first.
func (q *Queue) dropHead() {
	for q.parked.count == 0 && q.overLimit() {
		lowest, _ := q.ready.ranges.Max()
		var r messageRange
		q.ready.ranges.Ascend(timedRange{messageRange: messageRange{priority: lowest.priority}}, func(oldest timedRange) bool {
			r = oldest.messageRange
			return false
		})
		if !q.spend(r) {
			return
		}
		n, count, bytes := uint16(0), q.ready.count, q.ready.bytes
		for ; n < r.count && q.exceeds(count, bytes); n++ {
			count, bytes = count-1, bytes-q.store.bodyBytes(r.id+entry.ID(n), 1)
		}
		dropped, rest := r.split(n)
		q.dequeue(r)
		q.enqueue(rest)
		q.deadLetter(dropped, MaxLength)
	}
}

// purge empties the queue at once, but for what is prepared, and leaves it to releasePurged to release each message.
func (q *Queue) purge() Reply {
	count, buffered := uint64(q.waiting()), q.purgeBuffers()
	q.counters.Purged += count
	for _, ranges := range []*rangeSet{q.ready.ranges, q.delayed.ranges, q.retrying.ranges, q.parked.ranges} {
		if ranges.Len() > 0 {
			q.purged = append(q.purged, ranges)
		}
	}
	places := q.ready.places
	q.ready, q.delayed, q.retrying = newReady(), newWaiting(), newWaiting()
	q.ready.places = places
	q.parked = parked{ranges: newRangeSet(), unexamined: q.parked.unexamined}
	q.rebuildLines()
	q.releasePurged()
	return Reply{Messages: count + buffered, WasReadAhead: buffered > 0}
}

func (q *Queue) releasePurged() {
	for len(q.purged) > 0 {
		ranges := q.purged[0]
		if r, _ := ranges.Min(); !q.spend(r.messageRange) {
			return
		}
		r, _ := ranges.PopMin()
		q.finish(r.messageRange, history.Step{Kind: history.Purged, Client: q.past.purger})
		if ranges.Len() == 0 {
			q.purged = slices.Delete(q.purged, 0, 1)
		}
	}
}
