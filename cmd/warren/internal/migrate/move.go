package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
)

const (
	// A window is what a queue has in flight, and so the most that a killed run repeats.
	windowMessages = 500
	windowBytes    = 64 << 20
	// stallTimeout is how long the source may hold back messages that it counts as waiting.
	stallTimeout = 30 * time.Second
)

var errFull = errors.New("the queue in Warren is at its length limit: run again when its consumers have made room")

// move takes what waits in a queue now.
func (m mover) move(ctx context.Context, q *queue) error {
	from, err := m.from.Channel()
	if err != nil {
		return err
	}
	defer from.Close()
	if err := q.recount(from); err != nil || q.waiting == 0 && !q.isStream() {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	target, err := management.Get[management.Object](asking, m.target, management.Path("queues", q.vhost, q.name))
	if err != nil {
		return fmt.Errorf("its queue in Warren: %w", err)
	}
	if q.moved == 0 {
		q.before = held(target)
	}
	if q.isStream() {
		return m.copyStream(ctx, q)
	}
	if q.consumers > 0 && q.source.Is("arguments.x-single-active-consumer") {
		return errors.New("another consumer is its single active one")
	}

	// Past its length limit, Warren's queue would drop messages that the source no longer has.
	capacity := limit(target, "max-length") - number(target, "messages_ready")
	capacityBytes := limit(target, "max-length-bytes") - number(target, "message_bytes_ready")
	waiting, before := q.waiting, q.moved
	take := func(window int64, last func(*amqp.Delivery) bool) error {
		t := transfer{mover: m, q: q, quota: min(waiting, capacity) - (q.moved - before), window: window, capacityBytes: &capacityBytes, last: last}
		if t.quota <= 0 || ctx.Err() != nil {
			return nil
		}
		t.exhausted = t.sourceExhausted
		return t.run(ctx)
	}
	// The source drops a message that is at its delivery limit if this run dies holding it.
	// Such messages are at the head, and go one at a time.
	if most := q.deliveryLimit(); most != unlimited {
		if err := take(1, func(d *amqp.Delivery) bool { return failures(d) < most }); err != nil {
			return err
		}
	}
	if err := take(q.window(), nil); err != nil || capacity >= waiting || ctx.Err() != nil {
		return err
	}
	return errFull
}

func (q *queue) window() int64 {
	average := number(q.source, "message_bytes") / max(1, number(q.source, "messages"))
	return max(1, min(windowMessages, windowBytes/max(1, average)))
}

// sourceExhausted tells why nothing has come for a while. Messages may have expired, or gone to another consumer.
func (t *transfer) sourceExhausted(idle time.Duration) (bool, error) {
	if err := t.q.recount(t.source); err != nil {
		return true, err
	}
	if t.q.waiting > 0 && idle > stallTimeout {
		return true, fmt.Errorf("the source has delivered nothing for %v", stallTimeout)
	}
	return t.q.waiting == 0, nil
}

// fetch feeds a transfer with basic.get. An auto-delete queue would go, with
// all its messages, as soon as a consumer that was killed had left it.
func fetch(channel *amqpclient.Channel, name string, quota int64) (deliveries <-chan amqp.Delivery, cancel func() error) {
	out, cancelled := make(chan amqp.Delivery), make(chan struct{})
	go func() {
		defer close(out)
		for range quota {
			select {
			case <-cancelled:
				return
			default:
			}
			delivery, found, err := channel.Get(name, false)
			if err != nil || !found {
				return
			}
			out <- delivery
		}
	}()
	return out, func() error { close(cancelled); return nil }
}

// header reads an integer header of any width, or 0.
func header(d *amqp.Delivery, name string) int64 {
	switch n := d.Headers[name].(type) {
	case int64:
		return n
	case int32:
		return int64(n)
	case int16:
		return int64(n)
	case int8:
		return int64(n)
	}
	return 0
}
