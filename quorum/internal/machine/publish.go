package machine

import "github.com/warrenmq/warren/quorum/internal/entry"

// publish takes a message, unless the queue is full and refuses it. size is what it takes in the log.
// checked says that its transaction has already been found to fit.
func (q *Queue) publish(l *lane, p *entry.Publish, id entry.ID, size int, checked bool) (accepted bool) {
	if p.History.Ticket.Batch != 0 {
		if store, confirm := q.redeem(p); !store {
			return confirm
		}
	}
	if !p.History.Restored && q.isDuplicate(p) {
		q.counters.Duplicates++
		return true
	}
	if !checked && !p.History.Restored && !q.hasCapacity(1, int64(p.BodyBytes)) {
		if l.name.Queue == 0 { // a dead letter is not refused: it waits at its source
			q.refuse(p, id, size)
		}
		return false
	}
	q.counters.Published++
	q.remember(p, id)
	if q.settings.Stream {
		q.stream.append(id, size, q.now)
		return true
	}
	q.store.add(id, p.BodyBytes, size)
	if p.History.Dead && p.History.Parked == entry.NotParked {
		q.restoreDeadLetter(messageRange{id: id, count: 1, priority: q.priority(p)}, Reason(p.History.Reason))
		return true
	}

	due := max(after(q.now, p.Delay), q.fromClock(p.DeliverAt))
	m := messageRange{id: id, count: 1, priority: q.priority(p), failures: p.History.Failures, expires: after(due, q.settings.MessageTTL)}
	if expires := q.fromClock(p.History.Expires); expires != 0 {
		m.expires, due = min(m.expires, expires), min(due, expires)
	}
	if p.HasTTL {
		m.expires = min(m.expires, after(due, p.TTL))
	}
	if p.History.Parked != entry.NotParked {
		q.restoreParked(m, &p.History)
		return true
	}
	if due > q.now {
		q.delay(timedRange{m, due})
		return true
	}
	if a := &q.arriving; a.count > 0 && a.id+entry.ID(a.count) == id && a.priority == m.priority && a.expires == m.expires && a.failures == m.failures {
		a.count++
	} else {
		q.flushArrivals()
		q.arriving = m
	}
	q.arrivedBytes += int64(p.BodyBytes)
	return true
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
// messages count: nothing else would bound them.
func (q *Queue) lacksRoom(count, bytes int64) bool {
	count += q.waiting() + int64(q.arriving.count)
	bytes += q.ready.bytes + q.delayed.bytes + q.retrying.bytes + q.parked.bytes + q.arrivedBytes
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

// fits reports whether there is capacity for all publishes of a transaction.
func (q *Queue) fits(b *entry.Batch) bool {
	var count, bytes int64
	for command := range b.Commands() {
		if p, ok := command.(*entry.Publish); ok && !q.isDuplicate(p) {
			count, bytes = count+1, bytes+int64(p.BodyBytes)
		}
	}
	return count == 0 || q.hasCapacity(count, bytes)
}

func (q *Queue) refuse(p *entry.Publish, id entry.ID, size int) {
	q.counters.Refused++
	if q.settings.Overflow == entry.RejectPublishDLX && q.settings.DeadLetter {
		q.counters.Published++
		q.store.add(id, p.BodyBytes, size)
		q.deadLetter(messageRange{id: id, count: 1, priority: q.priority(p)}, MaxLength)
	}
}
