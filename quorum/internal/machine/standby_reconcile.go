package machine

import (
	"slices"
	"sort"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// A reconciliation applies the source's fates to the copies.
type reconciliation struct {
	*Queue
	groups map[entry.ID]*group // of the prepared copies, once one is looked for
}

// reconcile replies NotEmpty if there is more to drop than one entry has time for. The command must then come again.
func (q *Queue) reconcile(c *entry.Reconcile) Reply {
	f := q.following
	if f == nil || f.Attempt != c.Attempt {
		return Reply{Result: ExclusiveUse}
	}
	if q.settings.Stream {
		q.skipTo(c.FirstOffset)
	}
	defer f.sweep()
	rec := reconciliation{Queue: q}
	for _, fate := range c.Fates {
		if !rec.apply(f.copies[f.current:], fate) {
			return Reply{Result: NotEmpty}
		}
	}
	for i := 0; c.Complete && i < f.current; i++ {
		if r := &f.copies[i]; !rec.drop(r, r.id, r.id+entry.ID(r.count)) {
			return Reply{Result: NotEmpty}
		}
	}
	f.index = max(f.index, c.Index)
	return Reply{}
}

// skipTo empties a stream whose source has dropped all that it holds, so that later messages keep their offsets.
func (q *Queue) skipTo(offset uint64) {
	if s := &q.stream; offset > s.next {
		q.counters.Dropped[Expired] += q.Ready()
		*s = stream{next: offset, lastEntry: offset}
	}
}

func (rec *reconciliation) apply(copies []copyRange, fate entry.Fate) (finished bool) {
	if !fate.Gone && fate.Parked == entry.NotParked && rec.parked.count == 0 && rec.prepared.count == 0 {
		return true
	}
	i := sort.Search(len(copies), func(i int) bool { return copies[i].number+uint64(copies[i].count) > fate.First })
	for ; i < len(copies) && copies[i].number <= fate.Last; i++ {
		r := &copies[i]
		from := r.id + entry.ID(max(fate.First, r.number)-r.number)
		end := r.id + entry.ID(min(fate.Last-r.number, uint64(r.count-1))) + 1
		if fate.Gone {
			if !rec.drop(r, from, end) {
				return false
			}
			continue
		}
		for id := from; id < end && r.live > 0; id++ {
			rec.keep(r, id, fate)
		}
	}
	return true
}

// drop lets go of the messages of r from one ID up to another.
func (rec *reconciliation) drop(r *copyRange, from, end entry.ID) (finished bool) {
	for id := from; id < end && r.live > 0; id++ {
		if rec.store.state(id) == absent {
			continue
		}
		if rec.work <= 0 {
			return false
		}
		m := messageRange{id: id, count: 1}
		if r.isPrepared() {
			rec.takePrepared(id)
			rec.counters.RolledBack++
		} else {
			m = rec.takeCopies(r, id, uint16(end-id))
			rec.counters.Acked += uint64(m.count)
		}
		rec.spend(m)
		rec.finish(m, history.Step{Kind: history.Acked})
		id, r.live = id+entry.ID(m.count-1), r.live-m.count
		if r.live == 0 {
			rec.following.empty++
		}
	}
	return true
}

// keep commits, parks or releases a message that the source still has.
func (rec *reconciliation) keep(r *copyRange, id entry.ID, fate entry.Fate) {
	state := rec.store.state(id)
	if state == absent {
		return
	}
	if r.isPrepared() {
		a := rec.takePrepared(id)
		rec.counters.Committed++
		rec.admitCopy(&a, r, rec.now)
		rec.flushArrivals()
	}
	if state&deadLettered != 0 {
		if t := rec.findCopy(r, id); t.parkedFor == fate.Parked {
			return
		}
		m := rec.takeCopies(r, id, 1)
		if m.isParkedLetter() {
			m.place = r.place + uint64(id-r.id)
			rec.rejoinLine(m)
		}
		rec.releaseParked(m)
	}
	if fate.Parked != entry.NotParked {
		rec.parkCopy(r, id, fate)
	}
}

// rejoinLine is joinLine for a message whose place may be ahead of its line's head.
func (q *Queue) rejoinLine(m messageRange) {
	var head timedRange
	var ready bool
	if key := q.order.keyOf(m.id); key != 0 && q.order.turns != nil {
		if first, ok := q.order.head(key); ok {
			head, ready = findTurn(q.ready.ranges, first)
		}
	}
	if ready {
		q.dequeue(head.messageRange)
		defer q.enqueue(head.messageRange)
	}
	q.joinLine(m)
}

func (rec *reconciliation) takePrepared(id entry.ID) arrival {
	if rec.groups == nil {
		rec.groups = map[entry.ID]*group{}
		for _, g := range rec.prepared.sortedGroups() {
			for i := range g.messages {
				rec.groups[g.messages[i].id] = g
			}
		}
	}
	g := rec.groups[id]
	rec.prepared.remove(g)
	i := sort.Search(len(g.messages), func(i int) bool { return g.messages[i].id >= id })
	a := g.messages[i]
	rec.prepared.reserve(&a, -1)
	if i == 0 {
		g.messages = g.messages[1:] // the usual case, which must not move a large group each time
	} else {
		g.messages = slices.Delete(g.messages, i, i+1)
	}
	if len(g.messages) > 0 {
		rec.prepared.add(g)
	}
	return a
}

// parkCopy parks a message that is ready or delayed.
func (q *Queue) parkCopy(r *copyRange, id entry.ID, fate entry.Fate) {
	q.flushArrivals()
	if r.due != 0 {
		q.wakeCopy(r, q.findCopy(r, id))
	}
	t := timedRange{messageRange: q.takeCopies(r, id, 1)}
	t.parkedFor = fate.Parked
	if t.isParkedLetter() {
		q.leaveLine(t.messageRange)
		t.diedOf, t.place, t.expires, t.due = Reason(fate.Reason), 0, never, q.copiedLetterTime(id)
	} else {
		t.suspect = true
	}
	q.park(t)
}

// copiedLetterTime stands for the time of a dead letter's death, by which the parked ones are sorted.
func (q *Queue) copiedLetterTime(id entry.ID) int64 { return max(q.store.find(id).time, 1) }

// findCopy returns the range that has a live message of r, which is not prepared.
func (q *Queue) findCopy(r *copyRange, id entry.ID) timedRange {
	key := timedRange{messageRange{id: id, priority: r.priority}, r.due}
	if r.due != 0 {
		return q.delayed.ranges.floor(key)
	}
	key.place = r.place + uint64(id-r.id)
	if q.store.state(id)&deadLettered == 0 {
		return q.ready.ranges.floor(key)
	}
	if t := q.parked.ranges.floor(key); t.id == id {
		return t
	}
	key.place, key.due = 0, q.copiedLetterTime(id)
	return q.parked.ranges.floor(key)
}

// takeCopies takes a message out of its range, with as many of those behind it as are in that range, up to limit in all.
func (q *Queue) takeCopies(r *copyRange, id entry.ID, limit uint16) messageRange {
	t := q.findCopy(r, id)
	q.remove(t)
	ahead, rest := t.split(uint16(id - t.id))
	taken, behind := rest.split(min(limit, rest.count))
	q.put(timedRange{ahead, t.due})
	q.put(timedRange{behind, t.due})
	return taken
}

// floor returns the last range that does not sort after t, or the zero value.
func (s *rangeSet) floor(t timedRange) (found timedRange) {
	if b := s.blockFor(t); b != nil {
		for next := range b.all() {
			if next.compare(t) > 0 {
				break
			}
			found = *next
		}
	}
	return found
}
