package audit

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/work"
)

// eventBytes is roughly what an event takes in memory beside its texts.
const eventBytes = 256

// A Buffer holds events for one goroutine. When it is full, it drops new ones and counts them.
type Buffer struct {
	maxBytes int
	dropped  prometheus.Counter
	changed  work.Signal

	mu     sync.Mutex
	events []event.Event
	bytes  int // of events, and of those that are being handled
}

func newBuffer(maxBytes int, dropped prometheus.Counter) *Buffer {
	return &Buffer{maxBytes: maxBytes, dropped: dropped}
}

func (b *Buffer) add(e event.Event) {
	bytes := eventBytes + len(e.Vhost) + len(e.Name) + len(e.Details.Append(nil))
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes+bytes > b.maxBytes {
		b.CountDropped(1)
		return
	}
	b.events, b.bytes = append(b.events, e), b.bytes+bytes
	b.changed.Notify()
}

// CountDropped counts events that left the buffer, and did not arrive.
func (b *Buffer) CountDropped(events int) { b.dropped.Add(float64(events)) }

// Drain calls handle with all the events that wait, oldest first, again and again until ctx ends.
func (b *Buffer) Drain(ctx context.Context, handle func(context.Context, []event.Event)) {
	for ctx.Err() == nil && b.changed.Await(ctx, func() bool { return !b.empty() }) == nil {
		b.mu.Lock()
		events, bytes := b.events, b.bytes
		b.events = nil
		b.mu.Unlock()

		handle(ctx, events)

		b.mu.Lock()
		b.bytes -= bytes
		b.mu.Unlock()
		b.changed.Notify()
	}
}

func (b *Buffer) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes == 0
}

// awaitEmpty returns when every event has been handled.
func (b *Buffer) awaitEmpty(ctx context.Context) error { return b.changed.Await(ctx, b.empty) }
