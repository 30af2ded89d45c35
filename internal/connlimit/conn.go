package connlimit

import (
	"container/list"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

type state uint8

// A connection in a state before busy may be closed to make room.
const (
	silent       state = iota // it has never sent a byte
	idle                      // it is between requests, or has not logged in
	verbose                   // idle, and allowed to send more than briefBytes
	transferring              // it has logged in, and the server waits for it to send or to read
	busy                      // the server works for it
	countedStates
)

// A Conn is a connection that a Limiter counts until it is closed.
type Conn struct {
	net.Conn
	limiter *Limiter
	ctx     context.Context
	cancel  context.CancelFunc
	exempt  atomic.Bool

	// The limiter's mutex guards the rest.
	state     state
	entry     *list.Element // in the list of its state; nil once it is no longer counted
	since     time.Time     // when it entered the state
	readBytes int           // since then
}

// Context ends when the connection is closed.
func (c *Conn) Context() context.Context { return c.ctx }

// MarkBusy keeps the connection from being closed to make room. It fails if too many are busy already,
// or if the connection is closed.
func (c *Conn) MarkBusy() bool {
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.ctx.Err() != nil || c.state != busy && l.conns[busy].Len() >= max(l.limit*3/4, 1) {
		return false
	}
	c.enter(busy)
	return true
}

// MarkTransferring says that the server waits for a client that has logged in.
func (c *Conn) MarkTransferring() { c.mark(transferring) }

// MarkIdle says that the server waits for the next request.
func (c *Conn) MarkIdle() { c.mark(idle) }

func (c *Conn) mark(s state) {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.enter(s)
}

// enter needs the limiter's mutex.
func (c *Conn) enter(next state) {
	if c.entry == nil {
		return
	}
	l := c.limiter
	l.conns[c.state].Remove(c.entry)
	if c.state == verbose {
		l.freed.Notify()
	}
	c.state, c.entry, c.since, c.readBytes = next, l.conns[next].PushBack(c), time.Now(), 0
}

// Exempt stops counting the connection, whose number something else must bound from now on.
func (c *Conn) Exempt() {
	c.exempt.Store(true)
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.entry != nil {
		l.conns[c.state].Remove(c.entry)
		c.entry = nil
		l.open--
		l.freed.Notify()
	}
}

// Read waits its turn if the connection is idle and has already sent more than a brief request.
func (c *Conn) Read(p []byte) (int, error) {
	if c.exempt.Load() {
		return c.Conn.Read(p)
	}
	l := c.limiter
	l.mu.Lock()
	allowed := c.allowRead()
	l.mu.Unlock()
	if !allowed {
		if err := l.makeRoom(c.ctx, c.allowRead, func() (state, time.Duration) { return verbose, verboseGrace }); err != nil {
			return 0, err
		}
	}

	n, err := c.Conn.Read(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.state == silent && n > 0 {
		c.enter(idle)
	}
	c.readBytes += n
	return n, err
}

// allowRead makes the connection verbose if that is needed and there is room. It needs the limiter's mutex.
func (c *Conn) allowRead() bool {
	if c.state != idle || c.readBytes < briefBytes {
		return true
	}
	if c.limiter.conns[verbose].Len() >= maxVerbose {
		return false
	}
	c.enter(verbose)
	return true
}

// Close frees the connection's place.
func (c *Conn) Close() error {
	c.cancel()
	err := c.Conn.Close()
	c.Exempt()
	return err
}

// CloseWrite is for net/http. Without it, a client that sends too much would get a reset in place of the reason.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
