package shovel

import (
	"context"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router/linkspec"
)

// RabbitMQ keeps no place for a reader of a stream. So a shovel keeps its offset in a queue there, its bookmark,
// where the next node that runs it finds it.
const (
	offsetArgument   = "x-stream-offset"
	bookmarkSuffix   = " offset"
	bookmarkInterval = time.Second
)

var bookmarkArguments = field.Table{{Name: "x-queue-type", Value: field.String("classic")}, {Name: "x-max-length", Value: field.Int(1)}}

// readsStream reports whether the shovel's definition shows that its source is a stream.
func readsStream(source linkspec.Source) bool {
	_, hasOffset := source.ConsumerArguments.Get(offsetArgument)
	queueType, _ := source.QueueArguments.Get("x-queue-type")
	return hasOffset || queueType.Equal(field.String("stream"))
}

// resume returns the consumer's arguments, with the offset that earlier attempts have reached. It has one of the
// helpers keep the bookmark until ctx ends.
func (r *run) resume(ctx context.Context, helpers *sync.WaitGroup) (field.Table, error) {
	if readsStream(r.Source) {
		switch b, err := r.openBookmark(ctx); {
		case endpoint.Is(err, reply.AccessRefused):
			r.attempt.Logger.Warn("the shovel may not keep its offset at the source, and will lose it when it moves or restarts", "reason", err)
		case err != nil:
			return nil, err
		default:
			r.offset.Store(max(r.offset.Load(), b.offset))
			helpers.Go(func() { r.keep(ctx, b) })
		}
	}
	if offset := r.offset.Load(); offset > 0 {
		return r.Source.ConsumerArguments.With(offsetArgument, field.Int(offset)), nil
	}
	return r.Source.ConsumerArguments, nil
}

// A bookmark has a connection of its own, since an alarm blocks one that publishes, and its acks with it.
type bookmark struct {
	conn    *endpoint.Conn
	channel *amqp.Channel
	queue   string
	offset  int64
}

func (r *run) openBookmark(ctx context.Context) (_ *bookmark, err error) {
	b := &bookmark{queue: r.ownQueue(bookmarkSuffix)}
	if b.conn, err = r.from.Another(ctx); err != nil {
		return nil, err
	}
	r.closers = append(r.closers, b.conn.Close)
	if err := b.conn.DeclareQueue(ctx, b.queue, bookmarkArguments); err != nil {
		return nil, err
	}
	if b.channel, err = b.conn.Channel(); err != nil {
		return nil, err
	}
	return b, b.conn.Call(func() error {
		latest, found, err := b.channel.Get(b.queue, false)
		if !found {
			return err
		}
		b.offset, _ = strconv.ParseInt(string(latest.Body), 10, 64) // anything else counts as none
		return latest.Reject(true)
	})
}

// keep writes the offset when it has moved, and once more when ctx ends.
func (r *run) keep(ctx context.Context, b *bookmark) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(bookmarkInterval):
		}
		if err := b.write(r.offset.Load()); err != nil {
			r.attempt.Logger.Warn("the shovel cannot keep its offset at the source", "reason", err)
			return
		}
	}
}

func (b *bookmark) write(offset int64) error {
	if offset == b.offset {
		return nil
	}
	b.offset = offset
	return b.conn.Call(func() error {
		return b.channel.Publish("", b.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: strconv.AppendInt(nil, offset, 10)})
	})
}
