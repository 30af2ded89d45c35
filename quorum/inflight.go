package quorum

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/work"
)

// These bound the messages that their queues have not answered. Past one of them, publishers wait.
const (
	connBytes = 8 << 20
	laneBytes = 16 << 20
	// Past nodeBytes, each connection may have one message unanswered. It goes on when that is answered,
	// so queues that cannot answer slow the node's other publishers down, and do not stop them.
	nodeBytes = 128 << 20
)

// inFlight counts the bytes of messages that their queues have not answered.
type inFlight struct{ bytes, latest atomic.Int64 }

func (f *inFlight) add(message int64) {
	f.latest.Store(message)
	f.bytes.Add(message)
}

func (f *inFlight) remove(bytes int64) { f.bytes.Add(-bytes) }

// within leaves the latest message out, so that however large it is, the next is read while it is stored.
// All who wait go by the same figure, so large messages cannot starve small ones.
func (f *inFlight) within(limit int64) bool { return f.bytes.Load()-f.latest.Load() <= limit }

func (l *lane) hasCapacity() bool {
	return l.unanswered.within(int64(min(cmp.Or(l.window.Load(), laneBytes), laneBytes)))
}

func (c *Conn) hasCapacity() bool {
	if c.unanswered.bytes.Load() > 0 && c.client.unanswered.holdsUp(c, nodeBytes) {
		return false
	}
	return c.unanswered.within(connBytes)
}

// nodeInFlight counts bytes that all of a node's connections share a limit on.
type nodeInFlight struct {
	bytes   atomic.Int64
	waiting work.Set[*Conn] // for it to be within the limit again
}

// holdsUp reports whether the limit is exceeded. If so, the connection is woken when that ends.
func (n *nodeInFlight) holdsUp(c *Conn, limit int64) bool {
	if n.bytes.Load() <= limit {
		return false
	}
	n.waiting.Add(c)
	return n.bytes.Load() > limit // else the wake-up may have come before the connection was listed
}

func (n *nodeInFlight) add(bytes int64) { n.bytes.Add(bytes) }

func (n *nodeInFlight) remove(bytes, limit int64) {
	left := n.bytes.Add(-bytes)
	if left <= limit && left+bytes > limit {
		for c := range n.waiting.Take() {
			c.progress.Notify()
		}
	}
}

// awaitCapacity returns when the connection may publish again. l, which may be nil, is a lane that it has
// just published on.
func (c *Conn) awaitCapacity(ctx context.Context, l *lane) error {
	if l != nil && !l.hasCapacity() {
		c.Flush()
		if err := l.progress.Await(ctx, l.hasCapacity); err != nil {
			return err
		}
	}
	if c.hasCapacity() {
		return nil
	}
	c.Flush()
	return c.progress.Await(ctx, c.hasCapacity)
}
