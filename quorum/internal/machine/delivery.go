package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// deliveryOverhead is what a delivery costs an edge beside its message. Charging for it keeps credit a
// bound on memory when messages are tiny.
const deliveryOverhead = 256

// These outcomes are the queue's own.
const (
	discard entry.Outcome = 255 - iota // it was held when its queue closed
	damaged
)

// held is a delivery that its lane has not settled.
type held struct {
	number     uint64
	consumer   uint64
	buffer     uint64       // if not 0, it has only been read ahead: see readahead.go
	linkNumber uint64       // if not 0, its consumer is a link's: see link_source.go
	message    messageRange // its count is 1, and 0 once settled. In a stream only its place is set, to the offset.
	cost       uint32
	spared     bool // it is a suspect that was not delivered alone, so losing its consumer proves little
	purged     bool // the queue was purged while it was in its buffer
}

// dispatch hands ready messages to the eligible consumers in turn.
func (q *Queue) dispatch() {
	set := &q.consumers
	if q.awaitsSettlements() {
		return
	}
	q.redeliverToLinks()
	for set.eligible.Len() > 0 {
		rest, ok := q.takeHead()
		if !ok {
			return
		}
		for rest.count > 0 && set.eligible.Len() > 0 {
			c, _ := set.eligible.Min()
			if rest.suspect && !q.isolateFor(c) {
				continue
			}
			var m messageRange
			m, rest = rest.split(1)
			if set.eligible.Len() > 1 {
				set.setEligible(c, false) // its key in the tree is about to change
			}
			set.turns++
			c.turn = set.turns
			q.deliver(c, m, q.store.size(m.id))
			set.setEligible(c, c.hasCapacity())
		}
		q.enqueue(rest)
	}
}

func (q *Queue) deliver(c *consumer, m messageRange, size uint32) {
	l, cost := c.lane, size+deliveryOverhead
	l.delivered++
	l.held = append(l.held, held{number: l.delivered, consumer: c.id, message: m, cost: cost, spared: m.suspect && c.holding > 0})
	c.holding, c.credit = c.holding+1, c.credit-int64(cost)
	if c.limited {
		c.deliveries++
	}
	if c.link != nil {
		l.held[len(l.held)-1].linkNumber = c.link.nextNumber()
	}
	q.noteDelivery(m, c.client)
	q.touch(l)
}

func (q *Queue) noteDelivery(m messageRange, to entry.Client) {
	q.counters.Delivered++
	q.note(m, history.Step{Kind: history.Delivered, Client: to})
	if m.failures > 0 || m.maybeSeen {
		q.counters.Redelivered++
	}
}

func (q *Queue) get(l *lane, command *entry.Get) Reply {
	q.lastUsed = q.now
	head, ok := q.takeHead()
	if !ok {
		return Reply{Result: Empty}
	}
	m, rest := head.split(1)
	q.enqueue(rest)
	q.deliver(&consumer{lane: l, id: command.Consumer, client: command.Client}, m, q.store.size(m.id))
	return Reply{Messages: q.undelivered(), Delivered: l.delivered}
}

// GetFindsNothing reports whether a Get at that time of the clock would find no message, and change nothing.
// In a queue with x-expires it always counts as a use.
func (q *Queue) GetFindsNothing(now int64) bool {
	return q.unchangedByUse(now) && q.deliverable().Len() == 0
}

// heldFrom returns the deliveries numbered first and up, settled ones among them.
func (l *lane) heldFrom(first uint64) []held {
	// The latest deliveries are numbered without gaps, so counting back from the last usually finds it.
	if n := uint64(len(l.held)); n > 0 {
		if back := l.held[n-1].number - first; back < n && l.held[n-1-back].number == first {
			return l.held[n-1-back:]
		}
	}
	i, _ := slices.BinarySearchFunc(l.held, first, func(h held, n uint64) int { return cmp.Compare(h.number, n) })
	return l.held[i:]
}

// find returns a delivery that is still held, or nil.
func (l *lane) find(number uint64) *held {
	if list := l.heldFrom(number); len(list) > 0 && list[0].number == number && list[0].message.count > 0 {
		return &list[0]
	}
	return nil
}

func (q *Queue) settleRange(l *lane, command *entry.Settle) {
	list := l.heldFrom(command.First)
	for i := 0; i < len(list) && list[i].number-command.First < command.Count; i++ {
		q.settle(l, &list[i], command.Outcome)
	}
	l.compact()
}

