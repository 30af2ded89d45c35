package migrate

import (
	"bytes"
	"cmp"
	"context"
	"maps"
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

// copyStream copies what the target's stream lacks. AMQP has no sign for the end of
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
	err = read(ctx, m.from, q.name, amqp.Table{streamOffset: "last"}, 1, timeout, func(d *amqp.Delivery) bool {
		lastChunk = integer(d.Headers[streamOffset])
		return true
	})
	if err == nil && lastChunk < 0 && q.waiting > 0 {
		err = errStalled
	}
	if err != nil || lastChunk < 0 {
		return err
	}
	copied, err := m.lastCopied(ctx, q, held(target))
	if err == nil {
		copied, err = m.skipReturning(ctx, q, copied)
	}
	if err != nil {
		return err
	}
	return m.copyFrom(ctx, q, copied+1, lastChunk)
}

// lastCopied returns the source's offset of the last message that an earlier run has copied, or -1.
func (m mover) lastCopied(ctx context.Context, q *queue, counted int64) (copied int64, err error) {
	most, timeout := counted, stallTimeout
	if !m.target.isWarren() { // whose count may lack the latest copies
		most, timeout = unlimited, emptyTimeout
	}
	copied = -1
	err = read(ctx, m.to, q.name, amqp.Table{streamOffset: "first"}, most, timeout, func(d *amqp.Delivery) bool {
		offset, isCopy := d.Headers[offsetHeader]
		if isCopy {
			copied = integer(offset)
		}
		counted--
		return isCopy || counted >= 0
	})
	return copied, err
}

// skipReturning passes over the messages after an offset that a move in the other direction has copied from the target,
// which still has them. It returns the source's offset of the last of them, or else the one that it was given.
func (m mover) skipReturning(ctx context.Context, q *queue, offset int64) (int64, error) {
	var last *amqp.Delivery
	err := read(ctx, m.from, q.name, amqp.Table{streamOffset: offset + 1}, unlimited, emptyTimeout, func(d *amqp.Delivery) bool {
		_, isCopy := d.Headers[offsetHeader]
		if isCopy {
			last = d
		}
		return isCopy
	})
	if err != nil || last == nil {
		return offset, err
	}
	original := integer(last.Headers[offsetHeader])
	err = read(ctx, m.to, q.name, amqp.Table{streamOffset: original}, 1, emptyTimeout, func(d *amqp.Delivery) bool {
		isSame := bytes.Equal(d.Body, last.Body) && d.MessageId == last.MessageId && d.Timestamp.Equal(last.Timestamp)
		if isSame && integer(d.Headers[streamOffset]) == original && d.Headers[offsetHeader] == nil {
			offset = integer(last.Headers[streamOffset])
		}
		return true
	})
	return offset, err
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
		if err := m.copyBatch(context.WithoutCancel(ctx), q, batch); err != nil {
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

func (m mover) copyBatch(ctx context.Context, q *queue, batch []amqp.Delivery) error {
	var messages []*message
	var refusal error
	for _, d := range batch {
		d.Headers = maps.Clone(d.Headers)
		d.Headers[offsetHeader] = d.Headers[streamOffset]
		delete(d.Headers, streamOffset)
		message := newMessage(d, q)
		if refusal = m.inlet.check(message); refusal != nil {
			break
		}
		messages = append(messages, message)
	}
	stored, err := m.inlet.store(ctx, q, messages)
	m.count(q, messages[:stored])
	return cmp.Or(err, refusal)
}

// read shows so many of a stream's messages to visit, or those that come before a silence or before it returns false.
func read(
	ctx context.Context, connection *amqpclient.Connection, name string, start amqp.Table, most int64, timeout time.Duration, visit func(*amqp.Delivery) bool,
) error {
	if most == 0 {
		return nil
	}
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	deliveries, err := consume(channel, name, min(most, windowMessages), start)
	for seen := int64(1); seen <= most && err == nil; seen++ {
		select {
		case delivery, open := <-deliveries:
			if !open {
				return channel.Explain(amqp.ErrClosed)
			}
			if !visit(&delivery) {
				return nil
			}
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
