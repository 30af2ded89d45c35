package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// maxAddressed bounds the dead letters that have targets and wait for them. The others stay in ranges.
const maxAddressed = 16384

// An outbox keeps dead letters until their targets have committed them. The leader first commits each
// message's targets here, which numbers it on this queue's lane to each. Any later leader therefore
// sends the same messages under the same numbers, and a target takes each once. Messages that an action
// moves or replays go the same way.
type outbox struct {
	unaddressed []outgoingRange         // without targets yet, oldest first
	addressed   uint64                  // messages that have left that list
	routes      []*route                // sorted by target
	copies      map[entry.ID]uint32     // for each addressed message, the targets that still lack it; for lookup only
	moving      map[entry.ID]timedRange // where the messages that an action sends came from; for lookup only
	arrived     map[entry.ID]bool       // those of copies that another target has already; for lookup only
	count       uint64                  // all that are kept
	rewinding   int                     // of those, the copies from the past
}

// An Outgoing is a message on its way to other queues.
type Outgoing struct {
	Message entry.ID
	Verb    entry.Verb // of the action that sends it; 0 if it was dead-lettered, for Reason and at Time
	Reason  Reason
	Delayed bool  // its route led through a delayed exchange
	Time    int64 // by the clock

	priority uint8  // of a dead letter, in case it is parked and then released
	size     uint32 // of a copy from the past, which the store does not have
}

// A PendingForward is an outgoing message with what the leader needs to know to send it.
type PendingForward struct {
	Outgoing
	Size     uint32 // about what it takes in the log
	Failures uint32 // of one that is moved
	Due      int64  // by the clock, of a delayed one that is moved
	Modified Modifications
}

// An outgoingRange is count outgoing messages with consecutive IDs, which are otherwise alike.
type outgoingRange struct {
	Outgoing
	count uint16
}

// next is the message that would continue the range.
func (r outgoingRange) next() Outgoing {
	r.Message += entry.ID(r.count)
	return r.Outgoing
}

// A route is this queue's lane to one target.
type route struct {
	target    uint64
	committed uint64     // messages that the target has
	pending   []Outgoing // numbered from committed+1
}

// deadLetter sends a range to the outbox, or drops it if the queue has no dead-letter exchange. The
// caller has taken it out of wherever it was.
func (q *Queue) deadLetter(r messageRange, reason Reason) {
	if !q.settings.DeadLetter {
		q.counters.Dropped[reason] += uint64(r.count)
		q.finish(r, dropped(reason))
		return
	}
	q.addToOutbox(r, reason)
}

func dropped(reason Reason) history.Step {
	return history.Step{Kind: history.Dropped, Detail: uint8(reason)}
}

// restoreDeadLetter takes a dead letter from a backup. If its exchange has gone since, it will be parked.
func (q *Queue) restoreDeadLetter(r messageRange, reason Reason) {
	if q.parks() {
		q.addToOutbox(r, reason)
	} else {
		q.deadLetter(r, reason)
	}
}

func (q *Queue) addToOutbox(r messageRange, reason Reason) {
	q.counters.DeadLettered[reason] += uint64(r.count)
	q.leaveLine(r)
	q.note(r, history.Step{Kind: history.DeadLettered, Detail: uint8(reason)})
	q.store.markDeadLettered(r.id, r.count)
	o := &q.outbox
	o.count += uint64(r.count)
	out := Outgoing{Message: r.id, Reason: reason, Time: q.toClock(q.now)}
	if q.parks() {
		out.priority = r.priority
	}
	if n := len(o.unaddressed); n > 0 && o.unaddressed[n-1].next() == out {
		o.unaddressed[n-1].count += r.count
		return
	}
	o.unaddressed = append(o.unaddressed, outgoingRange{out, r.count})
}

func (o *outbox) findRoute(target uint64) (int, bool) {
	return slices.BinarySearchFunc(o.routes, target, func(r *route, target uint64) int { return cmp.Compare(r.target, target) })
}

func (q *Queue) address(command *entry.Address) {
	o := &q.outbox
	if command.After != o.addressed {
		return
	}
	for _, chosen := range command.Routes {
		if len(o.unaddressed) == 0 {
			return
		}
		first := &o.unaddressed[0]
		out := first.Outgoing
		first.Message, first.count = first.Message+1, first.count-1
		if first.count == 0 {
			o.unaddressed = shift(o.unaddressed)
		}
		o.addressed++
		q.send(out, chosen)
	}
}

// send posts a message of the outbox to the targets of its route. With none, it leaves the outbox.
func (q *Queue) send(out Outgoing, chosen entry.Route) {
	if len(chosen.Targets) == 0 && out.Verb == 0 && !chosen.Lost && q.keepsLetter(out) {
		why := entry.NoRoute
		if chosen.Cycle {
			why = entry.Cycle
		}
		q.outbox.count--
		q.parkLetter(out, why)
		return
	}
	if chosen.Cycle {
		q.counters.Cycled++
	} else if len(chosen.Targets) == 0 && out.Verb == 0 {
		q.counters.Unroutable++
	}
	if len(chosen.Targets) == 0 {
		q.releaseOutgoing(out, false)
	}
	for _, target := range chosen.Targets {
		out.Delayed = target.Delayed
		q.outbox.post(target.Queue, out)
	}
}

// shift drops the first item of a list, and its memory with the last.
func shift[T any](list []T) []T {
	if len(list) == 1 {
		return nil
	}
	return list[1:]
}

