package endpoint

import (
	"context"
	"crypto/rand"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
)

// declare makes a call on a channel that does nothing else meanwhile, so that a refusal costs only this call.
// If ctx ends first, the call goes on until it is answered or the connection ends.
func (c *Conn) declare(ctx context.Context, call func(*amqp.Channel) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errNoAnswer)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- c.onIdleChannel(call) }()
	select {
	case err := <-result:
		return c.Explain(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Conn) onIdleChannel(call func(*amqp.Channel) error) (err error) {
	var channel *amqp.Channel
	c.mu.Lock()
	if last := len(c.idle) - 1; last >= 0 {
		channel, c.idle = c.idle[last], c.idle[:last]
	}
	c.mu.Unlock()
	if channel == nil {
		if channel, err = c.client.Channel(); err != nil {
			return err
		}
	}
	if err := call(channel); err != nil {
		_ = channel.Close() // the broker has mostly done so
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, channel)
	return nil
}

// DeclareQueue declares a durable queue.
func (c *Conn) DeclareQueue(ctx context.Context, name string, arguments field.Table) error {
	return c.DeclareQueueAs(ctx, name, true, arguments)
}

// DeclareQueueAs declares a queue that may not be durable.
func (c *Conn) DeclareQueueAs(ctx context.Context, name string, durable bool, arguments field.Table) error {
	return c.declare(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, durable, false, false, false, amqptable.FromField(arguments))
		return err
	})
}

// EnsureQueue declares a durable queue, unless there is one of any kind by this name.
func (c *Conn) EnsureQueue(ctx context.Context, name string, arguments field.Table) error {
	_, err := c.CountReady(ctx, name)
	if Is(err, reply.NotFound) {
		return c.DeclareQueue(ctx, name, arguments)
	}
	return err
}

// CountReady returns the number of a queue's ready messages, by a passive declare.
func (c *Conn) CountReady(ctx context.Context, queue string) (int, error) {
	state, err := c.Inspect(ctx, queue)
	return state.Messages, err
}

// Inspect is a passive declare.
func (c *Conn) Inspect(ctx context.Context, queue string) (amqp.Queue, error) {
	return c.inspect(ctx, queue, nil)
}

// Backlog is a passive declare. At a Warren its count includes the messages that the link has not acked, in any attempt.
func (c *Conn) Backlog(ctx context.Context, queue string) (amqp.Queue, error) {
	if !c.Capable(linkwire.Capability) {
		return c.Inspect(ctx, queue)
	}
	return c.inspect(ctx, queue, amqp.Table{linkwire.NameArgument: c.dialer.ID})
}

func (c *Conn) inspect(ctx context.Context, queue string, arguments amqp.Table) (amqp.Queue, error) {
	answer := make(chan amqp.Queue, 1) // the call may outlast ctx
	err := c.declare(ctx, func(ch *amqp.Channel) error {
		state, err := ch.QueueDeclarePassive(queue, false, false, false, false, arguments)
		answer <- state
		return err
	})
	if err != nil {
		return amqp.Queue{}, err
	}
	return <-answer, nil
}

// DeleteQueue deletes a queue with its messages, if there is one.
func (c *Conn) DeleteQueue(ctx context.Context, name string) error {
	return c.deleteQueue(ctx, name, false)
}

// DeleteEmptyQueue deletes a queue that the caller has found empty. A Warren checks that again, as it counts a lost
// link's messages only then. RabbitMQ's quorum queues refuse the condition.
func (c *Conn) DeleteEmptyQueue(ctx context.Context, name string) error {
	return c.deleteQueue(ctx, name, c.Capable(linkwire.Capability))
}

func (c *Conn) deleteQueue(ctx context.Context, name string, ifEmpty bool) error {
	return c.declare(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, ifEmpty, false)
		return err
	})
}

// An Exchange is what DeclareExchange declares.
type Exchange struct {
	Name, Type                             string
	Passive, Durable, AutoDelete, Internal bool
	Arguments                              field.Table
}

// DeclareExchange declares an exchange. RabbitMQ may close the whole connection for a type that it does not know.
func (c *Conn) DeclareExchange(ctx context.Context, e Exchange) error {
	return c.declare(ctx, func(ch *amqp.Channel) error {
		declare := ch.ExchangeDeclare
		if e.Passive {
			declare = ch.ExchangeDeclarePassive
		}
		return declare(e.Name, e.Type, e.Durable, e.AutoDelete, e.Internal, false, amqptable.FromField(e.Arguments))
	})
}

// DeleteExchange deletes an exchange, if there is one.
func (c *Conn) DeleteExchange(ctx context.Context, name string) error {
	return c.declare(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) })
}

// A Binding leads from an exchange to a queue or another exchange.
type Binding struct {
	Source, Destination string
	ToExchange          bool
	Key                 string
	Arguments           field.Table
}

// Bind adds a binding.
func (c *Conn) Bind(ctx context.Context, b Binding) error {
	return c.declare(ctx, func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeBind(b.Destination, b.Key, b.Source, false, amqptable.FromField(b.Arguments))
		}
		return ch.QueueBind(b.Destination, b.Key, b.Source, false, amqptable.FromField(b.Arguments))
	})
}

// Unbind removes a binding, if there is one.
func (c *Conn) Unbind(ctx context.Context, b Binding) error {
	return c.declare(ctx, func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeUnbind(b.Destination, b.Key, b.Source, false, amqptable.FromField(b.Arguments))
		}
		return ch.QueueUnbind(b.Destination, b.Key, b.Source, amqptable.FromField(b.Arguments))
	})
}

// SharesVhostWith reports whether two connections are known to lead to the same vhost of the same cluster. Two clusters
// may have one name, so it looks through the one for an exclusive queue of the other. A user who may declare none gets false.
func (c *Conn) SharesVhostWith(ctx context.Context, other *Conn) bool {
	switch {
	case c.URI.Vhost != other.URI.Vhost || c.ClusterName() != other.ClusterName():
		return false
	case c.URI.Local() && other.URI.Local() || c.URI.Address() == other.URI.Address():
		return true
	}
	name := "shovel-probe-" + rand.Text()
	err := c.declare(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, false, false, true, false, nil)
		return err
	})
	if err != nil {
		return false
	}
	_, err = other.CountReady(ctx, name)
	_ = c.DeleteQueue(ctx, name) // or else it ends with the connection
	return Is(err, reply.ResourceLocked)
}
