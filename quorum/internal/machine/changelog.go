package machine

import (
	"slices"
	"sort"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// maxChanges bounds each list of a changeLog. At the bound its older half goes.
	maxChanges = 32 << 10
	// A changeLog keeps what has been read for changeMemory at least, for the sake of a second standby. It is dropped
	// when no standby has asked about the queue for watchTimeout.
	changeMemory = int64(5 * time.Second / time.Microsecond)
	watchTimeout = int64(30 * time.Second / time.Microsecond)
)

// A changeLog has what has lately happened to a queue that a standby reads, so that a read need not look at the rest
// of the queue. It is no part of the replicated state, and only saves work: without it, a read gives the same result.
type changeLog struct {
	since    uint64 // changes has all that later entries did
	changes  []change
	arrivals []timedRange       // as they entered the queue
	parked   map[entry.ID]marks // all that are parked now

	askedAt, trimmedAt int64  // by the clock
	trimTo             uint64 // the entry that was the last at trimmedAt
}

// A change is messages that have left, or were parked, released or committed.
type change struct {
	index     uint64
	id        entry.ID
	count     uint16
	forwarded bool // they left for another queue
}

// watched returns the queue's changeLog, or nil if no standby reads it.
func (q *Queue) watched() *changeLog {
	if q.changes != nil && q.toClock(q.now)-q.changes.askedAt > watchTimeout {
		q.changes = nil
	}
	return q.changes
}

// KeepChanges says that a standby is still there at a time of the clock.
func (q *Queue) KeepChanges(now int64) {
	if q.changes != nil {
		q.changes.askedAt = now
	}
}

// watch starts the changeLog, or trims it for a standby that has had all up to an entry.
func (q *Queue) watch(now int64, had uint64) *changeLog {
	log := q.changes
	if log == nil {
		log = &changeLog{since: q.index, parked: map[entry.ID]marks{}, trimmedAt: now}
		q.parked.ranges.Scan(func(t timedRange) bool { log.parked[t.id] = t.marks; return true })
		q.changes = log
	}
	log.askedAt = now
	if now-log.trimmedAt > changeMemory {
		log.forget(min(log.trimTo, had))
		log.arrivals = sweep(log.arrivals, func(t timedRange) bool { return t.id.Index() <= log.since })
		log.trimmedAt, log.trimTo = now, q.index
	}
	return log
}

func (log *changeLog) forget(through uint64) {
	log.changes, log.since = slices.Clone(log.after(through)), max(log.since, through)
}

func (log *changeLog) after(index uint64) []change {
	return log.changes[sort.Search(len(log.changes), func(i int) bool { return log.changes[i].index > index }):]
}

// countAfter counts the messages of the changes after an entry.
func (log *changeLog) countAfter(index uint64) (count int) {
	for _, c := range log.after(index) {
		count += int(c.count)
	}
	return count
}

// covers reports whether the log has all that came after an entry.
func (log *changeLog) covers(index uint64) bool { return index != 0 && index >= log.since }

func (q *Queue) noteChange(r messageRange, forwarded bool) {
	log := q.watched()
	if log == nil {
		return
	}
	delete(log.parked, r.id)
	if n := len(log.changes); n > 0 {
		if last := &log.changes[n-1]; last.index == q.index && last.forwarded == forwarded && last.id+entry.ID(last.count) == r.id {
			last.count += r.count
			return
		}
	}
	log.changes = append(log.changes, change{q.index, r.id, r.count, forwarded})
	if len(log.changes) > maxChanges {
		log.forget(log.changes[maxChanges/2].index)
	}
}

// noteParking is for a message that is parked, or with a sign of -1 is so no longer.
func (q *Queue) noteParking(t timedRange, sign int64) {
	q.noteChange(t.messageRange, false)
	if q.changes != nil && sign > 0 {
		q.changes.parked[t.id] = t.marks
	}
}

func (q *Queue) noteArrival(m messageRange, due int64) {
	log, t := q.watched(), timedRange{messageRange: m}
	if log == nil {
		return
	}
	if due > q.now {
		t.due = due
	}
	if n := len(log.arrivals); n > 0 {
		if last := &log.arrivals[n-1]; last.id+entry.ID(last.count) == t.id && last.due == t.due && last.expires == t.expires && last.failures == t.failures {
			last.count++
			return
		}
	}
	if len(log.arrivals) == maxChanges {
		log.arrivals = slices.Delete(log.arrivals, 0, maxChanges/2)
	}
	log.arrivals = append(log.arrivals, t)
}
