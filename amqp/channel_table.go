package amqp

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/session"
)

// maxClosedChannels bounds the closed channels that a connection remembers.
const maxClosedChannels = 32

// A channelTable finds a connection's channels by number.
type channelTable struct {
	mu       sync.Mutex
	byNumber map[uint16]*channel
	closed   []closedChannel // the latest that the client has closed, oldest first
}

type closedChannel struct {
	number uint16
	at     time.Time
}

func (t *channelTable) find(number uint16) *channel {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byNumber[number]
}

func (t *channelTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byNumber)
}

func (t *channelTable) all() []*channel {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byNumber))
}

func (t *channelTable) add(ch *channel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byNumber == nil {
		t.byNumber = map[uint16]*channel{}
	}
	t.byNumber[ch.number] = ch
}

// remove ends a closed channel, with last as its last frame unless that is nil. It is one step for the
// reader, so that a client which has seen close-ok finds the channel's number free.
func (t *channelTable) remove(ch *channel, last session.Encoder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ch.closing.Store(false)
	ch.Remove(last)
	if t.byNumber[ch.number] == ch {
		delete(t.byNumber, ch.number)
	}
}

func (t *channelTable) noteClosedByClient(number uint16) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.closed) == maxClosedChannels {
		t.closed = slices.Delete(t.closed, 0, 1)
	}
	t.closed = append(t.closed, closedChannel{number, time.Now()})
}

// justClosedByClient reports whether frames for a channel that is gone may still be on their way: a
// client's other threads go on using it until one has read close-ok.
func (t *channelTable) justClosedByClient(number uint16) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.closed, func(c closedChannel) bool { return c.number == number && time.Since(c.at) < session.CloseTimeout })
}
