package machine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

type consumer struct {
	lane      *lane
	id        uint64
	priority  int64
	exclusive bool
	client    entry.Client
	link      *outboundLink // nil unless it is a link's
	joined    uint64        // the turn at which it came
	turn      uint64        // among equals, the lowest is served next

	prefetch int64
	holding  int64 // deliveries
	buffered int64 // messages that have been read ahead for it
	credit   int64 // bytes; one delivery may overdraw it, so that no message is too large
	eligible bool  // it is in consumers.eligible

	// A limited consumer is given messages only until its count of deliveries reaches the limit. Only such a one counts them.
	limited           bool
	deliveries, limit uint64

	// See isolation.go. Both end when it holds nothing.
	isolatedUntil   int64 // or 0
	keepsDeliveries bool  // it has outlasted an isolation

	offset uint64 // a stream reader's next
	seekTo int64  // if not 0, the reader waits for a Seek to this time
}

func (c *consumer) hasCapacity() bool {
	return c.credit > 0 && c.seekTo == 0 && c.isolatedUntil == 0 && c.buffered == 0 && (c.prefetch < 0 || c.holding < c.prefetch) &&
		(!c.limited || c.deliveries < c.limit) && (c.link == nil || c.link.mayDeliver())
}

// A consumerSet is all of a queue's consumers.
//
// Invariant: eligible holds exactly those who may be given a message now. So after a dispatch either
// it is empty, or nothing can be delivered.
type consumerSet struct {
	eligible  ordered[*consumer] // next to be served first
	isolated  ordered[*consumer] // soonest to end first
	count     int
	turns     uint64
	exclusive bool
	// Under x-single-active-consumer only active is served. When a consumer of higher priority comes,
	// that is the successor, and nobody is served until active has settled what it holds.
	active, successor *consumer
}

func newConsumerSet() consumerSet {
	return consumerSet{
		eligible: newTree(func(a, b *consumer) bool {
			return a.priority > b.priority || a.priority == b.priority && a.turn < b.turn
		}),
		isolated: newTree(func(a, b *consumer) bool {
			return a.isolatedUntil < b.isolatedUntil || a.isolatedUntil == b.isolatedUntil && a.joined < b.joined
		}),
	}
}

func (l *lane) sortedConsumers() []*consumer {
	return slices.SortedFunc(maps.Values(l.consumers), func(a, b *consumer) int { return cmp.Compare(a.id, b.id) })
}

// updateEligibility restores the consumerSet's invariant after a change to c.
func (q *Queue) updateEligibility(c *consumer) {
	set := &q.consumers
	if c == set.active && set.successor != nil && c.holding+c.buffered == 0 {
		set.active, set.successor = set.successor, nil
		q.updateEligibility(set.active)
	}
	set.setEligible(c, c.hasCapacity() && (!q.settings.SingleActiveConsumer || c == set.active && set.successor == nil))
}

func (set *consumerSet) setEligible(c *consumer, eligible bool) {
	if c.eligible == eligible {
		return
	}
	c.eligible = eligible
	if eligible {
		set.eligible.Set(c)
	} else {
		set.eligible.Delete(c)
	}
}

func (q *Queue) adjust(l *lane, id uint64, change func(*consumer)) {
	if c := l.consumers[id]; c != nil {
		change(c)
		q.updateEligibility(c)
	}
}

func (q *Queue) consume(l *lane, command *entry.Consume) Reply {
	if command.Link.Series != 0 {
		return q.consumeForLink(l, command)
	}
	set := &q.consumers
	if set.exclusive || command.Exclusive && set.count > 0 || q.namesConsumer(l, command.Consumer) {
		return Reply{Result: ExclusiveUse}
	}
	q.startConsumer(q.newConsumer(l, command))
	return Reply{}
}

// namesConsumer reports whether a lane's number for a consumer is taken.
func (q *Queue) namesConsumer(l *lane, id uint64) bool {
	return l.consumers[id] != nil || q.outbound.of(l, id) != nil
}

