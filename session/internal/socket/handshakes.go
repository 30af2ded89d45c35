package socket

import (
	"container/list"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// handshakeGrace is how long a step of a handshake is safe from the sockets that wait for its slot. So
	// slow clients cannot keep others out, and a crowd of honest ones cannot push each other out.
	handshakeGrace = 2 * time.Second
	// evictionTimeout is how long the edge has to tell an evicted client why.
	evictionTimeout = 500 * time.Millisecond
)

// ErrEvicted is the cause with which a socket loses its slot to one that waits.
var ErrEvicted = fault.Errorf(fault.Unavailable, "too many clients are logging in at once; try again")

// A handshakeLimiter bounds the sockets that have not finished their handshake.
type handshakeLimiter struct {
	slots chan struct{}

	mu      sync.Mutex
	holders map[*Socket]*holder
	inGrace list.List // of the holders whose grace is running, oldest first
}

// A holder is a socket that has a slot.
type holder struct {
	socket     *Socket
	graceStart time.Time
	entry      *list.Element // in inGrace; nil while it is paused, and once it is evicted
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
	s.endHandshake = sync.OnceFunc(func() { l.release(s) })
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == nil {
		l.holders = map[*Socket]*holder{}
	}
	h := &holder{socket: s}
	l.holders[s] = h
	l.startGrace(h)
}

func (l *handshakeLimiter) release(s *Socket) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopGrace(l.holders[s])
	delete(l.holders, s)
	<-l.slots
}

// startGrace needs mu.
func (l *handshakeLimiter) startGrace(h *holder) {
	l.stopGrace(h)
	h.graceStart, h.entry = time.Now(), l.inGrace.PushBack(h)
}

// stopGrace needs mu.
func (l *handshakeLimiter) stopGrace(h *holder) {
	if h.entry != nil {
		l.inGrace.Remove(h.entry)
		h.entry = nil
	}
}

// evictOverdue evicts the oldest holder if its grace is over. It returns how long to wait for a slot
// before looking again.
func (l *handshakeLimiter) evictOverdue() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := l.inGrace.Front()
	if entry == nil {
		return handshakeGrace
	}
	oldest := entry.Value.(*holder)
	if left := handshakeGrace - time.Since(oldest.graceStart); left > 0 {
		return left
	}
	l.stopGrace(oldest)
	oldest.socket.Abort(ErrEvicted)
	time.AfterFunc(evictionTimeout, oldest.socket.Cut)
	// It may be slow to leave. At this pace all slots turn over within one grace all the same.
	return handshakeGrace / time.Duration(cap(l.slots))
}

// PauseGrace keeps a socket from being evicted, until RestartGrace. It is for a bounded wait that is no
// fault of the client's, and that the next client would meet as well.
func (s *Server) PauseGrace(socket *Socket) {
	l := &s.handshakes
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.holders[socket]; h != nil {
		l.stopGrace(h)
	}
}

// RestartGrace gives a socket a whole grace for its next step, even if that passes the deadline of its
// handshake. So the time that the node has taken is not held against the client.
func (s *Server) RestartGrace(socket *Socket) {
	if deadline := time.Now().Add(handshakeGrace); deadline.After(socket.acceptedAt.Add(s.handshakeTimeout)) {
		_ = socket.conn.SetDeadline(deadline)
		if socket.ctx.Err() != nil { // that has undone the deadline set by Abort
			_ = socket.conn.SetReadDeadline(time.Unix(1, 0))
		}
	}
	l := &s.handshakes
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.holders[socket]; h != nil && socket.ctx.Err() == nil {
		l.startGrace(h)
	}
}
