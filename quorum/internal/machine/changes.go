package machine

import (
	"cmp"
	"math"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// One read lists at most maxListed messages. It checks about maxRechecked of those that the standby has, or as
	// many as make maxFates.
	maxListed    = 64 << 10
	maxRechecked = 1 << 20
	maxFates     = 32 << 10
)

// A Cursor is where a standby stands in a queue. Messages go by their numbers: see entry.Source.
type Cursor struct {
	Through uint64 // it has been offered the messages up to this one
	Read    uint64 // the entry as of which it last read, or 0
	Index   uint64 // it has had the fates that were decided up to this entry, or 0 for none
	Recheck uint64 // unless this is 0, it lacks earlier fates of the messages from this one on
}

// Changes are what a standby lacks of a queue, or the first part of that.
type Changes struct {
	Next      Cursor
	Fates     []entry.Fate
	Reached   uint64 // with these, it has been offered all that came in the entries up to this one
	Remaining uint64 // the messages behind Next.Through
	// FirstOffset is a stream's oldest.
	FirstOffset uint64

	// Targets are the queues that this one has dead-lettered or moved messages to. Forwarded says that a fate may be of
	// such a message, and Escaped that one may have gone there since the last read, before the standby was offered it.
	Targets            []uint64
	Forwarded, Escaped bool
}

// Changes reads the queue for a standby, and changes nothing of its replicated state. The messages, which take about
// maxBytes at most, are of this moment, and may be listed while the queue goes on. now is the clock's time.
func (q *Queue) Changes(from Cursor, withFates bool, maxBytes uint64, now int64) (c Changes, messages func() []Item) {
	c.Next = from
	c.Next.Read = q.index
	if q.settings.Stream {
		messages = q.streamChanges(&c, maxBytes)
		return c, messages
	}
	v := survey{Queue: q, log: q.watch(now, from.Index)}
	for r := range q.preparedRanges {
		v.notePrepared(r.Item)
	}
	for _, r := range q.outbox.routes {
		c.Targets = append(c.Targets, r.target)
	}
	c.Escaped = q.Escaped(from)
	if withFates {
		v.addFates(&c, from)
	}
	messages = v.describe(v.listNew(&c, maxBytes))
	return c, messages
}

// Escaped reports whether a message that came behind a cursor may have left for another queue since that was read.
func (q *Queue) Escaped(from Cursor) bool {
	if q.changes == nil || !q.changes.covers(from.Read) {
		return len(q.outbox.routes) > 0
	}
	return slices.ContainsFunc(q.changes.after(from.Read), func(c change) bool { return c.forwarded && uint64(c.id)+uint64(c.count-1) > from.Through })
}

// WaitsForForwarded reports whether a move, a replay, a rewind or the queue's deletion goes on only once the outbox has
// let go of what its targets have.
func (q *Queue) WaitsForForwarded() bool { return q.outbox.inTransit() > 0 || q.closed != NotClosed }

// FirstOffset is that of a stream's oldest message.
func (q *Queue) FirstOffset() uint64 { return q.stream.first() }

func (q *Queue) streamChanges(c *Changes, maxBytes uint64) func() []Item {
	s := &q.stream
	c.FirstOffset, c.Next.Index = s.first(), q.index
	start, end := max(c.Next.Through, s.first()), max(c.Next.Through, s.first())
	for bytes := uint64(0); end < s.next && end-start < maxListed && bytes < maxBytes; {
		extent, _, _ := q.Locate(end)
		size := max(extent.Bytes/extent.Count, 1)
		n := min(extent.Offset+extent.Count-end, (maxBytes-bytes)/size+1, maxListed)
		end, bytes = end+n, bytes+n*size
	}
	c.Next.Through, c.Remaining = end, s.next-min(end, s.next)
	if c.Remaining == 0 {
		c.Reached = q.decidedThrough()
	}
	items := q.items(slices.Values([]itemRange{{Item{Offset: start}, end - start}}), 0, never)
	return func() []Item { return slices.Collect(items) }
}

// decidedThrough is the last entry before any transaction that has no verdict yet. A standby is offered nothing later.
func (q *Queue) decidedThrough() uint64 {
	index := q.index
	for _, t := range q.transactions.open {
		if t.verdict == entry.Undecided {
			index = min(index, t.index-1)
		}
	}
	return index
}

// A survey finds out where messages are by their IDs.
type survey struct {
	*Queue
	log      *changeLog
	prepared map[entry.ID]Item
	leaving  []itemRange // the outbox's dead letters, by ID, once one is looked for
}

func (v *survey) notePrepared(item Item) {
	if v.prepared == nil {
		v.prepared = map[entry.ID]Item{}
	}
	v.prepared[item.Message] = item
}

// isGone is given what the store has for the message.
func (v *survey) isGone(id entry.ID, state uint32) bool {
	if state == absent || state&deadLettered == 0 || len(v.past.chunks) == 0 {
		return state == absent
	}
	// What is neither parked nor in the outbox is only retained.
	_, parked := v.log.parked[id]
	_, moving := v.outbox.moving[id]
	if parked || moving {
		return false
	}
	if v.leaving == nil {
		v.leaving = []itemRange{}
		for r := range v.outbox.itemRanges {
			if r.Dead {
				v.leaving = append(v.leaving, r)
			}
		}
		slices.SortFunc(v.leaving, func(a, b itemRange) int { return cmp.Compare(a.Message, b.Message) })
	}
	i, found := slices.BinarySearchFunc(v.leaving, id, func(r itemRange, id entry.ID) int { return cmp.Compare(r.Message, id) })
	return !found && (i == 0 || id >= v.leaving[i-1].Message+entry.ID(v.leaving[i-1].count))
}

