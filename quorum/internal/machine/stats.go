package machine

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A Reason is why a queue dropped or dead-lettered a message.
type Reason uint8

// The reasons, which x-death reports. A damaged message leaves nothing to dead-letter.
const (
	Rejected Reason = iota
	Expired
	MaxLength
	DeliveryLimit
	Damaged
	reasons
)

// A restored dead letter brings its reason in an entry, so both packages must know the same ones.
var _ [reasons]struct{} = [entry.LastReason + 1]struct{}{}

func (r *Reason) code(c *codec.Coder) { codec.Enum(c, "reason", r, entry.LastReason) }

// String is the reason's name in x-death.
func (r Reason) String() string {
	return [reasons]string{"rejected", "expired", "maxlen", "delivery_limit", "damaged"}[r]
}

// ParseReason reads a reason that x-death can report.
func ParseReason(name string) (Reason, bool) {
	for r := range Damaged {
		if r.String() == name {
			return r, true
		}
	}
	return 0, false
}

// Counters count messages over a queue's whole life. They are replicated like the rest of its state.
//
// Invariant, except for streams: Published + LettersParked = Acked + Purged + Moved + Discarded + Dropped +
// DeadLettered + LettersResent + the messages that are ready, delayed, unacked, parked or being moved.
type Counters struct {
	Published    uint64 // stored, if only to be dead-lettered at once
	Refused      uint64 // nacked because the queue was full
	Duplicates   uint64 // confirmed, and dropped by de-duplication
	Delivered    uint64
	Redelivered  uint64 // part of Delivered
	Acked        uint64
	Purged       uint64 // also by the queue's deletion
	Moved        uint64 // or replayed, by an operator
	Discarded    uint64 // by an operator
	Dropped      [reasons]uint64
	DeadLettered [reasons]uint64
	Unroutable   uint64 // dead letters dropped because they had no route or no target
	Cycled       uint64 // dead letters not sent to a queue that had dead-lettered them before

	LettersParked uint64 // dead letters that had nowhere to go, and came back into the queue's keeping
	LettersResent uint64 // of those, the ones that found a route later

	Committed, RolledBack uint64 // messages that were prepared under an ID
	Rewound               uint64 // copies from the past that their target has taken
	GaveWay               uint64 // retained messages that were dropped early, for want of disk space
}

// Stats describe a queue at one point of its log.
type Stats struct {
	Counters
	Ready, Delayed, Unacked  uint64
	Retrying                 uint64                    // part of Delayed
	Forwarding               uint64                    // dead letters and moved messages that a target has yet to commit
	Parked                   uint64                    // kept aside, for want of anywhere to put them
	ParkedFor                [entry.ParkReasons]uint64 // parts of Parked
	Consumers                uint64
	ReadyBytes, UnackedBytes uint64 // of bodies
	StoredBytes              uint64 // about what the log must keep for this queue
	ActiveNode, Active       uint64 // the single active consumer's node and its number on that node's lane
	HeadTime                 int64  // when the next message to be delivered was published; 0 if none
	HeadExpires              bool   // that message has a TTL, its own or the queue's
	Action                   Progress

	Keys, BehindKey         uint64 // the keys that have a line, and the part of Ready that waits behind another message
	Prepared                uint64
	PreparedTime            int64  // when the oldest that has an ID was published; 0 if none
	Undecided, Overdue      uint64 // a coordinator's IDs, and those of them that are past their first check
	Retained, RetainedBytes uint64
	RetainedTime            int64 // when the earliest of those was published; 0 if none
}

// Stats returns the counts.
func (q *Queue) Stats() Stats {
	n := q.Counts()
	s := Stats{
		Counters: q.counters, Ready: n[Ready], Delayed: n[Delayed] + n[Retrying], Retrying: n[Retrying], Unacked: n[Unacked],
		Forwarding: n[Forwarding], Parked: n[Parked], UnackedBytes: q.unackedBytes(), Action: q.Progress(),
		Consumers: uint64(q.consumers.count), ReadyBytes: uint64(q.ready.bytes) + q.stream.bytes, StoredBytes: q.StoredBytes(),
		Keys: uint64(q.order.lines), BehindKey: uint64(q.order.behind), Prepared: n[Prepared],
		Undecided: uint64(q.coordinator.undecided), Overdue: uint64(q.coordinator.overdue),
		Retained: q.past.messages, RetainedBytes: q.past.bytes, RetainedTime: q.past.earliest(),
	}
	// To an operator, what is kept for a link is still that link's to ack.
	kept := uint64(q.retrying.keptForLinks.count)
	s.Unacked, s.Delayed, s.Retrying = s.Unacked+kept, s.Delayed-kept, s.Retrying-kept
	s.UnackedBytes += uint64(q.retrying.keptForLinks.bytes)
	for h := range q.bufferedMessages {
		s.ReadyBytes += uint64(q.store.bodyBytes(h.message.id, 1))
	}
	if oldest := q.prepared.oldest; oldest != nil {
		g, _ := oldest.Min()
		s.PreparedTime = q.store.find(g.messages[0].id).time
	}
	for reason, count := range q.parked.byReason {
		s.ParkedFor[reason] = uint64(count)
	}
	if c := q.consumers.active; c != nil {
		s.ActiveNode, s.Active = c.lane.name.Node, c.id
	}
	if head, ok := q.ready.ranges.Min(); ok {
		s.HeadTime, s.HeadExpires = q.store.find(head.id).time, head.expires != never
	}
	return s
}

func (q *Queue) unackedBytes() (sum uint64) {
	if q.settings.Stream {
		return 0
	}
	for s := range q.unacked {
		sum += uint64(q.store.bodyBytes(s.Message, 1))
	}
	return sum
}

// StoredBytes is about what the log must keep for this queue.
func (q *Queue) StoredBytes() uint64 {
	return q.store.bytes + q.stream.bytes + q.keys.index.bytes + q.past.bytes + q.past.pageBytes
}
