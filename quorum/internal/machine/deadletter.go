package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// maxAddressed bounds the dead letters that have targets and wait for them. The others stay in runs.
const maxAddressed = 16384

// An outbox keeps dead letters until their targets have committed them. The leader first commits each
// letter's targets here, which numbers it on this queue's lane to each. Any later leader therefore
// sends the same letters under the same numbers, and a target takes each once. Messages that an action
// moves or replays go the same way.
type outbox struct {
	letters   []letters           // without targets yet, oldest first
	addressed uint64              // letters that have left that list
	routes    []*route            // sorted by target
	copies    map[entry.ID]uint32 // for each addressed letter, the targets that still lack it; for lookup only
	moving    map[entry.ID]timed  // where the letters that an action sends came from; for lookup only
	count     uint64              // all that are kept
}

// A Letter is a message on its way to other queues.
type Letter struct {
	Message entry.ID
	Verb    entry.Verb // of the action that sends it; 0 if it has died, for Reason and at Time
	Reason  Reason
	Delayed bool // its route led through a delayed exchange
	Time    int64
}

// A Parcel is a letter with what the leader needs to know to send it.
type Parcel struct {
	Letter
	Size     uint32 // about what it takes in the log
	Failures uint32 // of one that is moved
	Due      int64  // of a delayed one that is moved
}

// letters is a run of them.
type letters struct {
	Letter
	count uint16
}

// A route is this queue's lane to one target.
type route struct {
	target    uint64
	committed uint64   // letters that the target has
	pending   []Letter // numbered from committed+1
}

// kill gives up a run that is in no other place.
func (q *Queue) kill(r run, reason Reason) {
	if !q.settings.DeadLetter {
		q.counters.Dropped[reason] += uint64(r.count)
		q.store.release(r.id, r.count, &q.effects)
		return
	}
	q.counters.DeadLettered[reason] += uint64(r.count)
	q.store.bury(r.id, r.count)
	o := &q.outbox
	o.count += uint64(r.count)
	if n := len(o.letters); n > 0 {
		if last := &o.letters[n-1]; last.Message+entry.ID(last.count) == r.id && last.Verb == 0 && last.Reason == reason && last.Time == q.now {
			last.count += r.count
			return
		}
	}
	o.letters = append(o.letters, letters{Letter{Message: r.id, Reason: reason, Time: q.now}, r.count})
}

func (o *outbox) findRoute(target uint64) (int, bool) {
	return slices.BinarySearchFunc(o.routes, target, func(r *route, target uint64) int { return cmp.Compare(r.target, target) })
}

func (q *Queue) address(command *entry.Address) {
	o := &q.outbox
	if command.After != o.addressed {
		return
	}
	for _, way := range command.Routes {
		if len(o.letters) == 0 {
			return
		}
		first := &o.letters[0]
		letter := first.Letter
		if first.Message, first.count = first.Message+1, first.count-1; first.count == 0 {
			o.letters = shift(o.letters)
		}
		o.addressed++
		if way.Cycle {
			q.counters.Cycled++
		} else if len(way.Targets) == 0 && letter.Verb == 0 {
			q.counters.Unroutable++
		}
		if len(way.Targets) == 0 {
			q.releaseLetter(letter.Message, false)
		}
		for _, target := range way.Targets {
			letter.Delayed = target.Delayed
			o.post(target.Queue, letter)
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

// post gives a letter the next number on the lane to a target.
func (o *outbox) post(target uint64, letter Letter) {
	i, ok := o.findRoute(target)
	if !ok {
		o.routes = slices.Insert(o.routes, i, &route{target: target})
	}
	o.routes[i].pending = append(o.routes[i].pending, letter)
	o.addCopy(letter.Message)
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
		letter, arrived := r.pending[0], r.committed < command.Through
		if arrived {
			r.committed++
		} else if letter.Verb == 0 {
			q.counters.Unroutable++
		}
		if o.copies[letter.Message]--; o.copies[letter.Message] == 0 {
			delete(o.copies, letter.Message)
			q.releaseLetter(letter.Message, arrived)
		}
	}
	if command.Closed && command.Removed {
		o.routes = slices.Delete(o.routes, i, i+1)
	}
}

func (q *Queue) releaseLetter(id entry.ID, arrived bool) {
	q.outbox.count--
	if t, ok := q.outbox.moving[id]; ok {
		q.endMove(t, arrived)
	} else {
		q.store.release(id, 1, &q.effects)
	}
}

func (q *Queue) parcel(letter Letter) Parcel {
	p := Parcel{Letter: letter, Size: q.store.size(letter.Message)}
	if letter.Verb == entry.Move {
		t := q.outbox.moving[letter.Message]
		if p.Failures = t.failures; t.waitsAs() == Delayed { // a back-off is this queue's own affair
			p.Due = t.due
		}
	}
	return p
}

// Forwarding is the number of letters that are still kept.
func (q *Queue) Forwarding() uint64 { return q.outbox.count }

// Unaddressed lists the dead letters that should be given targets now, and the After of their Address.
func (q *Queue) Unaddressed() (after uint64, letters iter.Seq[Parcel]) {
	return q.outbox.addressed, func(yield func(Parcel) bool) {
		room := maxAddressed - len(q.outbox.copies)
		for _, run := range q.outbox.letters {
			for letter := run.Letter; letter.Message < run.Message+entry.ID(run.count); letter.Message++ {
				if room--; room < 0 || !yield(q.parcel(letter)) {
					return
				}
			}
		}
	}
}

// A Link is where this queue's lane to a target stands.
type Link struct {
	Target    uint64
	Committed uint64 // letters that the target is known to have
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

// Pending lists the letters for a target that are numbered above after, which must not be less than
// its link's Committed.
func (q *Queue) Pending(target, after uint64) iter.Seq[Parcel] {
	return func(yield func(Parcel) bool) {
		i, ok := q.outbox.findRoute(target)
		if !ok {
			return
		}
		r := q.outbox.routes[i]
		for _, letter := range r.pending[min(after-r.committed, uint64(len(r.pending))):] {
			if !yield(q.parcel(letter)) {
				return
			}
		}
	}
}
