//go:build unix

package e2e

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
)

// stallLimit is how long a flow may stand still before its test fails.
const stallLimit = 45 * time.Second

// A flow is numbered messages passing through one queue. It demands that each
// is confirmed, and arrives once, whole and in order. It has one publisher and
// one consumer at a time, and a later one goes on where the last left off.
type flow struct {
	e      *Env
	queue  string
	size   int
	window int // messages unconfirmed, and messages unacknowledged, at most
	noise  []byte

	sent, confirmed, received atomic.Int64
	limit                     atomic.Int64 // the publisher stops when it has sent so many
	publishing                atomic.Bool
	fault                     atomic.Pointer[error]
}

func newFlow(e *Env, queue string, size int) *flow {
	f := &flow{e: e, queue: queue, size: size, window: min(200, 8*mib/size), noise: make([]byte, size+kib)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(f.noise)
	return f
}

func (f *flow) body(number int64) []byte {
	body := bytes.Clone(f.noise[number%kib:][:f.size])
	binary.BigEndian.PutUint64(body, uint64(number))
	return body
}

func (f *flow) fail(err error) { f.fault.CompareAndSwap(nil, &err) }

// publish starts sending count more messages.
func (f *flow) publish(ch *Chan, count int) {
	f.e.Must(ch.Confirm(false))
	f.limit.Store(f.sent.Load() + int64(count))
	f.publishing.Store(true)
	pending := make(chan *amqp.DeferredConfirmation, f.window)
	go func() {
		defer close(pending)
		for f.sent.Load() < f.limit.Load() {
			confirm, err := ch.PublishWithDeferredConfirm("", f.queue, false, false, Msg{Body: f.body(f.sent.Load())})
			if err != nil {
				f.fail(fmt.Errorf("publishing: %w", err))
				return
			}
			f.sent.Add(1)
			pending <- confirm
		}
	}()
	go func() {
		defer f.publishing.Store(false)
		for confirm := range pending {
			if !confirm.Wait() {
				f.fail(fmt.Errorf("message %d was nacked, or its channel closed (%t)", f.confirmed.Load(), ch.IsClosed()))
			}
			f.confirmed.Add(1)
		}
	}()
}

// consume starts receiving and acknowledging.
func (f *flow) consume(ch *Chan) *Consumer {
	consumer := ch.Prefetch(f.window).Sub(f.queue, nil)
	go func() {
		for d := range consumer.C {
			if want := f.received.Load(); !bytes.Equal(d.Body, f.body(want)) {
				f.fail(fmt.Errorf("delivery %d has %d bytes and starts % x (redelivered: %t)", want, len(d.Body), d.Body[:min(8, len(d.Body))], d.Redelivered))
			}
			if err := d.Ack(false); err != nil {
				f.fail(fmt.Errorf("acknowledging: %w", err))
			}
			f.received.Add(1)
		}
	}()
	return consumer
}

// await waits until done, for as long as the flow keeps moving.
func (f *flow) await(what string, done func() bool) {
	f.e.Helper()
	var position int64
	for moved := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		finished := done()
		if now := f.confirmed.Load() + f.received.Load(); now != position {
			position, moved = now, time.Now()
		} else if time.Since(moved) > stallLimit {
			f.fail(errors.New("nothing moves"))
		}
		if fault := f.fault.Load(); fault != nil {
			f.e.Fatalf("waiting for %s, with %d sent, %d confirmed and %d received: %v",
				what, f.sent.Load(), f.confirmed.Load(), f.received.Load(), *fault)
		}
		if finished {
			return
		}
	}
}

// advance waits until count messages that are yet to be sent have arrived.
func (f *flow) advance(count int) {
	f.e.Helper()
	target := f.sent.Load() + int64(count)
	f.await("traffic", func() bool { return f.received.Load() >= target })
}

func (f *flow) awaitConfirms() {
	f.e.Helper()
	f.await("confirms", func() bool { return !f.publishing.Load() })
}

// fill publishes count more messages and waits for their confirms.
func (f *flow) fill(ch *Chan, count int) {
	f.e.Helper()
	f.publish(ch, count)
	f.awaitConfirms()
}

// finish waits until all that is published has arrived, and sees that nothing follows.
func (f *flow) finish() {
	f.e.Helper()
	f.awaitConfirms()
	f.await("deliveries", func() bool { return f.received.Load() >= f.sent.Load() })
	time.Sleep(Silence)
	f.await("silence", func() bool { return true })
	f.e.Equal("messages received", f.received.Load(), f.sent.Load())
}

// stop ends the publisher early, then finishes.
func (f *flow) stop() {
	f.e.Helper()
	f.limit.Store(0)
	f.finish()
}

// pass sends count messages in by one channel and out by another, and leaves no consumer.
func (f *flow) pass(in, out *Chan, count int) {
	f.e.Helper()
	consumer := f.consume(out)
	f.publish(in, count)
	f.finish()
	f.e.Must(out.Cancel(consumer.Tag, false))
}
