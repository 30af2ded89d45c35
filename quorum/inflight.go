package quorum

import (
	"context"
	"sync/atomic"
)

// These bound the messages that their queues have not answered. Past one of them, publishers wait.
const (
	connBytes = 8 << 20
	laneBytes = 16 << 20
	// Past nodeBytes, each connection may have one message unanswered. It waits for its own messages only,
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

func (l *lane) hasCapacity() bool { return l.unanswered.within(laneBytes) }

func (c *Conn) hasCapacity() bool {
	if c.client.unansweredBytes.Load() > nodeBytes {
		return c.unanswered.bytes.Load() == 0
	}
	return c.unanswered.within(connBytes)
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
