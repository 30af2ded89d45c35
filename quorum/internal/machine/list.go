package machine

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A State is where in its queue a message is.
type State uint8

// The states. All of a stream's messages are Ready, and those that a reader holds are Unacked too.
const (
	Ready State = iota
	Unacked
	Delayed
	Retrying
	Forwarding // on its way to another queue
	Parked
	Prepared // under an ID, or in a transaction that is being committed
	States
)

func (s *State) code(c *codec.Coder) { codec.Enum(c, "message state", s, States-1) }

// Counts has the number of messages in each state.
type Counts [States]uint64

// Counts counts the messages.
func (q *Queue) Counts() Counts {
	counts := Counts{
		Ready: q.undelivered(), Delayed: uint64(q.delayed.count), Retrying: uint64(q.retrying.count), Forwarding: q.outbox.count, Parked: uint64(q.parked.count),
		Prepared: uint64(q.prepared.count),
	}
	for _, t := range q.transactions.open {
		counts[Unacked] += uint64(len(t.settlements))
	}
	for _, l := range q.lanes {
		counts[Unacked] += uint64(len(l.held) - l.settled)
	}
	counts[Unacked] -= uint64(q.buffered.ready)
	return counts
}

func (q *Queue) ranges(s State) *rangeSet {
	switch s {
	case Delayed:
		return q.delayed.ranges
	case Retrying:
		return q.retrying.ranges
	case Parked:
		return q.parked.ranges
	}
	return q.ready.ranges
}

// An Item is what the queue knows of one message. Times are by the clock, and those that do not apply are 0.
type Item struct {
	Message        entry.ID // not in a stream: see Locate
	Offset         uint64   // only in a stream
	State          State
	Due, Expires   int64
	Deliveries     uint32 // so far, the one that is unacked included
	Node, Consumer uint64 // who holds it
	Dead           bool   // it is forwarded or parked because it was dead-lettered, for Reason
	Reason         Reason
	ParkedFor      entry.ParkReason
}

// Code encodes or decodes the item.
func (i *Item) Code(c *codec.Coder) {
	codec.Uint(c, &i.Message)
	codec.Uint(c, &i.Offset, &i.Node, &i.Consumer)
	i.State.code(c)
	codec.Int(c, &i.Due, &i.Expires)
	codec.Uint(c, &i.Deliveries)
	c.Bool(&i.Dead)
	i.Reason.code(c)
	i.ParkedFor.Code(c)
}

// byClock converts the times of an item from those of a queue that is so far ahead.
func (i Item) byClock(ahead int64) Item {
	i.Due, i.Expires = offsetTime(i.Due, -ahead), offsetTime(i.Expires, -ahead)
	return i
}

// An itemRange is count items that differ only in that their IDs, or in a stream their offsets, count up.
type itemRange struct {
	Item
	count uint64
}

func (t timedRange) itemRange(s State) itemRange {
	item := Item{Message: t.id, State: s, Due: t.due, Deliveries: t.portableFailures(), ParkedFor: t.parkedFor}
	if t.isParkedLetter() {
		item.Due, item.Dead, item.Reason = 0, true, t.diedOf
	}
	if t.expires != never {
		item.Expires = t.expires
	}
	return itemRange{item, uint64(t.count)}
}

func (l outgoingRange) itemRange() itemRange {
	return itemRange{Item{Message: l.Message, State: Forwarding, Dead: l.Verb == 0, Reason: l.Reason}, uint64(l.count)}
}

// items lists the items of itemRanges, from an offset on and up to a limit.
func (q *Queue) items(itemRanges iter.Seq[itemRange], offset, limit uint64) iter.Seq[Item] {
	ahead := q.ahead
	return func(yield func(Item) bool) {
		offset, limit := offset, limit
		for s := range itemRanges {
			for ; offset < s.count; offset++ {
				item := s.byClock(ahead)
				if item.Message == 0 {
					item.Offset += offset
				} else {
					item.Message += entry.ID(offset)
				}
				if limit == 0 || !yield(item) {
					return
				}
				limit--
			}
			offset -= s.count
		}
	}
}

// List lists some messages of one state: ready ones in the order of delivery, unacked ones by node and
// in the order in which they went there, those that wait soonest first, and parked dead letters last, oldest first.
//
// The list is of this moment, and may be read while the queue goes on. Finding the offset, which takes
// time in a long queue, is left to the reader: the trees are copied on write.
func (q *Queue) List(s State, offset, limit uint64) iter.Seq[Item] {
	switch {
	case s == Unacked:
		return slices.Values(slices.Collect(q.items(q.unacked, offset, limit)))
	case s == Forwarding:
		return slices.Values(slices.Collect(q.items(q.outbox.itemRanges, offset, limit)))
	case s == Prepared:
		return slices.Values(slices.Collect(q.items(q.preparedRanges, offset, limit)))
	case s == Ready && q.settings.Stream:
		return q.items(slices.Values([]itemRange{{Item{Offset: q.stream.first()}, q.Ready()}}), offset, limit)
	}
	var ranges *rangeSet
	if s == Ready {
		ranges = q.copyUndelivered()
	} else {
		ranges = q.ranges(s).Copy()
	}
	return q.items(func(yield func(itemRange) bool) {
		ranges.Scan(func(t timedRange) bool { return yield(t.itemRange(s)) })
	}, offset, limit)
}

func (q *Queue) unacked(yield func(itemRange) bool) {
	for _, item := range q.unackedItems {
		if !yield(itemRange{item, 1}) {
			return
		}
	}
}

// unackedItems lists the deliveries that lanes hold, and then those that transactions are about to settle.
func (q *Queue) unackedItems(yield func(messageRange, Item) bool) {
	each := func(h *held, node uint64) bool {
		item := timedRange{messageRange: h.message}.itemRange(Unacked).Item
		item.Deliveries, item.Node, item.Consumer = h.message.failures+1, node, h.consumer
		if q.settings.Stream {
			item.Offset = h.message.place
		}
		return h.message.count == 0 || h.isReady() || yield(h.message, item)
	}
	for _, l := range q.lanes {
		for i := range l.held {
			if !each(&l.held[i], l.name.Node) {
				return
			}
		}
	}
	for _, t := range q.transactions.sorted() {
		for i := range t.settlements {
			if !each(&t.settlements[i].held, t.lane.Node) {
				return
			}
		}
	}
}

// itemRanges lists each message of the outbox once, those that have their targets first.
func (o *outbox) itemRanges(yield func(itemRange) bool) {
	listed := map[entry.ID]bool{}
	for _, r := range o.routes {
		for _, out := range r.pending {
			if !listed[out.Message] && !yield(outgoingRange{out, 1}.itemRange()) {
				return
			}
			listed[out.Message] = true
		}
	}
	for _, l := range o.unaddressed {
		if !yield(l.itemRange()) {
			return
		}
	}
}

// Keeps reports whether the queue still needs the body of a message that it once listed.
func (q *Queue) Keeps(item Item) bool {
	if q.settings.Stream && item.State != Prepared {
		return item.Offset >= q.stream.first()
	}
	return q.store.state(item.Message) != absent
}
