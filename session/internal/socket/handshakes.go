package socket

import (
	"container/list"
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/work"
)

// handshakeGrace is how long a handshake is safe from the sockets that wait for its slot. So slow
// clients cannot keep others out, and a crowd of honest ones cannot push each other out.
const handshakeGrace = 2 * time.Second

var errEvicted = errors.New("too slow in its handshake while others were waiting")

// A handshakeLimiter bounds the sockets that have not finished their handshake.
type handshakeLimiter struct {
	slots chan struct{}

	mu      sync.Mutex
	holders list.List // of *Socket, oldest first
}

// acquire waits for a slot, which the socket holds until EndHandshake.
func (l *handshakeLimiter) acquire(s *Socket) {
	acquired := work.Offer(l.slots, struct{}{})
	for !acquired {
		select {
		case l.slots <- struct{}{}:
			acquired = true
		case <-time.After(l.evictOverdue()):
			acquired = work.Offer(l.slots, struct{}{})
		}
	}
	s.acceptedAt = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.holders.PushBack(s)
	s.endHandshake = sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.holders.Remove(entry)
		<-l.slots
	})
}

// evictOverdue closes the oldest holder if its grace is over. It returns how long to wait for a slot
// before looking again.
func (l *handshakeLimiter) evictOverdue() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.holders.Front()
	if entry == nil {
		return handshakeGrace
	}
	oldest := entry.Value.(*Socket)
	if left := handshakeGrace - time.Since(oldest.acceptedAt); left > 0 {
		return left
	}
	l.holders.Remove(entry)
	oldest.Abort(errEvicted)
	oldest.Cut()
	return handshakeGrace
}
