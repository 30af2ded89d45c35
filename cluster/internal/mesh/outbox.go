package mesh

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/work"
)

// maxQueuedBytes bounds what waits for one link. Past it the link is reset:
// every sender can resend, and none may block.
const maxQueuedBytes = 256 << 20

var errBacklog = errors.New("too much is queued for the peer")

// An outbox is the queue of one open link, and is dropped with it.
type outbox struct {
	calls       *grpc.ClientConn // of a bulk link: to the same address, for as long as the link lasts
	incarnation uint64           // of the peer that accepted the link
	reset       context.CancelCauseFunc

	receipted atomic.Int64 // awake time of the last receipt
	queued    atomic.Int64 // weight of the messages not yet written
	wake      chan struct{}

	mu     sync.Mutex
	batch  batch
	closed bool
}

// A batch keeps the parts of all its messages in one slice, so that queueing allocates nothing.
type batch struct {
	messages []outgoing
	parts    [][]byte
}

func (o *outbox) put(key flowKey, parts [][]byte) bool {
	message := outgoing{flowKey: key}
	for _, part := range parts {
		message.size += len(part)
	}
	if message.size > maxMessageBytes {
		return false
	}

	o.mu.Lock()
	queued := o.queued.Add(message.weight())
	if o.closed || queued > maxQueuedBytes {
		o.closed = true
		o.mu.Unlock()
		o.reset(errBacklog)
		return false
	}
	start := len(o.batch.parts)
	o.batch.parts = append(o.batch.parts, parts...)
	message.parts = o.batch.parts[start:]
	o.batch.messages = append(o.batch.messages, message)
	first := len(o.batch.messages) == 1
	o.mu.Unlock()

	if first {
		work.Wake(o.wake)
	}
	return true
}

// drain is the link's one writer. It sends all that was queued while it was busy, until the link ends.
func (o *outbox) drain(ctx context.Context, l *link, findBodies backref.Finder) {
	p := packer{out: l.out, findBodies: findBodies, packed: func(weight int64) { o.queued.Add(-weight) }}
	var b batch
	for {
		if !p.busy() {
			select {
			case <-o.wake:
			case <-ctx.Done():
				return
			}
		}
		o.mu.Lock()
		b, o.batch = o.batch, b
		o.mu.Unlock()

		for _, message := range b.messages {
			p.add(message)
		}
		clear(b.messages)
		clear(b.parts)
		b = batch{b.messages[:0], b.parts[:0]}
		p.turn()
		if l.flush() != nil {
			return
		}
	}
}
