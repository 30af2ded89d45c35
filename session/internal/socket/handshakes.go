package amqp

import (
	"container/list"
	"errors"
	"sync"
	"time"
)

const (
	// The sockets that have not finished their handshake may be half as many as the clients, within this range.
	minStrangers, maxStrangers = 16, 1024
	// strangerGrace is how long one of them is safe from those who wait for its place. Clients that
	// dawdle thus cannot keep others out, and a crowd of honest ones cannot push each other out.
	strangerGrace = 2 * time.Second
)

var errCrowdedOut = errors.New("too slow in its handshake while others were waiting")

// A lobby holds the connections that have not been admitted.
type lobby struct {
	places chan struct{}

	mu      sync.Mutex
	waiting list.List // of *connection, oldest first
}

// enter waits for a place, and returns the function that gives it up.
func (l *lobby) enter(c *connection) (leave func()) {
	for placed := false; !placed; {
		select {
		case l.places <- struct{}{}:
			placed = true
		default:
			placed = l.awaitPlace()
		}
	}
	c.connectedAt = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.waiting.PushBack(c)
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(entry)
		<-l.places
	})
}

// awaitPlace takes a place if one comes free before the oldest's grace ends. Otherwise it turns that one out.
func (l *lobby) awaitPlace() bool {
	wait := strangerGrace
	l.mu.Lock()
	if entry := l.waiting.Front(); entry != nil {
		oldest := entry.Value.(*connection)
		if left := strangerGrace - time.Since(oldest.connectedAt); left > 0 {
			wait = left
		} else {
			l.waiting.Remove(entry)
			oldest.abort(errCrowdedOut)
			oldest.cut()
		}
	}
	l.mu.Unlock()
	select {
	case l.places <- struct{}{}:
		return true
	case <-time.After(wait):
		return false
	}
}
