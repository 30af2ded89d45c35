// Package connlimit bounds the connections of a port in such a way that idle ones cannot keep a new one out.
//
// A bound that only stops accepting lets whoever came first hold the port for as long as they like. A
// Limiter instead makes room: when it is full, it closes a connection on which the server waits for
// the client. The server says which those are, by the methods of Conn.
//
// Invariants:
//   - No more than the limit are open, besides exempt ones, and one in each call of Admit that waits.
//   - A busy connection is never closed to make room, and at most three quarters of the limit are busy.
package connlimit

import (
	"container/list"
	"context"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/work"
)

const (
	// A connection is safe for gracePerConnection times the number in its state. So whatever the limit, a
	// full port takes 4,000 new connections a second, which empties the kernel's backlog in one.
	gracePerConnection = 250 * time.Microsecond
	minGrace           = 10 * time.Millisecond

	// Parsed HTTP headers can take twenty times their size. So only maxVerbose idle connections at once
	// may send more than briefBytes, and each is safe from the others for verboseGrace.
	briefBytes   = 4 << 10
	maxVerbose   = 32
	verboseGrace = time.Second
)

// A Limiter bounds the connections of one or more listeners together.
type Limiter struct {
	limit int
	freed work.Signal // a connection has left the count, or the state verbose

	mu    sync.Mutex
	open  int
	conns [countedStates]list.List // of *Conn, in the order in which they entered the state
}

// New returns a Limiter for so many connections.
func New(limit int) *Limiter { return &Limiter{limit: max(limit, 1)} }

// Admit counts a connection that has just been accepted, once there is room for it. If ctx ends first,
// it closes the connection.
func (l *Limiter) Admit(ctx context.Context, accepted net.Conn) (*Conn, error) {
	c := &Conn{Conn: accepted, limiter: l}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	enter := func() bool {
		if l.open >= l.limit {
			return false
		}
		l.open++
		c.entry, c.since = l.conns[silent].PushBack(c), time.Now()
		return true
	}
	if err := l.makeRoom(ctx, enter, l.largestState); err != nil {
		_ = accepted.Close()
		return nil, err
	}
	return c, nil
}

// largestState is the one that gives up a connection. A flood thus pushes out its own kind, and not the
// few clients that have got further.
func (l *Limiter) largestState() (largest state, grace time.Duration) {
	for s := range busy {
		if l.conns[s].Len() > l.conns[largest].Len() {
			largest = s
		}
	}
	return largest, max(time.Duration(l.conns[largest].Len())*gracePerConnection, minGrace)
}

// makeRoom returns when enter has succeeded. Until then it closes the oldest connection of the state that
// choose names, each time that one's grace is over. Both functions are called with mu held.
func (l *Limiter) makeRoom(ctx context.Context, enter func() bool, choose func() (state, time.Duration)) error {
	entered := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return enter()
	}
	for wait := time.Duration(0); ctx.Err() == nil; wait = l.closeOverdue(choose) {
		round, cancel := context.WithTimeout(ctx, wait)
		err := l.freed.Await(round, entered)
		cancel()
		if err == nil {
			return nil
		}
	}
	return net.ErrClosed
}

// closeOverdue closes at most one connection, and returns how long to wait before looking again.
func (l *Limiter) closeOverdue(choose func() (state, time.Duration)) time.Duration {
	l.mu.Lock()
	s, grace := choose()
	var oldest *Conn
	if front := l.conns[s].Front(); front != nil {
		oldest = front.Value.(*Conn)
		grace -= time.Since(oldest.since)
	}
	if oldest == nil || grace > 0 {
		l.mu.Unlock()
		return grace
	}
	oldest.cancel() // from now on it cannot become busy
	l.mu.Unlock()
	_ = oldest.Close()
	return 0
}

// Listen returns a listener whose connections are of type *Conn, and count towards the limit.
func (l *Limiter) Listen(inner net.Listener) net.Listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &listener{Listener: inner, limiter: l, ctx: ctx, cancel: cancel}
}

type listener struct {
	net.Listener
	limiter *Limiter
	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn, err := l.limiter.Admit(l.ctx, accepted)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (l *listener) Close() error {
	l.cancel()
	return l.Listener.Close()
}
