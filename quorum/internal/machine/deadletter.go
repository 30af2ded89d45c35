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
// sends the same letters under the same numbers, and a target takes each once.
type outbox struct {
	letters   []letters           // without targets yet, oldest first
	addressed uint64              // letters that have left that list
	routes    []*route            // sorted by target
	copies    map[entry.ID]uint32 // for each addressed letter, the targets that still lack it; for lookup only
	count     uint64              // all that are kept
}

// A Letter is a message that has died.
type Letter struct {
	Message entry.ID
	Size    uint32 // about what it takes in the log
	Reason  Reason
	Time    int64
	Delayed bool // its route led through a delayed exchange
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
	o := &q.outbox
	o.count += uint64(r.count)
	if n := len(o.letters); n > 0 {
		if last := &o.letters[n-1]; last.Message+entry.ID(last.count) == r.id && last.Reason == reason && last.Time == q.now {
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
			o.letters = o.letters[1:]
		}
		o.addressed++
		if way.Cycle {
			q.counters.Cycled++
		} else if len(way.Targets) == 0 {
			q.counters.Unroutable++
		}
		if len(way.Targets) == 0 {
			q.releaseLetter(letter.Message)
		}
		for _, target := range way.Targets {
			i, ok := o.findRoute(target.Queue)
			if !ok {
				o.routes = slices.Insert(o.routes, i, &route{target: target.Queue})
			}
			letter.Delayed = target.Delayed
			o.routes[i].pending = append(o.routes[i].pending, letter)
			o.addCopy(letter.Message)
		}
	}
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
	for ; len(r.pending) > 0 && (r.committed < command.Through || command.Gone); r.pending = r.pending[1:] {
		if r.committed++; r.committed > command.Through {
			q.counters.Unroutable++
		}
		id := r.pending[0].Message
		if o.copies[id]--; o.copies[id] == 0 {
			delete(o.copies, id)
			q.releaseLetter(id)
		}
	}
	if command.Gone {
		o.routes = slices.Delete(o.routes, i, i+1)
	}
}

func (q *Queue) releaseLetter(id entry.ID) {
	q.outbox.count--
	q.store.release(id, 1, &q.effects)
}

// Forwarding is the number of dead letters that are still kept.
func (q *Queue) Forwarding() uint64 { return q.outbox.count }

// Unaddressed lists the dead letters that should be given targets now, and the After of their Address.
func (q *Queue) Unaddressed() (after uint64, letters iter.Seq[Letter]) {
	return q.outbox.addressed, func(yield func(Letter) bool) {
		room := maxAddressed - len(q.outbox.copies)
		for _, run := range q.outbox.letters {
			for letter := run.Letter; letter.Message < run.Message+entry.ID(run.count); letter.Message++ {
				letter.Size = q.store.size(letter.Message)
				if room--; room < 0 || !yield(letter) {
					return
				}
			}
		}
	}
}

// Targets lists the queues that this one has a lane to, each with the number of letters that it is
// known to have committed.
func (q *Queue) Targets() iter.Seq2[uint64, uint64] {
	return func(yield func(target, committed uint64) bool) {
		for _, r := range q.outbox.routes {
			if !yield(r.target, r.committed) {
				return
			}
		}
	}
}

// Pending lists the letters for a target that are numbered above after, which must not be less than
// what Targets gives.
func (q *Queue) Pending(target, after uint64) iter.Seq[Letter] {
	return func(yield func(Letter) bool) {
		i, ok := q.outbox.findRoute(target)
		if !ok {
			return
		}
		r := q.outbox.routes[i]
		for _, letter := range r.pending[min(after-r.committed, uint64(len(r.pending))):] {
			if letter.Size = q.store.size(letter.Message); !yield(letter) {
				return
			}
		}
	}
}
