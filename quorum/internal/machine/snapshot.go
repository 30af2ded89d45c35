package machine

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// SnapshotVersion is the format of snapshots. It grows as that of entries does, by optional fields: see
// package entry. Settings and an Act are coded here as they are there, so their new fields need nothing more.
const SnapshotVersion = 1

// Snapshot encodes the whole state in memory. Equal states give equal bytes. It is empty if Apply has failed.
func (q *Queue) Snapshot() []byte {
	var b bytes.Buffer
	_ = q.Capture()(&b) // a write to a Buffer never fails
	return b.Bytes()
}

// Capture returns a function that writes the snapshot of the present state, while the queue goes on.
// The ranges, which may be millions, are copied in constant time and encoded only then. The rest changes in
// place, so it is encoded at once, which takes less memory than a copy of it would.
//
// After Apply has failed, the function writes nothing and returns that error.
func (q *Queue) Capture() func(io.Writer) error {
	if err := q.failure; err != nil {
		return func(io.Writer) error { return err }
	}
	type gap struct {
		at     int
		ranges *rangeSet
	}
	var gaps []gap
	c := codec.Encoder([]byte{SnapshotVersion})
	q.code(c, func(c *codec.Coder, ranges *rangeSet) {
		c.Count(ranges.Len())
		gaps = append(gaps, gap{len(c.Encoded()), ranges.Copy()})
	})
	return func(w io.Writer) error {
		out, rest, from := bufio.NewWriter(w), c.Encoded(), 0 // out keeps its first error for Flush
		var t timedRange
		var one codec.Coder
		for _, g := range gaps {
			_, _ = out.Write(rest[from:g.at])
			from = g.at
			g.ranges.Scan(func(next timedRange) bool {
				t, one = next, *codec.Encoder(out.AvailableBuffer())
				t.code(&one)
				_, err := out.Write(one.Encoded())
				return err == nil
			})
		}
		_, _ = out.Write(rest[from:])
		return out.Flush()
	}
}

// Read restores a queue from a snapshot, which must be all that is left in source. It holds only a few
// kilobytes of the encoded form at a time. The log's checksums vouch for the content, so only its shape is checked.
func Read(source io.Reader) (*Queue, error) {
	q, c := New(), codec.StreamDecoder(source)
	in := c.Input()
	if version := in.Byte(); in.Err() == nil && version != SnapshotVersion {
		return nil, fmt.Errorf("a queue's snapshot has format version %d, and this Warren reads version %d", version, SnapshotVersion)
	}
	q.code(c, decodeRanges)
	if err := in.End(); err != nil {
		return nil, fmt.Errorf("a queue's snapshot: %w", err)
	}
	q.rebuildLines()
	return q, nil
}

// A rangesCoder encodes or decodes a tree of ranges.
type rangesCoder func(*codec.Coder, *rangeSet)

func (q *Queue) code(c *codec.Coder, codeRanges rangesCoder) {
	q.settings.Code(c)
	codec.Uint(c, &q.revision)
	codec.Int(c, &q.now, &q.lastUsed)
	codec.Optional(c, entry.TagAhead, &q.ahead, func() { codec.Int(c, &q.ahead) })
	entry.OptionalFlag(c, entry.TagDeserted, &q.deserted)
	codec.Enum(c, "closure", &q.closed, Abandoned)
	q.revival.code(c)
	q.counters.Code(c)
	q.store.modified.code(c)
	q.store.code(c)
	q.ready.code(c, codeRanges)
	q.delayed.code(c, codeRanges)
	q.retrying.code(c, codeRanges)
	q.parked.code(c, codeRanges)
	codec.Uint(c, &q.purgedAt)
	codec.List(c, &q.purged, func(ranges **rangeSet) {
		if c.Decoding() {
			*ranges = newRangeSet()
		}
		codeRanges(c, *ranges)
	})
	q.outbox.code(c)
	q.action.code(c)
	q.keys.code(c)
	q.stream.code(c)
	q.tickets.code(c)
	q.outbound.code(c)
	q.inbound.code(c)
	q.order.code(c)
	q.past.code(c)
	q.prepared.code(c)
	q.codeTransactions(c)
	q.coordinator.code(c)
	q.codeFollowing(c)
	codec.Uint(c, &q.consumers.turns)
	codec.List(c, &q.lanes, func(l **lane) {
		if c.Decoding() {
			*l = new(lane)
		}
		q.codeLane(c, *l)
	})
}

