package machine

import (
	"iter"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// parked holds the messages that the queue has nowhere to put. They are not delivered, hold nothing up,
// and count toward the length limits.
//
// Each is a range of its own. Those that passed the default delivery limit keep their place and their TTL, and
// have no due time, so they sort first. Dead letters follow, with the time of their death as their due time.
type parked struct {
	ranges       *rangeSet
	count, bytes int64
	byReason     [entry.ParkReasons]int64
	// unexamined counts the dead letters that were ever parked although no leader had just found them
	// without a route. When it changes, the leader looks for routes again.
	unexamined uint64
}

// parks reports whether the queue has left behind the rules under which it dropped what had nowhere to go.
func (q *Queue) parks() bool { return q.settings.Rules >= entry.ParkingRules }

// isParkedLetter reports whether the range is a parked dead letter.
func (m marks) isParkedLetter() bool {
	return m.parkedFor == entry.NoRoute || m.parkedFor == entry.Cycle
}

// park takes a range that has its marks, and is nowhere else. To de-duplication it has left the queue, so
// that publishing it again is no duplicate of a message that nobody will get.
func (q *Queue) park(t timedRange) {
	q.store.markDeadLettered(t.id, t.count)
	q.tallyParked(t, 1)
	q.parked.ranges.Set(t)
}

// unpark is the inverse of park. The range keeps its marks.
func (q *Queue) unpark(t timedRange) {
	q.tallyParked(t, -1)
	q.parked.ranges.Delete(t)
}

func (q *Queue) tallyParked(t timedRange, sign int64) {
	q.noteParking(t, sign)
	p := &q.parked
	p.count += sign * int64(t.count)
	p.byReason[t.parkedFor] += sign * int64(t.count)
	p.bytes += sign * q.store.bodyBytes(t.id, t.count)
}

// passDeliveryLimit deals with a message that has come back too often.
func (q *Queue) passDeliveryLimit(m messageRange) {
	if !q.settings.DeliveryLimitIsDefault || q.settings.DeadLetter {
		q.deadLetter(m, DeliveryLimit)
		return
	}
	m.parkedFor = entry.DefaultLimit
	q.note(m, history.Step{Kind: history.Parked, Detail: uint8(m.parkedFor)})
	q.park(timedRange{messageRange: m})
}

// keepsLetter reports whether a dead letter that has nowhere to go is to be parked. One that died for want of room
// is not while there is still none, or a queue that dead-letters its overflow would grow without bound.
func (q *Queue) keepsLetter(out Outgoing) bool {
	if !q.parks() || q.settings.DeadLetterAtMostOnce || q.closed != NotClosed {
		return false
	}
	return out.Reason != MaxLength || !q.refuses(1, q.store.bodyBytes(out.Message, 1))
}

// parkLetter parks a dead letter that is not, or no longer, in the outbox.
func (q *Queue) parkLetter(out Outgoing, why entry.ParkReason) {
	q.counters.LettersParked++
	m := messageRange{id: out.Message, count: 1, expires: never, priority: out.priority, marks: marks{parkedFor: why, diedOf: out.Reason}}
	q.note(m, history.Step{Kind: history.Parked, Detail: uint8(why)})
	q.park(timedRange{m, max(out.Time, 1)})
}

// restoreParked parks a message that was parked when its backup was taken.
func (q *Queue) restoreParked(m messageRange, was *entry.History) {
	if was.Parked == entry.DefaultLimit {
		m.parkedFor, m.suspect = entry.DefaultLimit, true
		q.park(timedRange{messageRange: m})
		return
	}
	reason := Reason(was.Reason)
	q.counters.DeadLettered[reason]++
	q.parked.unexamined++
	q.parkLetter(Outgoing{Message: m.id, Reason: reason, Time: q.toClock(q.now), priority: m.priority}, was.Parked)
}

// failuresAfterParking is the count with which a parked message starts again. One that a consumer has
// had stays marked as redelivered.
func (r messageRange) failuresAfterParking() uint32 {
	if r.isParkedLetter() && r.diedOf != Rejected && r.diedOf != DeliveryLimit {
		return 0
	}
	return 1
}

// releaseParked makes ready a range that has been unparked. A dead letter goes last, and gets the queue's TTL anew.
func (q *Queue) releaseParked(r messageRange) {
	if r.isParkedLetter() {
		r.expires = after(q.now, q.settings.MessageTTL)
	}
	r.failures = r.failuresAfterParking()
	r.marks = marks{suspect: r.suspect}
	q.store.unmarkDeadLettered(r.id, r.count)
	q.enqueue(r)
}

func (q *Queue) expireParked() {
	for {
		r, ok := q.parked.ranges.FirstToExpire()
		if !ok || r.expires > q.now || !q.spend(r) {
			return
		}
		q.unpark(timedRange{messageRange: r})
		q.deadLetter(r, Expired)
	}
}

// dropParked is dropHead for the parked messages. They go before any that is ready: they are as good as
// always older, and a queue full of them would otherwise drop every message that comes.
func (q *Queue) dropParked() {
	for q.parked.count > 0 && q.overLimit() {
		t, _ := q.parked.ranges.Min()
		if !q.spend(t.messageRange) {
			return
		}
		q.unpark(t)
		if t.isParkedLetter() {
			q.counters.Dropped[MaxLength]++
			q.finish(t.messageRange, dropped(MaxLength))
		} else {
			q.deadLetter(t.messageRange, MaxLength)
		}
	}
}

// keepsAside reports whether the queue has messages that are parked, prepared or on their way to another. Nobody has
// agreed to lose those, so no deletion that depends on a condition takes place meanwhile.
func (q *Queue) keepsAside() bool {
	return q.parks() && (q.parked.count > 0 || q.outbox.count > 0) || q.prepared.count > 0 || q.InDoubt(never)
}

func rangeOf(letter entry.ParkedLetter) timedRange {
	return timedRange{messageRange{id: letter.Message, priority: letter.Priority}, max(letter.Time, 1)}
}

func (q *Queue) reroute(command *entry.Reroute) {
	var t timedRange
	want := rangeOf(command.Letter)
	q.parked.ranges.Ascend(want, func(first timedRange) bool { t = first; return false })
	if !t.isParkedLetter() || t.compare(want) != 0 || len(command.Route.Targets) == 0 {
		return
	}
	q.unpark(t)
	q.counters.LettersResent++
	q.outbox.count++
	q.send(t.outgoing(), command.Route)
}

// outgoing returns a parked dead letter as it was in the outbox.
func (t timedRange) outgoing() Outgoing {
	return Outgoing{Message: t.id, Reason: t.diedOf, Time: t.due, priority: t.priority}
}

// Name is what Reroute and ParkedLetters know a parked dead letter by.
func (o Outgoing) Name() entry.ParkedLetter {
	return entry.ParkedLetter{Time: o.Time, Priority: o.priority, Message: o.Message}
}

// ParkedLetterCount is the number of parked dead letters. unexamined changes when one is parked for which a
// route may exist although the topology has not changed.
func (q *Queue) ParkedLetterCount() (count, unexamined uint64) {
	if q.following != nil {
		return 0, q.parked.unexamined // they are the source's to send on
	}
	return uint64(q.parked.count - q.parked.byReason[entry.DefaultLimit]), q.parked.unexamined
}

// ParkedLetters lists the parked dead letters that follow the given one, or all for the zero value, in the
// order of their deaths. It lists no more than the outbox has room for.
func (q *Queue) ParkedLetters(after entry.ParkedLetter) iter.Seq[PendingForward] {
	return func(yield func(PendingForward) bool) {
		from, room := rangeOf(after), maxAddressed-len(q.outbox.copies)
		from.id++
		if after == (entry.ParkedLetter{}) {
			from.priority = topPriority
		}
		q.parked.ranges.Ascend(from, func(t timedRange) bool {
			room--
			return room >= 0 && yield(q.describeOutgoing(t.outgoing()))
		})
	}
}

// OutboxHasRoom reports whether another dead letter may be given its targets.
func (q *Queue) OutboxHasRoom() bool { return len(q.outbox.copies) < maxAddressed }
