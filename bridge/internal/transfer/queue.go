package transfer

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bridge/internal/endpoint"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
)

const (
	// defaultPrefetch is RabbitMQ's, and bounds the repeats after a failure.
	defaultPrefetch = 1000
	// ticketedPrefetch is the default between Warrens, where nothing repeats. It fills a distant link.
	ticketedPrefetch = 50_000
)

// errSourceGone ends a consumer whose messages are gone with their queue.
var errSourceGone = errors.New("the broker has cancelled the consumer, as it does when the queue is deleted")

// A Queue is a source that speaks AMQP 0-9-1.
type Queue struct {
	Conn *endpoint.Conn
	Name string
	// ConsumerTag and Prefetch have defaults.
	ConsumerTag string
	Prefetch    int
	Arguments   field.Table
	// Lingering, if set, takes the channel of a consumer that Options.Stop has cancelled.
	Lingering *LingeringChannel
}

// A LingeringChannel keeps a transfer's channel open until the next transfer has ended, or the connection has.
//
// When a consumer of RabbitMQ's quorum queues is cancelled, its channel returns the deliveries that were on their way, each
// with a command. While over 32 are unanswered it holds acks back, and a close drops those: their messages would come twice.
// Nothing tells a client when they have been passed on, but the next consumer's commands go through the same log after them.
type LingeringChannel struct{ channel *amqp.Channel }

func (q Queue) numbers() bool { return q.Conn.Capable(linkwire.Capability) }

func (q Queue) prefetch(t *transfer) uint16 {
	prefetch := int64(cmp.Or(q.Prefetch, defaultPrefetch))
	if q.Prefetch == 0 && t.keepTickets {
		prefetch = ticketedPrefetch
	}
	if t.Limit > 0 {
		prefetch = min(prefetch, t.Limit)
	}
	return uint16(min(prefetch, math.MaxUint16))
}

func (q Queue) consume(_ context.Context, t *transfer) (consumer, error) {
	q.ConsumerTag = cmp.Or(q.ConsumerTag, "warren-link-"+t.Attempt.ID)
	arguments := amqptable.FromField(q.Arguments)
	// A Warren is asked for tickets even if the destination takes none, since it then keeps the link's place.
	if q.numbers() {
		arguments[linkwire.NameArgument], arguments[linkwire.AttemptArgument] = t.Attempt.ID, int64(t.Attempt.Number)
	}
	channel, err := q.Conn.Channel()
	if err != nil {
		return nil, err
	}
	closes, cancels := channel.NotifyClose(make(chan *amqp.Error, 1)), channel.NotifyCancel(make(chan string, 1))
	q.Conn.LimitReadAhead(t.Budget.maxMessageBytes + readAheadBytes)
	var deliveries <-chan amqp.Delivery
	err = q.Conn.Call(func() (err error) {
		if err = channel.Qos(int(q.prefetch(t)), 0, false); err == nil {
			deliveries, err = channel.Consume(q.Name, q.ConsumerTag, false, false, false, false, arguments)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c := &queueConsumer{Queue: q, channel: channel, drained: make(chan struct{})}
	var end context.CancelCauseFunc
	c.ctx, end = context.WithCancelCause(q.Conn.Context())
	go func() {
		select {
		case cause := <-closes:
			end(closeCause(q.Conn, cause))
		case _, cancelled := <-cancels:
			if cancelled {
				end(errSourceGone)
			} else {
				end(closeCause(q.Conn, <-closes))
			}
		}
	}()
	go func() {
		defer close(c.drained)
		pause := q.Conn.Pause
		for delivery := range deliveries {
			q.Conn.Claim()
			t.deliver(messageOf(&delivery), delivery.DeliveryTag, pause)
		}
	}()
	return c, nil
}

// closeCause explains what a channel's NotifyClose has given.
func closeCause(conn *endpoint.Conn, cause *amqp.Error) error {
	if cause == nil {
		return conn.Explain(amqp.ErrClosed)
	}
	return conn.Explain(cause)
}

// A queueConsumer's goroutines end with its channel.
type queueConsumer struct {
	Queue
	channel *amqp.Channel
	ctx     context.Context
	drained chan struct{} // closed after the last delivery
	// calling keeps a cancel and a close from taking each other's answer.
	calling   sync.Mutex
	cancelled bool // under calling
	// spare counts messages while the consumer's connection is not read.
	spare *endpoint.Conn
}

func (c *queueConsumer) context() context.Context { return c.ctx }

func (c *queueConsumer) ack(upTo uint64, singles []uint64) error {
	return c.Conn.InOneWrite(func() (err error) {
		if upTo > 0 {
			err = c.channel.Ack(upTo, true)
		}
		for _, tag := range singles {
			err = cmp.Or(err, c.channel.Ack(tag, false))
		}
		return err
	})
}

// cancel has no timeout, since its answer comes behind deliveries that may wait for room.
func (c *queueConsumer) cancel() error {
	c.calling.Lock()
	defer c.calling.Unlock()
	if err := c.channel.Cancel(c.ConsumerTag, false); err != nil {
		return c.Conn.Explain(err)
	}
	<-c.drained
	c.cancelled = true
	return nil
}

func (c *queueConsumer) countReady(ctx context.Context, paused bool) (ready int, err error) {
	if c.spare != nil && c.spare.Context().Err() != nil {
		c.spare = nil
	}
	if c.spare == nil && (paused || c.Conn.Context().Err() != nil) {
		if c.spare, err = c.Conn.Another(ctx); err != nil {
			return 0, err
		}
	}
	return cmp.Or(c.spare, c.Conn).CountReady(ctx, c.Name)
}

func (c *queueConsumer) close() {
	c.calling.Lock()
	defer c.calling.Unlock()
	closing := c.channel
	if c.cancelled && c.Lingering != nil && !c.numbers() {
		closing, c.Lingering.channel = c.Lingering.channel, c.channel
	}
	if closing != nil {
		_ = c.Conn.Call(closing.Close) // a failure has closed it too
	}
	<-c.drained
	c.Conn.LimitReadAhead(0)
	if c.spare != nil {
		c.spare.Close()
	}
}
