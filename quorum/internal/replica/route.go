package replica

import (
	"errors"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

// A dead-letter exchange may lead to thousands of queues, and a letter waits as one copy for each. One entry
// stops adding copies at copiesPerEntry, and none are added while maxCopies wait.
const (
	copiesPerEntry = 16 << 10
	maxCopies      = 256 << 10
)

// routeOf finds where a letter goes. A queue that has closed is no target, though its record may still be there.
func (l *leader) routeOf(reader *Reader, view *router.View, record *router.Queue, letter machine.PendingForward) (route entry.Route, err error) {
	m, err := reader.message(letter.Message)
	if err != nil {
		return route, err
	}
	m.Modify(letter.Modified.Table())
	if letter.Verb == entry.Replay {
		if death, ok := m.LatestDeath(); ok {
			if q, err := view.Queue(record.Vhost, death.Queue, router.Owner{}); err == nil {
				route.Targets = []entry.Target{{Queue: uint64(q.ID)}}
			}
		}
		return route, nil
	}
	dead, err := deadLetter(m, record, letter)
	if err != nil || !record.Settings.DeadLetter {
		return route, err
	}
	properties, err := dead.RoutingProperties()
	if err != nil {
		return route, err
	}
	targets, _ := view.Route(record.Vhost, &dead, &properties, nil) // a missing exchange is no route
	for _, t := range targets {
		switch c := l.forwarders[t.Queue.ID]; {
		case c != nil && c.closed:
		case dead.Cycles(t.Queue.Name):
			route.Cycle = true
		default:
			route.Targets = append(route.Targets, entry.Target{Queue: uint64(t.Queue.ID), Delayed: t.Delayed})
		}
	}
	return route, nil
}

// mayAddress reports whether more letters may be given targets. The caller holds Replica.mu.
func (l *leader) mayAddress() bool {
	var copies int
	for link := range l.queue.Links() {
		copies += link.Pending
	}
	return copies < maxCopies && l.queue.OutboxHasRoom()
}

// findRoutes returns the routes of the first letters, as many as belong in one entry.
func (l *leader) findRoutes(view *router.View, record *router.Queue, letters []machine.PendingForward) (routes []entry.Route) {
	reader, copies := l.Reader(), 0
	for _, letter := range letters {
		route, err := l.routeOf(reader, view, record, letter)
		if errors.Is(err, ErrLost) {
			route.Lost = true
		} else if err != nil {
			l.logFault("a dead letter cannot be read", err)
			l.wakeIn(retryPause)
			break
		}
		routes, copies = append(routes, route), copies+len(route.Targets)
		if copies >= copiesPerEntry {
			break
		}
	}
	return routes
}

// addressDeadLetters routes the oldest dead letters that have no targets yet.
func (l *leader) addressDeadLetters(b *entry.Builder, view *router.View, record *router.Queue) {
	if !l.host.Leased() {
		l.wakeIn(retryPause)
		return
	}
	var letters []machine.PendingForward
	l.mu.Lock()
	after, unaddressed := l.queue.Unaddressed()
	if l.mayAddress() {
		letters = gather(unaddressed, batchLetters)
	}
	l.mu.Unlock()

	routes := l.findRoutes(view, record, letters)
	for i, route := range routes {
		if route.Lost {
			l.logLoss(letters[i].Message)
		}
	}
	if len(routes) > 0 {
		b.Add(&entry.Address{After: after, Routes: routes})
	}
}
