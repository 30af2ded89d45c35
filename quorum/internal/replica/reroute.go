package replica

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// topologyPause is how often a queue with parked dead letters looks whether its exchanges have changed.
	topologyPause = 500 * time.Millisecond
	// After a step of a search that finds nothing, the leader rests this many times as long as the step took.
	searchRest = 9
)

// A routeSearch goes through the parked dead letters, a batch at a time, whenever their routes may have
// changed. It writes to the log only for those that have one now.
type routeSearch struct {
	view      *router.View // the latest that was compared with basis
	basis     routingBasis // at the start of the latest search
	running   bool
	after     entry.ParkedLetter // the last that it has looked at
	notBefore time.Time
}

// A routingBasis is all that the routes of a queue's dead letters depend on. Records are immutable, and an
// exchange's includes its bindings, so comparing their addresses finds every change.
type routingBasis struct {
	revision   uint64             // of the queue's settings
	exchanges  []*router.Exchange // all that exist and can be reached
	lastQueue  router.QueueID     // if the default exchange is among them
	unexamined uint64             // see machine.Queue.ParkedLetterCount
}

func (b routingBasis) equal(other routingBasis) bool {
	return b.revision == other.revision && b.lastQueue == other.lastQueue && b.unexamined == other.unexamined && slices.Equal(b.exchanges, other.exchanges)
}

func basisOf(view *router.View, record *router.Queue, unexamined uint64) routingBasis {
	b, seen := routingBasis{revision: record.Revision, unexamined: unexamined}, map[string]bool{}
	reach := func(name string) {
		if x, err := view.Exchange(record.Vhost, name); err == nil && !seen[name] {
			b.exchanges, seen[name] = append(b.exchanges, x), true
		}
	}
	if record.Settings.DeadLetter {
		reach(record.Settings.DeadLetterExchange)
	}
	for i := 0; i < len(b.exchanges); i++ {
		for binding := range b.exchanges[i].Bindings() {
			if binding.ToExchange {
				reach(binding.Destination)
			}
		}
		if alternate, ok := b.exchanges[i].Alternate(); ok {
			reach(alternate)
		}
	}
	if seen[""] {
		b.lastQueue = view.LastQueueID()
	}
	return b
}

// startIfDue starts a search if anything that matters has changed since the start of the last.
func (s *routeSearch) startIfDue(view *router.View, record *router.Queue, unexamined uint64) {
	if s.running || view == s.view && unexamined == s.basis.unexamined {
		return
	}
	basis := basisOf(view, record, unexamined)
	s.running = !basis.equal(s.basis) && len(basis.exchanges) > 0
	s.view, s.basis, s.after = view, basis, entry.ParkedLetter{}
}

// rerouteParked takes the search's next step, and reports whether that found a route.
func (l *leader) rerouteParked(b *entry.Builder, view *router.View, record *router.Queue) (found bool) {
	l.mu.Lock()
	count, unexamined := l.queue.ParkedLetterCount()
	l.mu.Unlock()
	s := &l.search
	if count == 0 {
		*s = routeSearch{}
		return false
	}
	l.wakeIn(topologyPause)
	if wait := time.Until(s.notBefore); wait > 0 {
		l.wakeIn(wait)
		return false
	}
	began := time.Now()
	s.startIfDue(view, record, unexamined)
	if !s.running || !l.host.Leased() {
		return false
	}
	letters, ok := l.nextParked()
	if !ok {
		return false
	}
	routes := l.findRoutes(view, record, letters)
	for i, route := range routes {
		s.after = letters[i].Name()
		if len(route.Targets) > 0 {
			b.Add(&entry.Reroute{Letter: s.after, Route: route})
			found = true
		}
	}
	s.running = len(letters) > 0
	if !found && len(routes) == len(letters) { // or else an entry or a failure brings the next turn
		rest := searchRest * time.Since(began)
		s.notBefore = time.Now().Add(rest)
		l.wakeIn(rest)
	}
	return found
}

// nextParked returns the letters of the search's next step. It is not ok while the outbox is full.
func (l *leader) nextParked() (letters []machine.PendingForward, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.mayAddress() {
		return nil, false
	}
	return gather(l.queue.ParkedLetters(l.search.after), batchLetters), true
}
