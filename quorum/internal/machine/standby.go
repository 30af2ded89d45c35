package machine

import (
	"slices"
	"sort"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// following is the state of a queue that is a standby's copy of another. Its messages are where any would be, so
// they are counted, listed and backed up as usual. But nothing happens to them unless the source says so: none
// expires, falls due, is dropped for a limit or is dead-lettered. A stream's retention does go on.
//
// Invariant: every message of the queue is in exactly one of copies.
type following struct {
	entry.Follow
	through uint64 // the number of the latest copy
	index   uint64 // see entry.Reconcile

	// copies are in the order of their IDs. Those from current on are of the present source, and also in the order of their numbers.
	copies  []copyRange
	current int
	empty   int // the ranges that have no message any more
}

// A copyRange is messages that are consecutive both here and at the source. It has all that their ranges are sorted by.
type copyRange struct {
	number      uint64
	id          entry.ID
	place       uint64 // 0 while it is delayed or prepared, and then it has one message
	due         int64  // 0 unless it is delayed
	count, live uint16
	priority    uint8
}

func (r *copyRange) isPrepared() bool { return r.place == 0 && r.due == 0 }

// FollowedLink is the link whose copies the queue holds, or 0.
func (q *Queue) FollowedLink() uint64 {
	if q.following == nil {
		return 0
	}
	return q.following.Link
}

// follow replies with where the copy stands. It refuses a queue with messages of its own, which nothing here may destroy.
func (q *Queue) follow(c *entry.Follow) Reply {
	if q.following != nil && q.following.Link < c.Link {
		q.promote(entry.MakeID(q.index+1, 0))
	}
	f := q.following
	if f == nil {
		var held uint64
		for _, count := range q.Counts() {
			held += count
		}
		switch {
		case q.consumers.count > 0 || len(q.purged) > 0 || q.action.sweeping:
			return Reply{Result: InUse}
		case held > 0:
			return Reply{Result: NotEmpty, Messages: held}
		case c.Source == entry.Source{}:
			return Reply{}
		case q.stream.next > 0:
			return Reply{Result: Refused}
		}
		q.following = &following{Follow: *c}
		return Reply{}
	}
	switch {
	case c.Link < f.Link || c.Attempt < f.Attempt:
		return Reply{Result: ExclusiveUse}
	case c.Source == entry.Source{}:
		return Reply{}
	case c.Source != f.Source && q.settings.Stream:
		return Reply{Result: Refused} // its offsets cannot go back
	case c.Source != f.Source:
		f.through, f.index, f.current = 0, 0, len(f.copies)
	}
	f.Follow = *c
	return Reply{Messages: f.through, Consumers: f.index}
}

// promoteIfUsed ends the following before a command that only a client sends. Clients are kept out of a standby, so
// it has overtaken the leader's Promote. next is the first body that follows in the log.
func (q *Queue) promoteIfUsed(command entry.Command, next entry.ID) {
	switch c := command.(type) {
	case *entry.Publish:
		if c.History.Copy.Attempt == 0 {
			q.promote(next)
		}
	case *entry.Consume, *entry.Get, *entry.ReadAhead, *entry.Purge, *entry.Delete, *entry.Act, *entry.Decide, *entry.Prepare, *entry.Enlist:
		q.promote(next)
	}
}

// promote makes the copies the queue's own. A consumer of the source may have had any of them.
func (q *Queue) promote(next entry.ID) {
	q.flushArrivals()
	q.following, q.revival.seenBefore = nil, next
	q.lastUsed, q.deserted = q.now, false
	if q.parked.count > 0 {
		q.parked.unexamined++
	}
	q.wakeDue()
}

// storeCopy takes each of the source's messages once, and none from an attempt that has been replaced.
func (q *Queue) storeCopy(p *entry.Publish, id entry.ID, size int) {
	f, from := q.following, p.History.Copy
	if f == nil || from.Attempt != f.Attempt || from.Number <= f.through {
		return
	}
	f.through = from.Number
	a := &arrival{Publish: *p, id: id, size: size}
	published := min(q.fromClock(from.Published), q.now)
	if q.settings.Stream {
		q.notePublished(a)
		q.remember(p, id)
		q.stream.append(id, size, max(published, q.stream.latestTime()), q.index)
		return
	}
	q.storeArrival(a)
	r := copyRange{number: from.Number, id: id, count: 1, live: 1, priority: q.priority(p)}
	if p.Prepared != (entry.PreparedID{}) {
		q.prepare(*a)
		f.copies = append(f.copies, r)
		return
	}
	q.wakeCopies(published)
	q.admitCopy(a, &r, published)
	f.add(r)
	if was := &p.History; was.Parked != entry.NotParked {
		q.parkCopy(&f.copies[len(f.copies)-1], id, entry.Fate{Parked: was.Parked, Reason: was.Reason})
	}
}

func (f *following) add(r copyRange) {
	if n := len(f.copies); n > f.current {
		last := &f.copies[n-1]
		step := uint64(last.count)
		if last.live > 0 && last.place != 0 && r.place == last.place+step && r.number == last.number+step && r.id == last.id+entry.ID(step) && r.priority == last.priority {
			last.count, last.live = last.count+1, last.live+1
			return
		}
	}
	f.copies = append(f.copies, r)
}

// admitCopy is admit at the time at which the source took the message. It notes in r where that goes.
func (q *Queue) admitCopy(a *arrival, r *copyRange, at int64) {
	q.notePublished(a)
	q.remember(&a.Publish, a.id)
	q.setKey(a.id, a.OrderKey)
	due := q.fromClock(a.DeliverAt)
	start := max(due, q.now)
	m := messageRange{id: a.id, count: 1, priority: r.priority, failures: a.History.Failures, expires: after(start, q.settings.MessageTTL)}
	if a.HasTTL {
		m.expires = min(m.expires, after(start, a.TTL))
	}
	if expires := q.fromClock(a.History.Expires); expires != 0 {
		m.expires = expires
	}
	switch {
	case due > at:
		r.due = due
		q.delay(timedRange{m, due})
	case a.OrderKey != 0:
		q.flushArrivals()
		q.enqueue(m)
		r.place = q.ready.places
	default:
		q.gather(m, a.BodyBytes)
		r.place = q.ready.places + uint64(q.arriving.count)
	}
}

// wakeCopies makes ready what the source had made ready by a time, so that it is ahead of what came later, as it is there.
func (q *Queue) wakeCopies(by int64) {
	copies := q.following.copies
	for {
		t, ok := q.delayed.ranges.Min()
		if !ok || t.due > by || !q.spend(t.messageRange) {
			return
		}
		q.wakeCopy(&copies[sort.Search(len(copies), func(i int) bool { return copies[i].id >= t.id })], t)
	}
}

func (q *Queue) wakeCopy(r *copyRange, t timedRange) {
	q.flushArrivals()
	q.undelay(t)
	q.enqueue(t.messageRange)
	r.place, r.due = q.ready.places, 0
}

// sweep forgets the ranges that have no message, once they are many.
func (f *following) sweep() {
	if f.empty <= len(f.copies)/2 {
		return
	}
	isEmpty := func(r copyRange) bool { return r.live == 0 }
	f.current = len(slices.DeleteFunc(slices.Clone(f.copies[:f.current]), isEmpty))
	f.copies, f.empty = sweep(f.copies, isEmpty), 0
}

// latestTime is that of a stream's last message, or 0.
func (s *stream) latestTime() int64 {
	for _, list := range [][]Extent{s.tail, s.pages} {
		if len(list) > 0 {
			return list[len(list)-1].Time
		}
	}
	return 0
}

func (q *Queue) codeFollowing(c *codec.Coder) {
	if !c.Field(entry.TagFollowing, q.following != nil) {
		return
	}
	if c.Decoding() {
		q.following = new(following)
	}
	f := q.following
	codec.Uint(c, &f.Link, &f.Attempt, &f.through, &f.index)
	f.Source.Code(c)
	codec.Int(c, &f.current, &f.empty)
	codec.List(c, &f.copies, func(r *copyRange) {
		codec.Uint(c, &r.number, &r.place)
		codec.Uint(c, &r.id)
		codec.Int(c, &r.due)
		codec.Uint(c, &r.count, &r.live)
		codec.Uint(c, &r.priority)
	})
}