// Code encodes or decodes the counters.
func (n *Counters) Code(c *codec.Coder) {
	codec.Uint(c, &n.Published, &n.Refused, &n.Duplicates, &n.Delivered, &n.Redelivered, &n.Acked, &n.Purged)
	codec.Uint(c, &n.Moved, &n.Discarded, &n.Unroutable, &n.Cycled)
	for reason := range Damaged + 1 { // the counters of any later reason must be optional fields
		codec.Uint(c, &n.Dropped[reason], &n.DeadLettered[reason])
	}
	if c.Field(entry.TagParkingCounters, n.LettersParked > 0) {
		codec.Uint(c, &n.LettersParked, &n.LettersResent)
	}
	if c.Field(entry.TagDecisionCounters, n.Committed > 0 || n.RolledBack > 0) {
		codec.Uint(c, &n.Committed, &n.RolledBack)
	}
	if c.Field(entry.TagPastCounters, n.Rewound > 0 || n.GaveWay > 0) {
		codec.Uint(c, &n.Rewound, &n.GaveWay)
	}
}

func (s *store) code(c *codec.Coder) {
	s.entries, s.empty = sweep(s.entries, func(e stored) bool { return e.live == 0 }), 0
	codec.Uint(c, &s.bytes)
	codec.List(c, &s.entries, func(e *stored) {
		codec.Uint(c, &e.index)
		codec.Int(c, &e.time)
		codec.Uint(c, &e.live, &e.overhead)
		codec.List(c, &e.sizes, func(size *uint32) {
			*size++ // absent wraps around to 0, which takes one byte
			codec.Uint(c, size)
			*size--
		})
	})
}

func (r *messageRange) code(c *codec.Coder) {
	r.expires ^= never // never, the usual value, becomes 0
	codec.Int(c, &r.expires)
	r.expires ^= never
	codec.Uint(c, &r.id)
	codec.Uint(c, &r.place)
	codec.Uint(c, &r.failures)
	codec.Uint(c, &r.count)
	codec.Uint(c, &r.priority)
	codec.Optional(c, entry.TagMarks, &r.marks, func() {
		entry.OptionalFlag(c, entry.TagMaybeSeen, &r.maybeSeen)
		entry.OptionalFlag(c, entry.TagKeptForLink, &r.keptForLink)
		c.Bool(&r.suspect)
		r.parkedFor.Code(c)
		r.diedOf.code(c)
	})
}

func (t *timedRange) code(c *codec.Coder) {
	t.messageRange.code(c)
	codec.Int(c, &t.due)
}

func decodeRanges(c *codec.Coder, ranges *rangeSet) {
	for range c.Count(0) {
		var t timedRange
		t.code(c)
		if c.Input().Err() != nil {
			return
		}
		ranges.Set(t)
	}
}

func (w *waiting) code(c *codec.Coder, codeRanges rangesCoder) {
	codec.Int(c, &w.count, &w.bytes)
	codec.Optional(c, entry.TagKeptForLinks, &w.keptForLinks, func() { codec.Int(c, &w.keptForLinks.count, &w.keptForLinks.bytes) })
	codeRanges(c, w.ranges)
}

func (p *parked) code(c *codec.Coder, codeRanges rangesCoder) {
	if !c.Field(entry.TagParked, p.count > 0 || p.unexamined > 0) {
		return
	}
	codec.Int(c, &p.count, &p.bytes, &p.byReason[entry.DefaultLimit], &p.byReason[entry.NoRoute], &p.byReason[entry.Cycle])
	codec.Uint(c, &p.unexamined)
	codeRanges(c, p.ranges)
}

func (r *ready) code(c *codec.Coder, codeRanges rangesCoder) {
	codec.Int(c, &r.count, &r.bytes)
	codec.Uint(c, &r.places)
	codeRanges(c, r.ranges)
}

func (l *Outgoing) code(c *codec.Coder) {
	codec.Uint(c, &l.Message)
	l.Verb.Code(c)
	l.Reason.code(c)
	codec.Int(c, &l.Time)
	c.Bool(&l.Delayed)
	codec.Optional(c, entry.TagOutgoingPriority, &l.priority, func() { codec.Uint(c, &l.priority) })
	codec.Optional(c, entry.TagOutgoingSize, &l.size, func() { codec.Uint(c, &l.size) })
}

func (o *outbox) code(c *codec.Coder) {
	codec.Uint(c, &o.addressed, &o.count)
	codec.List(c, &o.unaddressed, func(l *outgoingRange) {
		l.code(c)
		codec.Uint(c, &l.count)
	})
	codec.List(c, &o.routes, func(r **route) {
		if c.Decoding() {
			*r = new(route)
		}
		codec.Uint(c, &(*r).target, &(*r).committed)
		codec.List(c, &(*r).pending, func(l *Outgoing) {
			l.code(c)
			if c.Decoding() {
				o.addCopy(l.Message)
			}
			if c.Decoding() && l.Verb == entry.Rewind {
				o.rewinding++
			}
		})
	})
	if c.Field(entry.TagArrived, len(o.arrived) > 0) {
		arrived := slices.Sorted(maps.Keys(o.arrived))
		codec.List(c, &arrived, func(id *entry.ID) {
			codec.Uint(c, id)
			if c.Decoding() {
				o.markArrived(*id)
			}
		})
	}
	moving := slices.Sorted(maps.Keys(o.moving))
	codec.List(c, &moving, func(id *entry.ID) {
		t := o.moving[*id]
		t.code(c)
		if c.Decoding() {
			o.addMoving(t)
		}
	})
}

