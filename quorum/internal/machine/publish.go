package machine

import (
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// publish takes a message, unless the queue is full and refuses it. size is what it takes in the log.
// checked says that its transaction has already been found to fit.
func (q *Queue) publish(l *lane, p *entry.Publish, id entry.ID, size int, checked bool) (accepted bool) {
	if p.History.Copy.Attempt != 0 {
		q.storeCopy(p, id, size)
		return true
	}
	if p.History.Ticket.Batch != 0 {
		if store, confirm := q.redeem(p); !store {
			return confirm
		}
	}
	if p.Link.Series != 0 {
		if store, confirm := q.redeemLinkTicket(p); !store {
			return confirm
		}
	}
	a := &q.arrival
	*a = arrival{*p, id, size, history.Step{Client: l.client, Queue: l.name.Queue}}
	if p.History.Story != "" && q.restoreSettled(a) {
		return true
	}
	// Under an ID, only the commit tells whether it is a duplicate: its like may have left by then.
	awaitsDecision := p.Prepared != entry.PreparedID{}
	if !p.History.Restored && !awaitsDecision && q.isDuplicate(p) {
		q.counters.Duplicates++
		q.turnAway(a, history.Duplicate)
		return true
	}
	prepares := q.preparing != nil || awaitsDecision
	if !checked && !p.History.Restored && (!q.hasCapacity(1, int64(p.BodyBytes)) || prepares && q.prepared.count >= MaxPrepared) {
		if l.name.Queue == 0 { // a dead letter is not refused: it waits at its source
			q.refuse(a)
		}
		return false
	}
	if prepares || !q.settings.Stream {
		q.storeArrival(a)
	}
	if prepares {
		q.prepare(*a)
	} else {
		q.admit(a)
	}
	return true
}

func (q *Queue) storeArrival(a *arrival) {
	q.store.add(a.id, a.BodyBytes, a.size)
	if q.retains() {
		q.past.keepEntry(q.index, q.entryBytes)
	}
}

// turnAway leaves a trace of a message that the queue does not take.
func (q *Queue) turnAway(a *arrival, why history.Kind) {
	if q.retains() {
		q.storeArrival(a)
		q.finish(a.messageRange(), history.Step{Kind: why, Client: a.from.Client})
	}
}

// notePublished counts a message that enters the queue, and starts its story.
func (q *Queue) notePublished(a *arrival) {
	q.counters.Published++
	if !q.retains() || q.retell(a) {
		return
	}
	step := a.from
	if a.History.Rewound {
		step.Kind = history.Rewound
	}
	q.note(a.messageRange(), step)
}

// admit lets a message enter the queue. Unless that is a stream, it has been stored.
func (q *Queue) admit(a *arrival) {
	retold := a.History.Story != "" && a.History.Dead
	q.notePublished(a)
	if retold {
		q.retold = a.id
		defer func() { q.retold = 0 }()
	}
	q.remember(&a.Publish, a.id)
	if q.settings.Stream {
		q.stream.append(a.id, a.size, q.now, q.index)
		return
	}
	q.setKey(a.id, a.OrderKey)
	m := messageRange{id: a.id, count: 1, priority: q.priority(&a.Publish)}
	if a.History.Dead && a.History.Parked == entry.NotParked {
		q.restoreDeadLetter(m, Reason(a.History.Reason))
		return
	}

	due := max(after(q.now, a.Delay), q.fromClock(a.DeliverAt))
	m.failures, m.expires = a.History.Failures, after(due, q.settings.MessageTTL)
	if expires := q.fromClock(a.History.Expires); expires != 0 {
		m.expires, due = min(m.expires, expires), min(due, expires)
	}
	if a.HasTTL {
		m.expires = min(m.expires, after(due, a.TTL))
	}
	q.noteArrival(m, due)
	// A restored message that was retrying, or parked in its place, holds its key again.
	wasRetrying := a.History.Parked == entry.NotParked && due > q.now && m.failures > 0
	if a.OrderKey != 0 && a.History.Restored && (a.History.Parked == entry.DefaultLimit || wasRetrying) {
		q.flushArrivals()
		m = q.givePlace(m)
	}
	switch {
	case a.History.Parked != entry.NotParked:
		q.restoreParked(m, &a.History)
	case due > q.now:
		q.delay(timedRange{m, due})
	case a.OrderKey != 0:
		q.flushArrivals()
		q.enqueue(m)
	default:
		q.gather(m, a.BodyBytes)
	}
}

// gather adds a message to those that are arriving, so that like ones become ready as one range.
func (q *Queue) gather(m messageRange, bodyBytes uint32) {
	if a := &q.arriving; a.count > 0 && a.id+entry.ID(a.count) == m.id && a.priority == m.priority && a.expires == m.expires && a.failures == m.failures {
		a.count++
	} else {
		q.flushArrivals()
		q.arriving = m
	}
	q.arrivedBytes += int64(bodyBytes)
}

func (q *Queue) flushArrivals() {
	q.enqueue(q.arriving)
	q.arriving, q.arrivedBytes = messageRange{}, 0
}

func (q *Queue) priority(p *entry.Publish) uint8 {
	if p.HasPriority {
		return min(p.Priority, q.settings.MaxPriority)
	}
	return min(q.settings.DefaultPriority, q.settings.MaxPriority)
}

// refuses reports whether so many more messages and bytes would be refused as things stand.
func (q *Queue) refuses(count, bytes int64) bool {
	return q.settings.Overflow != entry.DropHead && q.lacksRoom(count, bytes)
}

// lacksRoom reports whether so many more messages and bytes would be past the length limits. Delayed
// messages count: nothing else would bound them. So do prepared ones, whose commit cannot be refused.
func (q *Queue) lacksRoom(count, bytes int64) bool {
	count += q.waiting() + int64(q.arriving.count) + q.prepared.count
	bytes += q.ready.bytes + q.delayed.bytes + q.retrying.bytes + q.parked.bytes + q.arrivedBytes + q.prepared.bytes
	return !q.settings.Stream && q.exceeds(count, bytes)
}

// wouldDisplace reports whether taking the message would make the queue drop another.
func (q *Queue) wouldDisplace(p *entry.Publish) bool {
	if q.settings.Overflow != entry.DropHead || !q.lacksRoom(1, int64(p.BodyBytes)) {
		return false
	}
	q.advance() // waiting consumers may make room
	return q.lacksRoom(1, int64(p.BodyBytes))
}

func (q *Queue) hasCapacity(count, bytes int64) bool {
	if !q.refuses(count, bytes) {
		return true
	}
	q.advance() // waiting consumers may free capacity
	return !q.refuses(count, bytes)
}

// refuse dead-letters no prepared message, since nobody may see that without a commit.
func (q *Queue) refuse(a *arrival) {
	q.counters.Refused++
	if q.settings.Overflow != entry.RejectPublishDLX || !q.settings.DeadLetter || a.Prepared != (entry.PreparedID{}) {
		q.turnAway(a, history.Refused)
		return
	}
	q.storeArrival(a)
	q.notePublished(a)
	q.setKey(a.id, a.OrderKey) // it may yet be parked and released
	q.deadLetter(messageRange{id: a.id, count: 1, priority: q.priority(&a.Publish)}, MaxLength)
}
