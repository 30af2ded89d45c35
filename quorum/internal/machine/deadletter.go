package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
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
	count       uint64                  // all that are kept
}

// An Outgoing is a message on its way to other queues.
type Outgoing struct {
	Message entry.ID
	Verb    entry.Verb // of the action that sends it; 0 if it was dead-lettered, for Reason and at Time
	Reason  Reason
	Delayed bool // its route led through a delayed exchange
	Time    int64
}

// A PendingForward is an outgoing message with what the leader needs to know to send it.
type PendingForward struct {
	Outgoing
	Size     uint32 // about what it takes in the log
	Failures uint32 // of one that is moved
	Due      int64  // of a delayed one that is moved
}

// An outgoingRange is count outgoing messages with consecutive IDs, which are otherwise alike.
type outgoingRange struct {
	Outgoing
	count uint16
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
		q.store.release(r.id, r.count, &q.effects)
		return
	}
	q.counters.DeadLettered[reason] += uint64(r.count)
	q.store.markDeadLettered(r.id, r.count)
	o := &q.outbox
	o.count += uint64(r.count)
	if n := len(o.unaddressed); n > 0 {
		if last := &o.unaddressed[n-1]; last.Message+entry.ID(last.count) == r.id && last.Verb == 0 && last.Reason == reason && last.Time == q.now {
			last.count += r.count
			return
		}
	}
	o.unaddressed = append(o.unaddressed, outgoingRange{Outgoing{Message: r.id, Reason: reason, Time: q.now}, r.count})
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
		if chosen.Cycle {
			q.counters.Cycled++
		} else if len(chosen.Targets) == 0 && out.Verb == 0 {
			q.counters.Unroutable++
		}
		if len(chosen.Targets) == 0 {
			q.releaseOutgoing(out.Message, false)
		}
		for _, target := range chosen.Targets {
			out.Delayed = target.Delayed
			o.post(target.Queue, out)
		}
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
	for ; len(r.pending) > 0 && (r.committed < command.Through || command.Closed); r.pending = shift(r.pending) {
		out, arrived := r.pending[0], r.committed < command.Through
		if arrived {
			r.committed++
		} else if out.Verb == 0 {
			q.counters.Unroutable++
		}
		o.copies[out.Message]--
		if o.copies[out.Message] == 0 {
			delete(o.copies, out.Message)
			q.releaseOutgoing(out.Message, arrived)
		}
	}
	if command.Closed && command.Removed {
		o.routes = slices.Delete(o.routes, i, i+1)
	}
}

func (q *Queue) releaseOutgoing(id entry.ID, arrived bool) {
	q.outbox.count--
	if t, ok := q.outbox.moving[id]; ok {
		q.endMove(t, arrived)
	} else {
		q.store.release(id, 1, &q.effects)
	}
}

func (q *Queue) describeOutgoing(out Outgoing) PendingForward {
	p := PendingForward{Outgoing: out, Size: q.store.size(out.Message)}
	if out.Verb == entry.Move {
		t := q.outbox.moving[out.Message]
		p.Failures = t.failures
		if t.waitsAs() == Delayed { // a retry's back-off does not carry over to the target
			p.Due = t.due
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