// settleAll settles the lane's deliveries that choose picks.
func (q *Queue) settleAll(l *lane, choose func(*held) (entry.Outcome, bool)) {
	for i := range l.held {
		if outcome, ok := choose(&l.held[i]); ok {
			q.settle(l, &l.held[i], outcome)
		}
	}
	l.compact()
}

func (l *lane) compact() {
	if l.settled > len(l.held)/2 {
		l.held, l.settled = sweep(l.held, func(h held) bool { return h.message.count == 0 }), 0
	}
}

// settle takes a delivery from its lane, and ends it or leaves that to the transaction that is being prepared.
func (q *Queue) settle(l *lane, h *held, outcome entry.Outcome) {
	delivery := *h
	if delivery.message.count == 0 {
		return
	}
	h.message.count = 0
	l.settled++
	if h.buffer != 0 {
		q.endReadAhead(l, &delivery, outcome)
		return
	}
	var returned bool
	if h.linkNumber != 0 {
		returned = q.settleNumber(l, &delivery, outcome)
	}
	if c := l.consumers[h.consumer]; c != nil {
		c.holding--
		if c.holding == 0 {
			q.consumers.endIsolation(c)
			c.keepsDeliveries = false
		}
		q.updateEligibility(c)
	}
	if t := q.preparing; t != nil {
		t.settlements = append(t.settlements, settlement{delivery, outcome})
	} else if !returned {
		q.endDelivery(delivery.message, outcome, delivery.spared)
	}
}

func (q *Queue) endDelivery(m messageRange, outcome entry.Outcome, spared bool) {
	switch {
	case q.settings.Stream: // reading takes nothing out, so there is nothing to put back
		if outcome == entry.Ack {
			q.counters.Acked++
		}
	case outcome == entry.Ack:
		q.counters.Acked++
		q.finish(m, history.Step{Kind: history.Acked})
	case outcome == discard:
		q.counters.Purged++
		q.finish(m, history.Step{Kind: history.Purged})
	case outcome == damaged:
		q.counters.Dropped[Damaged]++
		q.finish(m, dropped(Damaged))
	case outcome == entry.Reject:
		q.deadLetter(m, Rejected)
	default:
		q.requeue(m, outcome, spared)
	}
}

// lose ends a delivery that never left the leader, and so also gives its credit back.
func (q *Queue) lose(command *entry.Lose) {
	l := q.lane(command.Lane)
	if l == nil {
		return
	}
	h := l.find(command.Delivery)
	if h == nil {
		return
	}
	if h.buffer == 0 {
		q.adjust(l, h.consumer, func(c *consumer) { c.credit, c.deliveries = c.credit+int64(h.cost), c.deliveries-min(c.deliveries, 1) })
	}
	q.settle(l, h, damaged)
	l.compact()
	q.touch(l)
}

// A Delivery is a message that a lane holds for one of its consumers.
type Delivery struct {
	Number    uint64
	Consumer  uint64   // or the buffer that it is read ahead for
	Message   entry.ID // not in a stream: see Locate
	Offset    uint64   // only in a stream
	Failures  uint32   // earlier deliveries that came back
	MaybeSeen bool     // it is to be flagged as redelivered, even without Failures
	Cost      uint32   // the credit that it took
	Modified  Modifications
	Ticket    linkwire.Ticket // for a link
}

// Deliveries lists what the named lane holds, from the given number on. Every leader finds the same
// numbers here, so it can go on exactly where the edge says that its predecessor stopped.
func (q *Queue) Deliveries(name entry.Lane, from uint64) iter.Seq[Delivery] {
	return func(yield func(Delivery) bool) {
		l := q.lane(name)
		if l == nil {
			return
		}
		for _, h := range l.heldFrom(from) {
			if h.message.count == 0 {
				continue
			}
			d := Delivery{
				Number: h.number, Consumer: cmp.Or(h.buffer, h.consumer), Message: h.message.id,
				Failures: h.message.failures, MaybeSeen: h.message.maybeSeen || q.maybeSeenBeforeRevival(h.message.id), Cost: h.cost,
				Modified: q.store.modified.of(h.message.id),
			}
			if q.settings.Stream {
				d.Offset = h.message.place
			}
			if h.linkNumber != 0 {
				d.Ticket = q.outbound.ticket(l, h.consumer, h.linkNumber)
			}
			if !yield(d) {
				return
			}
		}
	}
}

// Delivered is the number of the named lane's latest delivery.
func (q *Queue) Delivered(name entry.Lane) uint64 {
	if l := q.lane(name); l != nil {
		return l.delivered
	}
	return 0
}
