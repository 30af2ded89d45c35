package migrate

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const (
	streamOffset = "x-stream-offset"
	// offsetHeader holds a copied message's offset at the source. Acks remove nothing from
	// a stream, so this is how a later run knows where to go on.
	offsetHeader = "x-source-offset"
	// emptyTimeout is how long to wait for a message of a stream that is said to have none.
	emptyTimeout = 2 * time.Second
	// tailTimeout bounds the copying of a stream's last chunk, behind which publishers may go on for ever.
	tailTimeout = 30 * time.Second
)

// copyStream copies what Warren's stream lacks. AMQP has no sign for the end of
// a stream: it is where deliveries cease, once they have reached its last chunk.
func (m mover) copyStream(ctx context.Context, q *queue) error {
	timeout := stallTimeout
	if q.waiting == 0 {
		timeout = emptyTimeout
	}
	lastChunk := int64(-1)
	err := read(ctx, m.from, q.name, "last", 1, timeout, func(d *amqp.Delivery) { lastChunk = header(d, streamOffset) })
	if err == nil && lastChunk < 0 && q.waiting > 0 {
		err = fmt.Errorf("the source has delivered nothing for %v", timeout)
	}
	if err != nil || lastChunk < 0 {
		return err
	}
	copied := int64(-1)
	err = read(ctx, m.to, q.name, "first", q.before, stallTimeout, func(d *amqp.Delivery) {
		if _, ok := d.Headers[offsetHeader]; ok {
			copied = header(d, offsetHeader)
		}
	})
	if err != nil {
		return err
	}

	var reached time.Time // the last chunk
	t := transfer{
		mover: m, q: q, quota: unlimited, window: q.window(), capacityBytes: new(int64(unlimited)),
		arguments: amqp.Table{streamOffset: copied + 1},
		last: func(d *amqp.Delivery) bool {
			copied = header(d, streamOffset)
			if copied >= lastChunk && reached.IsZero() {
				reached = time.Now()
			}
			return !reached.IsZero() && time.Since(reached) > tailTimeout
		},
		exhausted: func(idle time.Duration) (bool, error) {
			if copied < lastChunk && idle > stallTimeout {
				return true, fmt.Errorf("the source has delivered nothing for %v", stallTimeout)
			}
			return copied >= lastChunk, nil
		},
	}
	return t.run(ctx)
}

// read shows so many of a stream's messages to visit, or those that come before a silence.
func read(ctx context.Context, connection *amqpclient.Connection, name, start string, most int64, timeout time.Duration, visit func(*amqp.Delivery)) error {
	if most == 0 {
		return nil
	}
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	if err := channel.Qos(int(min(most, windowMessages)), 0, false); err != nil {
		return channel.Explain(err)
	}
	deliveries, err := channel.Consume(name, consumerTag, false, false, false, false, amqp.Table{streamOffset: start})
	for seen := int64(1); seen <= most && err == nil; seen++ {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return channel.Explain(amqp.ErrClosed)
			}
			visit(&delivery)
			if seen%(windowMessages/2) == 0 {
				err = delivery.Ack(true)
			}
		case <-time.After(timeout):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return channel.Explain(err)
}
