package machine

import (
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// A client that takes one message at a time would wait for a commit before each. So its lane may read ahead: it
// holds some messages in a buffer, hands them over as the client asks, and tells the queue afterwards.
//
// Until then they count as ready and not as delivered. A consumer gets no other delivery while any is in its
// buffer, so it sees the queue's order. The lanes are asked to give them back as soon as another client could
// miss them.

// buffered counts the messages in all the lanes' buffers.
type buffered struct {
	ready  int64
	purged int64 // and so dropped when they come back
}

// readAhead fills a buffer. It follows a dispatch, so no consumer that could take a message now goes without.
func (q *Queue) readAhead(l *lane, command *entry.ReadAhead) Reply {
	c := l.consumers[command.Consumer]
	if command.Buffer != 0 && (c != nil || command.Consumer == 0) && q.mayReadAheadFor(c) {
		for range command.Count {
			if !q.readHead(l, c, command) {
				break
			}
		}
	}
	if c != nil {
		q.updateEligibility(c)
	}
	return Reply{Messages: q.undelivered(), Delivered: l.delivered}
}

// needsAllMessages reports whether it would show that some ready messages are out of the queue's reach.
func (q *Queue) needsAllMessages() bool {
	s := &q.settings
	first, anyReady := q.ready.ranges.Min()
	last, _ := q.ready.ranges.Max()
	limited := s.MaxLength >= 0 || s.MaxLengthBytes >= 0
	return !anyReady || first.priority != last.priority || limited || q.order.turns != nil || q.action.sweeping
}

// wantsBuffersBack reports whether the lanes should give back what they have read ahead.
func (q *Queue) wantsBuffersBack() bool {
	return q.buffered.purged > 0 || q.buffered.ready > 0 && q.needsAllMessages()
}

// mayReadAheadFor is given nil for gets.
func (q *Queue) mayReadAheadFor(c *consumer) bool {
	set := &q.consumers
	if q.settings.SingleActiveConsumer && (c == nil || c != set.active || set.successor != nil || q.awaitsSettlements()) {
		return false
	}
	return !q.needsAllMessages() && (c == nil || c.isolatedUntil == 0 && c.link == nil)
}

// readHead moves the next message to a buffer, and reports whether the command allows that.
func (q *Queue) readHead(l *lane, c *consumer, command *entry.ReadAhead) bool {
	head, _ := q.ready.ranges.Min()
	if q.Ready() <= command.Leave || q.Ready()-command.Leave <= uint64(q.consumers.count) {
		return false
	}
	size := q.store.size(head.id)
	outranked := head.priority < q.priority(new(entry.Publish)) // by any plain message that is published next
	if head.suspect || outranked || size > command.MaxBytes || head.expires <= after(q.now, command.MinTTL) {
		return false
	}
	m, rest := head.split(1)
	q.dequeue(head.messageRange)
	q.enqueue(rest)
	l.delivered++
	h := held{number: l.delivered, consumer: command.Consumer, buffer: command.Buffer, message: m, cost: size + deliveryOverhead}
	l.held = append(l.held, h)
	q.countBuffered(c, &h, 1)
	return true
}

// countBuffered counts a message into a buffer, or out of it. c is nil for gets, and for a consumer that has gone.
func (q *Queue) countBuffered(c *consumer, h *held, change int64) {
	if h.purged {
		q.buffered.purged += change
	} else {
		q.buffered.ready += change
	}
	if c != nil {
		c.buffered += change
	}
}

func (q *Queue) handOver(l *lane, command *entry.HandOver) {
	h := l.find(command.Delivery)
	if h == nil || h.buffer == 0 {
		return
	}
	c := l.consumers[h.consumer]
	q.countBuffered(c, h, -1)
	h.buffer, h.purged, q.lastUsed = 0, false, q.now
	if c == nil {
		q.noteDelivery(h.message, command.Client)
		return
	}
	q.noteDelivery(h.message, c.client)
	c.holding, c.credit = c.holding+1, c.credit-int64(h.cost)
	q.updateEligibility(c)
}

func (q *Queue) giveBack(l *lane, command *entry.GiveBack) {
	q.settleAll(l, func(h *held) (entry.Outcome, bool) { return entry.Release, h.buffer != 0 && h.buffer == command.Buffer })
}

// endReadAhead takes a message out of its buffer. If its lane is lost, the HandOver may be lost with it. So the
// message is then flagged as redelivered, though that does not count as a delivery.
func (q *Queue) endReadAhead(l *lane, h *held, outcome entry.Outcome) {
	c := l.consumers[h.consumer]
	q.countBuffered(c, h, -1)
	if c != nil {
		q.updateEligibility(c)
	}
	switch m := h.message; {
	case outcome == discard || outcome == damaged:
		q.endDelivery(m, outcome, false)
	case h.purged:
		q.counters.Purged++
		q.finish(m, history.Step{Kind: history.Purged, Client: q.past.purger})
	default:
		m.maybeSeen = m.maybeSeen || outcome == entry.Lost
		q.enqueue(m)
	}
}

// purgeBuffers marks what has been read ahead, so that it is dropped when it comes back. It returns how much that is.
func (q *Queue) purgeBuffers() (count uint64) {
	for h := range q.bufferedMessages {
		h.purged = true
	}
	count = uint64(q.buffered.ready)
	q.buffered = buffered{purged: q.buffered.purged + q.buffered.ready}
	return count
}

// isReady reports whether the message has only been read ahead, and still counts as ready.
func (h *held) isReady() bool { return h.buffer != 0 && !h.purged }

// bufferedMessages lists those.
func (q *Queue) bufferedMessages(yield func(*held) bool) {
	if q.buffered.ready == 0 {
		return
	}
	for _, l := range q.lanes {
		for i := range l.held {
			if h := &l.held[i]; h.isReady() && h.message.count > 0 && !yield(h) {
				return
			}
		}
	}
}

// undelivered is the count of ready messages that clients are given.
func (q *Queue) undelivered() uint64 { return q.Ready() + uint64(q.buffered.ready) }

// copyUndelivered returns those messages, in the order of delivery.
func (q *Queue) copyUndelivered() *rangeSet {
	ranges := q.ready.ranges.Copy()
	for h := range q.bufferedMessages {
		ranges.Set(timedRange{messageRange: h.message})
	}
	return ranges
}
