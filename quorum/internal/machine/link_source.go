package machine

import (
	"math/bits"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// outboundLinks are the links that consume from the queue. Package linkwire has the protocol.
//
// A link has no place of its own for messages. What it gives back is retrying until linkwire.Hold has passed, and then
// ready, so it expires and is purged, moved and saved like any message. The link only remembers where to look.
type outboundLinks struct {
	all        []*outboundLink // sorted by key
	byConsumer map[consumerName]*outboundLink
}

type consumerName struct {
	lane entry.Lane
	id   uint64
}

// An outboundLink numbers the deliveries of one link, through all its attempts.
//
// Invariant: its consumer gets no new message while any is returned, nor while an earlier series has slots.
type outboundLink struct {
	entry.LinkAttempt              // the latest, with the series for new numbers
	consumer          consumerName // that attempt's; it may have gone
	cancelled         bool         // the link has stopped on purpose, so nothing is kept from other consumers
	used              uint64       // the index of the entry that started that attempt

	series uint64 // of the slots
	floor  uint64 // the number of the first slot, which is not settled
	slots  []slot

	// A stream's next consumer goes on at offset, once one has found its place.
	placed bool
	offset uint64

	// These follow from the slots.
	delivered, returned int
	firstReturned       uint64 // no lower number is returned
}

// A slot is what has become of a number.
type slot struct {
	state slotState
	// These find a returned message among the retrying or the ready ones. In a stream, place is its offset.
	priority uint8
	place    uint64
	due      int64
}

type slotState uint8

const (
	slotDelivered slotState = iota
	slotReturned
	slotSettled
)

// mayDeliver reports whether the link's consumer may be given a message, returned or new.
func (k *outboundLink) mayDeliver() bool {
	return k.returned > 0 || len(k.slots) == 0 || k.series == k.Series && len(k.slots) < linkwire.Window
}

// nextNumber numbers a delivery. That is the first returned message, if there is one.
func (k *outboundLink) nextNumber() uint64 {
	k.delivered++
	if k.returned > 0 {
		number := k.nextReturned()
		k.slots[number-k.floor] = slot{state: slotDelivered}
		k.returned--
		return number
	}
	if k.series != k.Series {
		k.series, k.floor, k.firstReturned = k.Series, 1, 0
	}
	k.slots = append(k.slots, slot{state: slotDelivered})
	return k.floor + uint64(len(k.slots)) - 1
}

// nextReturned is the lowest returned number. There must be one.
func (k *outboundLink) nextReturned() uint64 {
	k.firstReturned = max(k.firstReturned, k.floor)
	for k.slots[k.firstReturned-k.floor].state != slotReturned {
		k.firstReturned++
	}
	return k.firstReturned
}

// retire ends a number for good.
func (k *outboundLink) retire(number uint64) {
	k.slots[number-k.floor] = slot{state: slotSettled}
	for len(k.slots) > 0 && k.slots[0].state == slotSettled {
		k.slots, k.floor = shift(k.slots), k.floor+1
	}
}

func (links *outboundLinks) find(key entry.LinkKey) (int, bool) {
	return slices.BinarySearchFunc(links.all, key, func(k *outboundLink, key entry.LinkKey) int { return k.Key.Compare(key) })
}

// of returns the link whose latest consumer that is or was, or nil.
func (links *outboundLinks) of(l *lane, consumer uint64) *outboundLink {
	return links.byConsumer[consumerName{l.name, consumer}]
}

func (links *outboundLinks) index(k *outboundLink) {
	if links.byConsumer == nil {
		links.byConsumer = map[consumerName]*outboundLink{}
	}
	links.byConsumer[k.consumer] = k
}

// ticket is that of a delivery which has a number.
func (links *outboundLinks) ticket(l *lane, consumer, number uint64) linkwire.Ticket {
	k := links.of(l, consumer)
	return linkwire.Ticket{Series: k.series, Number: number, Floor: k.floor}
}

// consumerOf returns nil if the link's consumer has gone.
func (q *Queue) consumerOf(k *outboundLink) *consumer {
	if l := q.lane(k.consumer.lane); l != nil {
		return l.consumers[k.consumer.id]
	}
	return nil
}

// unackedByLink counts the messages that a link's next consumer would get first, but for those that are ready.
func (q *Queue) unackedByLink(key entry.LinkKey) (count uint64) {
	i, known := q.outbound.find(key)
	if !known || q.settings.Stream {
		return 0
	}
	for _, s := range q.outbound.all[i].slots {
		switch s.state {
		case slotDelivered:
			count++
		case slotReturned:
			if _, kept := s.findIn(q.retrying.ranges, s.due); kept {
				count++
			}
		}
	}
	return count
}

// consumeForLink is consume for a link, whose older consumer it replaces.
func (q *Queue) consumeForLink(l *lane, command *entry.Consume) Reply {
	links, k := &q.outbound, new(outboundLink)
	i, known := links.find(command.Link.Key)
	if known {
		k = links.all[i]
	}
	older := q.consumerOf(k)
	others := q.consumers.count
	if older != nil {
		others--
	}
	switch {
	case older != nil && command.Link.Attempt <= k.Attempt:
		return Reply{Result: InUse}
	case others > 0 && (q.consumers.exclusive || command.Exclusive), q.namesConsumer(l, command.Consumer):
		return Reply{Result: ExclusiveUse}
	case !known:
		links.all = slices.Insert(links.all, i, k)
	}

	c := q.newConsumer(l, command)
	if older != nil {
		c.joined = older.joined // so a single active consumer stays that
		q.removeConsumer(older)
	}
	if from := q.lane(k.consumer.lane); from != nil {
		q.settleAll(from, func(h *held) (entry.Outcome, bool) {
			return entry.Lost, h.linkNumber != 0 && h.consumer == k.consumer.id
		})
	}
	delete(links.byConsumer, k.consumer)
	k.LinkAttempt, k.consumer, k.cancelled, k.used = command.Link, consumerName{l.name, c.id}, false, q.index
	links.index(k)
	c.link = k
	if k.placed {
		c.offset, c.seekTo = k.offset, 0
	}
	q.startConsumer(c)
	q.forgetIdleLinks()
	return Reply{}
}

// renewSeries has each link go on in another series, which depends on the time. Every leader starts with a Configure, which
// calls this. So a queue whose disks were put back, with a link's consumer in its state, gives no number a second time.
func (q *Queue) renewSeries() {
	for _, k := range q.outbound.all {
		k.Series = bits.RotateLeft64((k.Series+uint64(q.now))*0x9E3779B97F4A7C15, 32) | 1
		if c := q.consumerOf(k); c != nil {
			q.updateEligibility(c)
		}
	}
}

// notePosition keeps the place in a stream of a link's consumer that is leaving.
func (q *Queue) notePosition(c *consumer) {
	if q.settings.Stream && c.seekTo == 0 {
		c.link.placed, c.link.offset = true, c.offset
	}
}

// cancelLink lets other consumers have what the link has returned, and will return.
func (q *Queue) cancelLink(k *outboundLink) {
	k.cancelled = true
	for i := range k.slots {
		s := &k.slots[i]
		if s.state != slotReturned || s.due == 0 {
			continue
		}
		if t, ok := s.findIn(q.retrying.ranges, s.due); ok {
			q.undelay(t)
			q.enqueue(t.messageRange)
		}
		s.due = 0
	}
}

// settleNumber ends a delivery that has a number. It reports whether it has put the message back under that number.
func (q *Queue) settleNumber(l *lane, h *held, outcome entry.Outcome) (returned bool) {
	k, m := q.outbound.of(l, h.consumer), h.message
	k.delivered--
	ends := outcome == entry.Ack || outcome == entry.Reject || outcome == discard || outcome == damaged
	if ends || q.preparing != nil {
		k.retire(h.linkNumber)
		return false
	}
	s := slot{state: slotReturned, priority: m.priority, place: m.place}
	m.suspect, m.maybeSeen = false, m.maybeSeen || outcome != entry.Release
	switch requeued := (history.Step{Kind: history.Requeued, Detail: uint8(outcome)}); {
	case q.settings.Stream:
	case m.expires <= q.now:
		q.deadLetter(m, Expired)
	case k.cancelled:
		q.note(m, requeued)
		q.enqueue(m)
	default:
		m.keptForLink = true
		s.due = min(after(q.now, linkwire.Hold.Microseconds()), m.expires)
		q.note(m, requeued)
		q.delay(timedRange{m, s.due})
	}
	k.slots[h.linkNumber-k.floor] = s
	k.returned, k.firstReturned = k.returned+1, min(k.firstReturned, h.linkNumber)
	return true
}

// redeliverToLinks gives each link what it has returned, in the order of the numbers. It goes before any other delivery.
func (q *Queue) redeliverToLinks() {
	for _, k := range q.outbound.all {
		if k.returned == 0 {
			continue
		}
		for c := q.consumerOf(k); c != nil && c.eligible && k.returned > 0; q.updateEligibility(c) {
			number := k.nextReturned()
			if m, size, ok := q.takeReturned(k.slots[number-k.floor]); ok {
				q.deliver(c, m, size)
			} else {
				k.returned--
				k.retire(number)
			}
		}
	}
}

// takeReturned takes a slot's message from where it waits. It finds none that has since left, or gone to another consumer.
func (q *Queue) takeReturned(s slot) (m messageRange, size uint32, ok bool) {
	if q.settings.Stream {
		extent, _, retained := q.Locate(s.place)
		if !retained {
			return m, 0, false
		}
		return messageRange{place: s.place, count: 1, marks: marks{maybeSeen: true}}, uint32(extent.Bytes / extent.Count), true
	}
	if t, found := s.findIn(q.retrying.ranges, s.due); found {
		q.undelay(t)
		m = t.messageRange
	} else if t, found := s.findIn(q.ready.ranges, 0); found {
		q.dequeue(t.messageRange)
		m = t.messageRange
	} else {
		return m, 0, false
	}
	m.suspect = false // another consumer may have made it one
	return m, q.store.size(m.id), true
}

// findIn looks for the slot's message. No other ever has its place, and once it has been delivered it is a range of its own.
func (s slot) findIn(ranges *rangeSet, due int64) (found timedRange, ok bool) {
	ranges.Ascend(timedRange{messageRange{priority: s.priority, place: s.place}, due}, func(first timedRange) bool {
		found, ok = first, first.place == s.place
		return false
	})
	return found, ok
}

// forgetIdleLinks bounds what is kept for links that have gone. One that is forgotten starts afresh: it may repeat
// what it had not acked, and reads a stream from where its consumer says.
func (q *Queue) forgetIdleLinks() {
	links := &q.outbound
	forget := func(k *outboundLink) {
		i, _ := links.find(k.Key)
		links.all = slices.Delete(links.all, i, i+1)
		delete(links.byConsumer, k.consumer)
	}
	idle := slices.DeleteFunc(slices.Clone(links.all), func(k *outboundLink) bool { return k.delivered > 0 || q.consumerOf(k) != nil })
	var remembered []*outboundLink
	for _, k := range idle {
		if len(k.slots) > 0 || k.placed {
			remembered = append(remembered, k)
		} else {
			forget(k)
		}
	}
	for _, k := range overBudget(remembered) {
		forget(k)
	}
}

func (k *outboundLink) footprint() footprint {
	const slotBytes = 24
	return footprint{k.Key, k.used, linkBytes + slotBytes*len(k.slots)}
}

func (links *outboundLinks) code(c *codec.Coder) {
	if !c.Field(entry.TagOutboundLinks, len(links.all) > 0) {
		return
	}
	codec.List(c, &links.all, func(each **outboundLink) {
		if c.Decoding() {
			*each = new(outboundLink)
		}
		(*each).code(c)
		if c.Decoding() {
			links.index(*each)
		}
	})
}

func (k *outboundLink) code(c *codec.Coder) {
	k.Key.Code(c)
	k.consumer.lane.Code(c)
	codec.Uint(c, &k.Attempt, &k.Series, &k.consumer.id, &k.used, &k.series, &k.floor, &k.offset)
	c.Bool(&k.cancelled, &k.placed)
	codec.List(c, &k.slots, func(s *slot) {
		codec.Enum(c, "state of a link's number", &s.state, slotSettled)
		if s.state == slotReturned {
			codec.Uint(c, &s.priority)
			codec.Uint(c, &s.place)
			codec.Int(c, &s.due)
		}
	})
	if !c.Decoding() {
		return
	}
	for _, s := range k.slots {
		switch s.state {
		case slotDelivered:
			k.delivered++
		case slotReturned:
			k.returned++
		}
	}
}
