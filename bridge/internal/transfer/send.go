package transfer

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/work"
)

// send publishes until ctx ends or the destination fails. It replaces a publisher that has ended over a message.
func (t *transfer) send(ctx context.Context, out publisher) error {
	for {
		// Only the close of a publisher, or of its connection, ends a write that is not read.
		stop := context.AfterFunc(ctx, out.close)
		cause := t.publishAll(ctx, out)
		stop()
		out.close()
		reason, refused := out.refusal(cause)
		if !refused || ctx.Err() != nil {
			return cause
		}
		t.mu.Lock()
		t.window.restart(reason)
		t.mu.Unlock()
		work.Wake(t.answered)
		var err error
		if out, err = t.destination.open(ctx, t); err != nil {
			return err
		}
	}
}

func (t *transfer) publishAll(ctx context.Context, out publisher) error {
	var batch []*Message
	var retry <-chan time.Time
	for {
		t.mu.Lock()
		batch = t.window.take(batch[:0], batchBytes)
		failures, due := t.window.retryDue()
		t.mu.Unlock()
		if len(batch) > 0 {
			err := out.publish(ctx, batch)
			if err != nil {
				return err
			}
			clear(batch)
			continue
		}
		if due && retry == nil {
			retry = time.After(min(minRetryPause<<min(failures-1, 16), maxRetryPause))
		}
		select {
		case <-t.sendable:
		case <-retry:
			retry = nil
			t.mu.Lock()
			t.window.retry()
			t.mu.Unlock()
		case <-out.context().Done():
			return context.Cause(out.context())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// confirm takes the answer to a publish, and if multiple to all before it. The refusal is "" for a message that was accepted.
func (t *transfer) confirm(sequence uint64, multiple bool, refusal string) {
	t.mu.Lock()
	t.window.confirm(sequence, multiple, refusal)
	limited := t.window.limited()
	t.mu.Unlock()
	work.Wake(t.answered)
	if limited {
		work.Wake(t.sendable)
	}
}

// returned takes a message that has no route, before its confirm.
func (t *transfer) returned(exchange, routingKey string, body []byte) {
	digest := digestOf(exchange, routingKey, body)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.window.returned(digest)
}
