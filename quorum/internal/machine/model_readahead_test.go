package machine

import (
	"maps"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// firstBuffer keeps the numbers of buffers apart from those of consumers.
const firstBuffer = 1 << 20

// readingAhead returns commands about a lane's buffers. Some are for consumers and messages that are gone.
func (s *subject) readingAhead(e *edge) (commands []entry.Command) {
	var consumer uint64
	if l := s.q.lane(e.lane); l != nil && len(l.consumers) > 0 && !s.oneIn(3) {
		consumer = pick(s.world, l.sortedConsumers()...).id
	}
	for d := range s.q.Deliveries(e.lane, 0) {
		if s.oneIn(3) {
			commands = append(commands, &entry.HandOver{Delivery: d.Number, Client: s.client()})
		}
	}
	if s.oneIn(3) {
		return append(commands, &entry.GiveBack{Buffer: firstBuffer + consumer})
	}
	return append(commands, &entry.ReadAhead{
		Buffer: firstBuffer + consumer, Consumer: consumer, Count: 1 + s.Uint64N(4), Leave: s.Uint64N(2), MaxBytes: 50, MinTTL: s.Int64N(10),
	})
}

// followReadAhead notes what a command does to the messages that were in buffers before the entry.
func (s *subject) followReadAhead(c *causes, before observation, lane entry.Lane, command entry.Command) {
	switch command := command.(type) {
	case *entry.HandOver:
		name := numbered{lane, command.Delivery}
		if d, ok := before.buffered[name]; ok {
			before.held[name] = d.Message
			delete(before.buffered, name)
			delete(s.purgedInBuffer, d.Message)
			c.handedOver = append(c.handedOver, d.Message)
		}
	case *entry.ReadAhead:
		c.refilled = true
	case *entry.GiveBack:
		c.unseen = c.unseen || c.refilled
		for name, d := range before.buffered {
			if name.lane == lane && d.Consumer == command.Buffer {
				delete(before.buffered, name)
			}
		}
	case *entry.Settle: // which gives back what has not been handed over
		for number := range command.Count {
			delete(before.buffered, numbered{lane, command.First + number})
		}
	}
}

// isReadAhead reports whether a message is in a buffer. One that is purged there is listed as unacked, though nobody has had it.
func (s *subject) isReadAhead(id entry.ID) bool {
	for name := range s.q.Lanes() {
		for d := range s.q.Deliveries(name, 0) {
			if d.Message == id && d.Consumer >= firstBuffer {
				return true
			}
		}
	}
	return false
}

// auditBuffers checks that a message which stays in the queue is none the worse for having been read ahead, and
// that one which was purged meanwhile does not return.
func (s *subject) auditBuffers(before observation, c *causes) {
	inBuffer := map[entry.ID]bool{}
	for name := range s.q.Lanes() {
		for d := range s.q.Deliveries(name, 0) {
			if d.Consumer >= firstBuffer {
				inBuffer[d.Message] = true
				s.reach(readAheadCase, true)
			}
		}
	}
	c.readAhead = maps.Clone(inBuffer)
	for id, failures := range before.failuresInBuffer {
		c.readAhead[id] = true
		item, kept := s.listed[id]
		if !kept || inBuffer[id] || item.State != Ready || c.unseen || slices.Contains(c.handedOver, id) {
			continue
		}
		s.reach(lostBufferCase, item.Deliveries > failures)
		if item.Deliveries > max(failures, 1) || s.purgedInBuffer[id] {
			s.failf("%+v was only read ahead, with %d failures; purged: %v", item, failures, s.purgedInBuffer[id])
		}
	}
	clear(s.purgedInBuffer)
	for _, l := range s.q.lanes {
		for _, h := range l.held {
			if h.purged && h.message.count > 0 {
				s.purgedInBuffer[h.message.id] = true
			}
		}
	}
	for _, d := range before.buffered {
		if c.purged && !c.unseen && inBuffer[d.Message] && !s.endedSince() && (!s.purgedInBuffer[d.Message] || !s.q.wantsBuffersBack()) {
			s.failf("a purge has missed %+v", d)
		}
	}
}

// checkBuffers checks the counts of what has been read ahead, and that it is asked back when a client could miss it.
func checkBuffers(t testing.TB, q *Queue) {
	t.Helper()
	var total buffered
	for _, l := range q.lanes {
		of := map[uint64]int64{}
		for _, h := range l.held {
			if h.buffer == 0 || h.message.count == 0 {
				continue
			}
			of[h.consumer]++
			if h.purged {
				total.purged++
			} else {
				total.ready++
			}
			if q.Ready() == 0 && !q.Answer(l.name).GiveBack {
				t.Fatalf("%+v is not asked back from an empty queue", h)
			}
		}
		for _, c := range l.consumers {
			if c.buffered != of[c.id] {
				t.Fatalf("%+v has %d in its buffer", c, of[c.id])
			}
		}
	}
	if s := q.Stats(); total != q.buffered || s.Ready != q.Ready()+uint64(total.ready) {
		t.Fatalf("%+v are buffered, and counted as %+v in %+v", total, q.buffered, s)
	}
}