// addFate adds that of one message, unless it is still prepared.
func (v *survey) addFate(c *Changes, id entry.ID, state uint32) {
	if _, prepared := v.prepared[id]; !prepared {
		m := v.log.parked[id]
		c.add(entry.Fate{First: uint64(id), Last: uint64(id), Gone: v.isGone(id, state), Parked: m.parkedFor, Reason: uint8(m.diedOf)})
	}
}

func (c *Changes) add(f entry.Fate) {
	if n := len(c.Fates); n > 0 {
		if last := &c.Fates[n-1]; last.Last+1 == f.First && last.Gone == f.Gone && last.Parked == f.Parked && last.Reason == f.Reason {
			last.Last = f.Last
			return
		}
	}
	c.Fates = append(c.Fates, f)
}

// addFates adds those of the messages that have changed. If it is not known which have, or they are too many to look
// at while the queue waits, as after a purge, it starts to check all that are left.
func (v *survey) addFates(c *Changes, from Cursor) {
	c.Next.Index = v.index
	if !v.log.covers(from.Index) || v.log.countAfter(from.Index) > maxRechecked {
		c.Next.Recheck = 1
	} else {
		for _, changed := range v.log.after(from.Index) {
			for id := changed.id; id < changed.id+entry.ID(changed.count) && uint64(id) <= from.Through; id++ {
				v.addFate(c, id, v.store.state(id))
				c.Forwarded = c.Forwarded || changed.forwarded
			}
		}
	}
	if c.Next.Recheck != 0 {
		c.Next.Recheck, c.Forwarded = v.recheck(c, entry.ID(c.Next.Recheck), entry.ID(from.Through)), len(c.Targets) > 0
	}
}

// recheck adds the fates of all messages from one to another. It returns where to go on, or 0 if it has done.
func (v *survey) recheck(c *Changes, next, last entry.ID) uint64 {
	goneBefore := func(id entry.ID) {
		if next < id {
			c.add(entry.Fate{First: uint64(next), Last: uint64(id - 1), Gone: true})
		}
	}
	i, _ := v.store.search(next.Index())
	for checked := 0; i < len(v.store.entries); i++ {
		e := &v.store.entries[i]
		if entry.MakeID(e.index, 0) > last {
			break
		} else if checked >= maxRechecked || len(c.Fates) >= maxFates {
			return uint64(next)
		}
		for position, state := range e.sizes {
			if id := entry.MakeID(e.index, position); id >= next && id <= last {
				goneBefore(id)
				v.addFate(c, id, state)
				next = id + 1
			}
		}
		checked += len(e.sizes)
	}
	goneBefore(last + 1)
	return 0
}

// listNew lists the next messages behind the cursor, and moves that on.
func (v *survey) listNew(c *Changes, maxBytes uint64) (ids []entry.ID) {
	after, decided := entry.ID(c.Next.Through), v.decidedThrough()
	i, _ := v.store.search(after.Index())
	var bytes uint64
	var stop entry.ID // the first that is left for later
	for ; i < len(v.store.entries); i++ {
		e := &v.store.entries[i]
		if stop != 0 {
			c.Remaining += uint64(e.live)
			continue
		}
		for position, state := range e.sizes {
			switch id := entry.MakeID(e.index, position); {
			case id <= after || v.isGone(id, state):
			case e.index > decided || bytes >= maxBytes || len(ids) == maxListed:
				stop = cmp.Or(stop, id)
				c.Remaining++
			default:
				ids, bytes = append(ids, id), bytes+uint64(state&^deadLettered+e.overhead)
			}
		}
	}
	c.Reached = decided
	through := entry.MakeID(decided, math.MaxUint16)
	if stop != 0 {
		c.Reached, through = min(decided, stop.Index()-1), min(through, stop-1)
	}
	c.Next.Through = max(c.Next.Through, uint64(through))
	return ids
}

// describe returns a function that lists the sorted messages. Only those that came too long ago need a search of the queue.
func (v *survey) describe(ids []entry.ID) func() []Item {
	items := make([]Item, len(ids))
	for _, t := range v.log.arrivals {
		i, _ := slices.BinarySearch(ids, t.id)
		for ; i < len(ids) && ids[i] < t.id+entry.ID(t.count); i++ {
			items[i] = t.itemRange(t.state()).byClock(v.ahead)
			items[i].Message = ids[i]
		}
	}
	var older []entry.ID
	for i, id := range ids {
		if item, prepared := v.prepared[id]; prepared {
			items[i] = item.byClock(v.ahead)
		} else if m, parked := v.log.parked[id]; parked {
			items[i] = timedRange{messageRange: messageRange{id: id, expires: never, failures: 1, marks: m}}.itemRange(Parked).Item
		} else if items[i].Message == 0 {
			older = append(older, id)
		}
	}
	if len(older) == 0 {
		return func() []Item { return items }
	}
	found := v.Find(older)
	return func() []Item {
		for item := range found {
			if item.State != Delayed {
				item.Due = 0
			}
			item.Dead = false // the standby keeps it in line until it has reached its target
			i, _ := slices.BinarySearch(ids, item.Message)
			items[i] = item
		}
		return slices.DeleteFunc(items, func(item Item) bool { return item.Message == 0 }) // those have been purged
	}
}
