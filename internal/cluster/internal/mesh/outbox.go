package mesh

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
)

// maxQueuedBytes bounds what waits for one stream. Past it the stream is reset:
// every sender can resend, and none may block.
const maxQueuedBytes = 256 << 20

var errBacklog = errors.New("too much is queued for the peer")

// An outbox is the queue of one open stream, and is dropped with it.
type outbox struct {
	conn  *grpc.ClientConn
	run   uint64 // of the peer that accepted the stream
	reset context.CancelCauseFunc

	receipted atomic.Int64 // awake time of the last receipt
	queued    atomic.Int64 // weight of the messages not yet handed to gRPC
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
	if o.closed || o.queued.Add(message.weight()) > maxQueuedBytes {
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
		signal(o.wake)
	}
	return true
}

// drain is the stream's one writer. It sends all that was queued while it was busy, until the stream ends.
func (o *outbox) drain(ctx context.Context, stream grpc.ClientStream) error {
	p := packer{send: func(frame *frameWriter, packed int64) error {
		o.queued.Add(-packed)
		return stream.SendMsg(frame)
	}}
	var b batch
	for {
		if !p.busy() {
			select {
			case <-o.wake:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		o.mu.Lock()
		b, o.batch = o.batch, b
		o.mu.Unlock()

		for _, message := range b.messages {
			if err := p.add(message); err != nil {
				return err
			}
		}
		clear(b.messages)
		clear(b.parts)
		b = batch{b.messages[:0], b.parts[:0]}
		if err := p.turn(); err != nil {
			return err
		}
		if err := p.flush(); err != nil {
			return err
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
