package admin

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/work"
)

const (
	// smallTransferBytes is the largest body or answer that needs no room in a pool. The number of
	// connections bounds those.
	smallTransferBytes = 64 << 10
	// While others wait for room, a client must move each chunkBytes within chunkGrace, and be done within transferGrace.
	chunkBytes    = 256 << 10
	chunkGrace    = time.Second
	transferGrace = 10 * time.Second
	// overduePoll is how often one that waits for room looks for a client to cut off.
	overduePoll = 20 * time.Millisecond
)

// A transferPool bounds the memory of the bodies that clients are sending, or of the answers that they
// are reading. A client may be slow for as long as nobody needs its room, and then it is cut off.
type transferPool struct {
	limitBytes int64
	freed      work.Signal

	mu        sync.Mutex
	usedBytes int64
	moving    map[*transfer]struct{} // those that wait for their clients
}

// A transfer is one body's or answer's room in a pool.
type transfer struct {
	pool   *transferPool
	bytes  int64
	cutOff func()
	// The pool's mutex guards these.
	began, lastChunk time.Time
}

func newTransferPool(limitBytes int64) *transferPool {
	return &transferPool{limitBytes: limitBytes, moving: map[*transfer]struct{}{}}
}

// reserve waits for room. A transfer that is larger than the pool takes all of it.
func (p *transferPool) reserve(ctx context.Context, bytes int64, cutOff func()) (*transfer, error) {
	t := &transfer{pool: p, bytes: min(bytes, p.limitBytes), cutOff: cutOff}
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, overduePoll)
		err := p.freed.Await(round, t.tryBegin)
		cancel()
		if err == nil {
			return t, nil
		}
		if slowest := p.takeMostOverdue(); slowest != nil {
			slowest.cutOff()
		}
	}
	return nil, ctx.Err()
}

func (t *transfer) tryBegin() bool {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.usedBytes+t.bytes > p.limitBytes {
		return false
	}
	p.usedBytes += t.bytes
	t.began, t.lastChunk = time.Now(), time.Now()
	p.moving[t] = struct{}{}
	return true
}

// takeMostOverdue returns nil if every client is within its grace.
func (p *transferPool) takeMostOverdue() (slowest *transfer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var most time.Duration
	for t := range p.moving {
		if overdue := max(time.Since(t.lastChunk)-chunkGrace, time.Since(t.began)-transferGrace); overdue > most {
			slowest, most = t, overdue
		}
	}
	delete(p.moving, slowest)
	return slowest
}

// movedChunk notes the client's progress.
func (t *transfer) movedChunk() {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	t.lastChunk = time.Now()
}

// complete says that the client has done its part. The room stays taken until release.
func (t *transfer) complete() {
	t.pool.mu.Lock()
	defer t.pool.mu.Unlock()
	delete(t.pool.moving, t)
}

func (t *transfer) release() {
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.moving, t)
	p.usedBytes -= t.bytes
	p.freed.Notify()
}
