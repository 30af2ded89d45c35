package machine

import (
	"cmp"
	"math"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A messageRange is consecutive messages of one entry that are alike in all that the queue cares about. A plain
// backlog is a range per entry, however many messages that holds.
type messageRange struct {
	id       entry.ID // of the first
	place    uint64   // of the first, in the order of becoming ready; it never changes, so a requeue finds its place
	expires  int64    // or never
	failures uint32   // deliveries that came back
	count    uint16
	priority uint8
	marks
}

const topPriority = math.MaxUint8

// marks are what few messages have.
type marks struct {
	suspect     bool // it is delivered alone: see isolation.go
	maybeSeen   bool // it was read ahead by a lane that was then lost: see readahead.go
	keptForLink bool // while it is retrying: it waits for a link's next attempt
	parkedFor   entry.ParkReason
	diedOf      Reason // of a parked dead letter
}

// pack gives the marks as one number, which is 0 if there are none.
func (m marks) pack() int64 {
	n := int64(m.diedOf)<<16 | int64(m.parkedFor)<<8
	if m.suspect {
		n |= 1
	}
	if m.maybeSeen {
		n |= 2
	}
	if m.keptForLink {
		n |= 4
	}
	return n
}

func unpackMarks(n int64) marks {
	return marks{suspect: n&1 != 0, maybeSeen: n&2 != 0, keptForLink: n&4 != 0, parkedFor: entry.ParkReason(n >> 8), diedOf: Reason(n >> 16)}
}

// portableFailures is the count for where marks do not go: another queue, or a backup. It keeps the message flagged.
func (r messageRange) portableFailures() uint32 {
	if r.maybeSeen {
		return max(r.failures, 1)
	}
	return r.failures
}

// split cuts the first n messages off.
func (r messageRange) split(n uint16) (head, rest messageRange) {
	head, rest = r, r
	head.count = n
	rest.id, rest.count = r.id+entry.ID(n), r.count-n
	if r.place != 0 {
		rest.place += uint64(n)
	}
	return head, rest
}

// expiresBefore gives the order in which ranges expire.
func (r *messageRange) expiresBefore(other *messageRange) bool {
	if r.expires != other.expires {
		return r.expires < other.expires
	}
	return r.place < other.place || r.place == other.place && r.id < other.id
}

// A timedRange is a range with the time at which it becomes ready. Ranges that are ready leave it zero, and
// those that are parked have their own use for it.
type timedRange struct {
	messageRange
	due int64
}

// state tells which of the queue's sets the range belongs to.
func (t timedRange) state() State {
	switch {
	case t.parkedFor != entry.NotParked:
		return Parked
	case t.due == 0:
		return Ready
	}
	return t.waitsAs()
}

// compare puts the soonest due first, and then goes by the order of delivery.
func (t timedRange) compare(other timedRange) int {
	switch {
	case t.due != other.due:
		return cmp.Compare(t.due, other.due)
	case t.priority != other.priority:
		return cmp.Compare(other.priority, t.priority)
	case t.place != other.place:
		return cmp.Compare(t.place, other.place)
	}
	return cmp.Compare(t.id, other.id)
}
