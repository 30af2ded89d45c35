package machine

// A Reason is why a queue gave a message up.
type Reason uint8

// The reasons, which x-death reports.
const (
	Rejected Reason = iota
	Expired
	MaxLength
	DeliveryLimit
	reasons
)

// String is the reason's name in x-death.
func (r Reason) String() string {
	return [reasons]string{"rejected", "expired", "maxlen", "delivery_limit"}[r]
}

// Counters count messages over a queue's whole life. They are replicated like the rest of its state.
//
// Invariant, except for streams: Published = Acked + Purged + Dropped + DeadLettered + the messages
// that are ready, delayed or unacked.
type Counters struct {
	Published    uint64 // stored, if only to be dead-lettered at once
	Refused      uint64 // nacked because the queue was full
	Duplicates   uint64 // confirmed, and dropped by de-duplication
	Delivered    uint64
	Redelivered  uint64 // part of Delivered
	Acked        uint64
	Purged       uint64 // also by the queue's deletion
	Dropped      [reasons]uint64
	DeadLettered [reasons]uint64
	Unroutable   uint64 // dead letters dropped for want of a route or a target
	Cycled       uint64 // dead letters kept from a queue where they had died before
}

// Stats describe a queue at one point of its log.
type Stats struct {
	Counters
	Ready, Delayed, Unacked uint64
	Forwarding              uint64 // dead letters that a target has yet to commit
	Consumers               uint64
	ReadyBytes              uint64 // of bodies
	StoredBytes             uint64 // about what the log must keep for this queue
	ActiveNode, Active      uint64 // the single active consumer's node and its number on that node's lane
	HeadTime                int64  // when the next message to be delivered was published; 0 if none
}

// Stats returns the counts.
func (q *Queue) Stats() Stats {
	s := Stats{
		Counters: q.counters, Ready: q.Ready(), Delayed: uint64(q.delayed.count), Forwarding: q.outbox.count,
		Consumers: uint64(q.audience.count), ReadyBytes: uint64(q.ready.bytes) + q.stream.bytes, StoredBytes: q.StoredBytes(),
	}
	for _, l := range q.lanes {
		s.Unacked += uint64(len(l.held) - l.settled)
	}
	if c := q.audience.active; c != nil {
		s.ActiveNode, s.Active = c.lane.name.Node, c.id
	}
	if head, ok := q.ready.runs.Min(); ok {
		s.HeadTime = q.store.find(head.id).time
	}
	return s
}

// StoredBytes is about what the log must keep for this queue.
func (q *Queue) StoredBytes() uint64 { return q.store.bytes + q.stream.bytes }
