package perf

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

// ackEvery bounds the deliveries that one acknowledgement covers.
const ackEvery = 100

func (r *run) now() time.Duration { return time.Since(r.epoch) }

// publish sends until ctx ends or the count is reached.
func (r *run) publish(ctx context.Context, channel *amqpclient.Channel) {
	slots := make(chan struct{}, r.Window)
	stamps := make(chan time.Duration, r.Window) // of the unconfirmed messages, in the order of their confirms
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, r.Window))
	r.readers.Go(func() {
		for confirm := range confirms {
			if stamp := <-stamps; confirm.Ack {
				r.confirms.record(r.now() - stamp)
			} else {
				r.refused.Add(1)
			}
			<-slots
		}
		r.fail(fmt.Errorf("a publisher was cut off: %w", channel.Explain(amqp.ErrClosed)))
	})

	message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, r.BodyBytes)}
	rand.Read(message.Body) // so that nothing on the way can compress it
	for ctx.Err() == nil {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		n := r.tickets.Add(1) - 1
		if r.Count > 0 && n >= r.Count {
			return
		}
		stamp, ok := r.awaitTurn(ctx, n)
		if !ok {
			return
		}
		binary.BigEndian.PutUint64(message.Body, uint64(stamp))
		stamps <- stamp
		r.published.Add(1)
		if channel.Publish("", r.queues[n%int64(len(r.queues))], false, false, message) != nil {
			return // the reader of confirms says why
		}
	}
}

// awaitTurn returns the time from which message n's latency counts.
func (r *run) awaitTurn(ctx context.Context, n int64) (stamp time.Duration, ok bool) {
	if r.Rate == 0 {
		return r.now(), true
	}
	due := r.start.Sub(r.epoch) + time.Duration(float64(n)/r.Rate*float64(time.Second))
	if due <= r.now() {
		return due, true
	}
	select {
	case <-time.After(due - r.now()):
		return r.now(), true // a timer that is late is not the broker's doing
	case <-ctx.Done():
		return 0, false
	}
}

// subscribe starts a consumer of every queue on one connection.
func (r *run) subscribe() error {
	channel, err := r.channel()
	if err != nil {
		return err
	}
	if err := channel.Qos(r.Prefetch, 0, false); err != nil {
		return amqpclient.Plain(err)
	}
	var arguments amqp.Table
	if r.QueueType == "stream" {
		arguments = amqp.Table{"x-stream-offset": "first"}
	}
	acks := &acks{channel: channel, every: uint64(min(ackEvery, max(1, r.Prefetch/4)))}
	for _, queue := range r.queues {
		deliveries, err := channel.Consume(queue, "", false, false, false, false, arguments)
		if err != nil {
			return amqpclient.Plain(err)
		}
		r.readers.Go(func() {
			for delivery := range deliveries {
				if len(delivery.Body) >= stampBytes {
					r.deliveries.record(r.now() - time.Duration(binary.BigEndian.Uint64(delivery.Body)))
				}
				acks.add(delivery.DeliveryTag)
			}
			r.fail(fmt.Errorf("a consumer was cut off: %w", channel.Explain(errors.New("its queue is gone"))))
		})
	}
	r.acks = append(r.acks, acks)
	return nil
}

// acks acknowledges a channel's deliveries several at a time. One with a higher
// tag shows that all before it have arrived, whichever queue they are from.
type acks struct {
	channel *amqpclient.Channel
	every   uint64

	mu          sync.Mutex
	seen, acked uint64
}

func (a *acks) add(tag uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen = max(a.seen, tag)
	if a.seen-a.acked >= a.every {
		a.send()
	}
}

func (a *acks) flush() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.seen > a.acked {
		a.send()
	}
}

func (a *acks) send() {
	_ = a.channel.Ack(a.seen, true) // if the channel has closed, its consumers say why
	a.acked = a.seen
}
