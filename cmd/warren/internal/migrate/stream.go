package migrate

import (
	"context"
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
	target, err := m.inspectTarget(ctx, q)
	if err != nil {
		return err
	}
	timeout := stallTimeout
	if q.waiting == 0 {
		timeout = emptyTimeout
	}
	lastChunk := int64(-1)
	err = read(ctx, m.from, q.name, "last", 1, timeout, func(d *amqp.Delivery) { lastChunk = integer(d.Headers[streamOffset]) })
	if err == nil && lastChunk < 0 && q.waiting > 0 {
		err = errStalled
	}
	if err != nil || lastChunk < 0 {
		return err
	}
	copied := int64(-1)
	err = read(ctx, m.to, q.name, "first", held(target), stallTimeout, func(d *amqp.Delivery) {
		if _, ok := d.Headers[offsetHeader]; ok {
			copied = integer(d.Headers[offsetHeader])
		}
	})
	if err != nil {
		return err
	}
	return m.copyFrom(ctx, q, copied+1, lastChunk)
}

func (m mover) copyFrom(ctx context.Context, q *queue, next, lastChunk int64) error {
	channel, err := m.from.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	deliveries, err := consume(channel, q.name, q.window(), amqp.Table{streamOffset: next})
	if err != nil {
		return err
	}
	lastDelivery, reached := time.Now(), time.Now() // the last chunk, once next is past it
	for ctx.Err() == nil && (next <= lastChunk || time.Since(reached) < tailTimeout) {
		batch := collect(deliveries, q.window(), idleTimeout)
		switch {
		case len(batch) > 0:
		case channel.IsClosed():
			return channel.Explain(amqp.ErrClosed)
		case next > lastChunk:
			return nil
		case time.Since(lastDelivery) > stallTimeout:
			return errStalled
		default:
			continue
		}
		if err := m.copyBatch(q, batch); err != nil {
			return err
		}
		last := batch[len(batch)-1]
		if err := last.Ack(true); err != nil {
			return channel.Explain(err)
		}
		lastDelivery = time.Now()
		if next <= lastChunk {
			reached = lastDelivery
		}
		next = integer(last.Headers[streamOffset]) + 1
	}
	return nil
}

func (m mover) copyBatch(q *queue, batch []amqp.Delivery) error {
	publications := make([]publication, len(batch))
	for i, d := range batch {
		publishing := newMessage(d, q).publishing()
		publishing.Headers[offsetHeader] = publishing.Headers[streamOffset]
		delete(publishing.Headers, streamOffset)
		publications[i] = publication{q, publishing}
	}
	confirmed, err := m.send(publications)
	q.moved += int64(confirmed)
	q.arrived += int64(confirmed)
	m.progress.moved.Add(int64(confirmed))
	return err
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
	deliveries, err := consume(channel, name, min(most, windowMessages), amqp.Table{streamOffset: start})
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