func (a *action) code(c *codec.Coder) {
	a.Code(c)
	p := &a.progress
	codec.Uint(c, &p.Number, &p.Total, &p.Done, &p.Skipped)
	codec.Int(c, &p.Started)
	c.Bool(&p.Halted, &p.TargetGone, &a.sweeping)
	entry.OptionalFlag(c, entry.TagTargetFull, &p.TargetFull)
	codec.Uint(c, &a.before)
	a.state.code(c)
	a.cursor.code(c)
	codec.Optional(c, entry.TagRewindsUpTo, &a.lastChunk, func() { codec.Uint(c, &a.lastChunk) })
}

func (s *stream) code(c *codec.Coder) {
	codec.Uint(c, &s.next, &s.bytes, &s.gap, &s.lastEntry)
	(*Page)(&s.pages).code(c)
	(*Page)(&s.tail).code(c)
	codec.List(c, &s.spans, func(r *Reference) { codec.Uint(c, &r.First, &r.Last, &r.Bytes) })
	if c.Field(entry.TagLateMessages, len(s.late) > 0) {
		codec.List(c, &s.late, func(m *lateMessage) {
			codec.Uint(c, &m.offset)
			codec.Uint(c, &m.id)
		})
	}
}

// Code encodes or decodes the reply.
func (r *Reply) Code(c *codec.Coder) {
	codec.Uint(c, &r.First, &r.Last, &r.Messages, &r.Consumers, &r.Delivered)
	entry.OptionalFlag(c, entry.TagWasReadAhead, &r.WasReadAhead)
	codec.Enum(c, "result", &r.Result, NotPrepared)
	codec.Optional(c, entry.TagReplyQueues, &r.Queues, func() { r.Queues.Code(c) })
}

// Code encodes or decodes the answer.
func (a *Answer) Code(c *codec.Coder) {
	codec.Enum(c, "lane state", &a.State, Closed)
	entry.OptionalFlag(c, entry.TagGiveBack, &a.GiveBack)
	codec.Uint(c, &a.Applied)
	codec.List(c, &a.Replies, func(r *Reply) { r.Code(c) })
}

func (q *Queue) codeLane(c *codec.Coder, l *lane) {
	l.name.Code(c)
	c.Bool(&l.ended, &l.stalled)
	codec.Uint(c, &l.applied, &l.delivered)
	l.client.CodeOptional(c)
	codec.List(c, &l.replies, func(r *Reply) { r.Code(c) })

	l.held, l.settled = sweep(l.held, func(h held) bool { return h.message.count == 0 }), 0
	codec.List(c, &l.held, func(h *held) { h.code(c) })

	consumers := l.sortedConsumers()
	codec.List(c, &consumers, func(each **consumer) {
		if c.Decoding() {
			*each = &consumer{lane: l}
		}
		q.codeConsumer(c, *each)
	})
	for i := 0; c.Decoding() && i < len(l.held); i++ {
		if h := &l.held[i]; h.buffer != 0 {
			q.countBuffered(l.consumers[h.consumer], h, 1)
		}
	}
}

func (h *held) code(c *codec.Coder) {
	codec.Uint(c, &h.number, &h.consumer)
	codec.Optional(c, entry.TagBuffer, &h.buffer, func() {
		codec.Uint(c, &h.buffer)
		c.Bool(&h.purged)
	})
	codec.Optional(c, entry.TagLinkNumber, &h.linkNumber, func() { codec.Uint(c, &h.linkNumber) })
	codec.Uint(c, &h.cost)
	h.message.code(c)
	entry.OptionalFlag(c, entry.TagSpared, &h.spared)
}

func (q *Queue) codeConsumer(c *codec.Coder, each *consumer) {
	set := &q.consumers
	eligible, active, successor := each.eligible, each == set.active, each == set.successor
	codec.Uint(c, &each.id, &each.joined, &each.turn, &each.offset)
	each.client.CodeOptional(c) // not last, where a snapshot that was cut short could end
	if c.Field(entry.TagLimited, each.limited) {
		each.limited = true
		codec.Uint(c, &each.deliveries, &each.limit)
	}
	codec.Int(c, &each.priority, &each.prefetch, &each.holding, &each.credit, &each.seekTo)
	c.Bool(&each.exclusive, &eligible, &active, &successor)
	codec.Optional(c, entry.TagIsolatedUntil, &each.isolatedUntil, func() { codec.Int(c, &each.isolatedUntil) })
	entry.OptionalFlag(c, entry.TagKeepsDeliveries, &each.keepsDeliveries)
	if !c.Decoding() {
		return
	}
	each.link = q.outbound.of(each.lane, each.id)
	q.addConsumer(each)
	set.setEligible(each, eligible)
	if each.isolatedUntil != 0 {
		set.isolated.Set(each)
	}
	if active {
		set.active = each
	}
	if successor {
		set.successor = each
	}
}