// post gives a message the next number on the lane to a target.
func (o *outbox) post(target uint64, out Outgoing) {
	i, ok := o.findRoute(target)
	if !ok {
		o.routes = slices.Insert(o.routes, i, &route{target: target})
	}
	o.routes[i].pending = append(o.routes[i].pending, out)
	o.addCopy(out.Message)
}

func (o *outbox) addCopy(id entry.ID) {
	if o.copies == nil {
		o.copies = map[entry.ID]uint32{}
	}
	o.copies[id]++
}

func (q *Queue) forwarded(command *entry.Forwarded) {
	o := &q.outbox
	i, ok := o.findRoute(command.Target)
	if !ok {
		return
	}
	r := o.routes[i]
	var declined []Outgoing // dead letters that only made way for a move to be called back
	for ; len(r.pending) > 0 && r.committed < command.Through; r.pending = shift(r.pending) {
		r.committed++
		out := r.pending[0]
		refused := slices.ContainsFunc(command.Refused, func(s entry.Span) bool { return s.First <= r.committed && r.committed <= s.Last })
		switch {
		case !refused:
			q.endCopy(out, true)
		case out.Verb == 0:
			declined = append(declined, out)
		default:
			q.action.meetFullTarget()
			q.endCopy(out, false)
		}
	}
	r.pending = append(r.pending, declined...)
	if !command.Closed {
		return
	}
	for _, out := range r.pending {
		if out.Verb.HasTarget() {
			q.action.loseTarget()
		}
		q.endCopy(out, false)
	}
	r.pending = nil
	if command.Removed {
		o.routes = slices.Delete(o.routes, i, i+1)
	}
}

// endCopy notes that one target has a message, or will never have it. After the last, the message leaves the
// outbox. A dead letter that none of them has is parked, and so goes on if its route leads anywhere else.
func (q *Queue) endCopy(out Outgoing, arrived bool) {
	o, id := &q.outbox, out.Message
	if !q.parks() && !arrived && out.Verb == 0 {
		q.counters.Unroutable++
	}
	o.copies[id]--
	if o.copies[id] > 0 {
		if arrived && q.parks() {
			o.markArrived(id)
		}
		return
	}
	arrived = arrived || o.arrived[id]
	delete(o.copies, id)
	delete(o.arrived, id)
	if arrived || out.Verb != 0 || !q.parks() {
		q.releaseOutgoing(out, arrived)
		return
	}
	q.parked.unexamined++
	q.send(out, entry.Route{})
}

func (o *outbox) markArrived(id entry.ID) {
	if o.arrived == nil {
		o.arrived = map[entry.ID]bool{}
	}
	o.arrived[id] = true
}

func (q *Queue) releaseOutgoing(out Outgoing, arrived bool) {
	q.outbox.count--
	letter := messageRange{id: out.Message, count: 1}
	switch {
	case out.Verb == entry.Rewind:
		q.endRewind(arrived)
	case out.Verb != 0:
		q.endMove(q.outbox.moving[out.Message], arrived)
	case arrived:
		q.finish(letter, history.Step{Kind: history.Forwarded})
	default:
		q.finish(letter, history.Step{Kind: history.Unroutable})
	}
}

// inTransit is the number of messages that the action has on their way.
func (o *outbox) inTransit() int { return len(o.moving) + o.rewinding }

func (q *Queue) describeOutgoing(out Outgoing) PendingForward {
	if out.Verb == entry.Rewind {
		return PendingForward{Outgoing: out, Size: out.size, Failures: 1} // which flags it as redelivered
	}
	p := PendingForward{Outgoing: out, Size: q.store.size(out.Message), Modified: q.store.modified.of(out.Message)}
	if out.Verb == entry.Move {
		t := q.outbox.moving[out.Message]
		p.Failures = t.portableFailures()
		switch t.state() {
		case Delayed: // a retry's back-off does not carry over to the target
			p.Due = q.toClock(t.due)
		case Parked:
			p.Failures = t.failuresAfterParking()
		}
	}
	return p
}

// Forwarding is the number of messages in the outbox.
func (q *Queue) Forwarding() uint64 { return q.outbox.count }

// Unaddressed lists the dead letters that should be given targets now, and the After of their Address.
func (q *Queue) Unaddressed() (after uint64, list iter.Seq[PendingForward]) {
	return q.outbox.addressed, func(yield func(PendingForward) bool) {
		capacity := maxAddressed - len(q.outbox.copies)
		for _, r := range q.outbox.unaddressed {
			for out := r.Outgoing; out.Message < r.Message+entry.ID(r.count); out.Message++ {
				capacity--
				if capacity < 0 || !yield(q.describeOutgoing(out)) {
					return
				}
			}
		}
	}
}

// A Link is where this queue's lane to a target stands.
type Link struct {
	Target    uint64
	Committed uint64 // messages that the target is known to have
	Pending   int
}

// Links lists the queues that this one has a lane to.
func (q *Queue) Links() iter.Seq[Link] {
	return func(yield func(Link) bool) {
		for _, r := range q.outbox.routes {
			if !yield(Link{r.target, r.committed, len(r.pending)}) {
				return
			}
		}
	}
}

// Pending lists the messages for a target that are numbered above after, which must not be less than
// its link's Committed.
func (q *Queue) Pending(target, after uint64) iter.Seq[PendingForward] {
	return func(yield func(PendingForward) bool) {
		i, ok := q.outbox.findRoute(target)
		if !ok {
			return
		}
		r := q.outbox.routes[i]
		for _, out := range r.pending[min(after-r.committed, uint64(len(r.pending))):] {
			if !yield(q.describeOutgoing(out)) {
				return
			}
		}
	}
}