func (q *Queue) newConsumer(l *lane, command *entry.Consume) *consumer {
	set := &q.consumers
	set.turns++
	c := &consumer{
		lane: l, id: command.Consumer, priority: command.Priority, exclusive: command.Exclusive, client: command.Client,
		joined: set.turns, turn: set.turns, prefetch: command.Prefetch, credit: command.Credit, limited: command.Limited,
	}
	if q.settings.Stream {
		q.placeReader(c, command)
	}
	return c
}

func (q *Queue) startConsumer(c *consumer) {
	q.deserted = false
	q.addConsumer(c)
	q.electActive()
	q.updateEligibility(c)
}

func (q *Queue) addConsumer(c *consumer) {
	if c.lane.consumers == nil {
		c.lane.consumers = map[uint64]*consumer{}
	}
	c.lane.consumers[c.id] = c
	q.consumers.count++
	q.consumers.exclusive = c.exclusive
}

// removeConsumer must be followed by consumersLeft, once what c held has been dealt with.
func (q *Queue) removeConsumer(c *consumer) {
	set := &q.consumers
	set.setEligible(c, false)
	set.endIsolation(c)
	if c.link != nil {
		q.notePosition(c)
	}
	delete(c.lane.consumers, c.id)
	set.count, set.exclusive, set.successor = set.count-1, false, nil
	if set.active == c {
		set.active = nil
	}
}

func (q *Queue) consumersLeft() {
	q.lastUsed = q.now
	q.electActive()
	switch {
	case q.consumers.count > 0 || !q.settings.AutoDelete:
	case q.keepsAside():
		q.deserted = true
	default:
		q.close(Abandoned)
	}
}

// electActive finds the single active consumer: of the highest priority, the one that came first.
func (q *Queue) electActive() {
	set := &q.consumers
	if !q.settings.SingleActiveConsumer || set.count == 0 {
		return
	}
	var best *consumer
	for _, l := range q.lanes {
		for _, c := range l.consumers { // the order is total, so the map's does not matter
			if best == nil || c.priority > best.priority || c.priority == best.priority && c.joined < best.joined {
				best = c
			}
		}
	}
	if set.active == nil {
		set.active = best
	} else if best.priority > set.active.priority {
		set.successor = best
	}
	q.updateEligibility(set.active)
}

// probe follows a dispatch. Its result is Empty unless the consumer would get more once it has credit or has found its place.
func (q *Queue) probe(l *lane, command *entry.Probe) Reply {
	r := Reply{Result: Empty, Messages: q.undelivered(), Delivered: l.delivered}
	c := l.consumers[command.Consumer]
	if c == nil {
		return r
	}
	if q.settings.Stream {
		r.Messages = q.stream.next - min(max(c.offset, q.stream.first()), q.stream.next)
	}
	if c.seekTo != 0 || r.Messages > 0 && (c.credit <= 0 || c.limited && c.deliveries >= c.limit) {
		r.Result = OK
	}
	return r
}

func (q *Queue) cancel(l *lane, command *entry.Cancel) Reply {
	if c := l.consumers[command.Consumer]; c != nil {
		if c.link != nil {
			q.cancelLink(c.link)
		}
		q.removeConsumer(c)
		q.consumersLeft()
	}
	return Reply{Delivered: l.delivered}
}

func (q *Queue) abandon(l *lane, command *entry.Abandon) {
	c := l.consumers[command.Consumer]
	if c != nil {
		q.removeConsumer(c)
	}
	l.blameOldest()
	q.settleAll(l, func(h *held) (entry.Outcome, bool) {
		if h.number > command.Sent {
			return entry.Release, h.consumer == command.Consumer
		}
		return entry.Lost, h.consumer == command.Consumer
	})
	if c != nil {
		q.consumersLeft()
	}
}
