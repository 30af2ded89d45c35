package amqp

import (
	"strings"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

// oneLine drops line breaks from a name. RabbitMQ does so in the methods that change the topology.
var oneLine = strings.NewReplacer("\n", "", "\r", "").Replace

func (ch *channel) declareExchange(m *wire.ExchangeDeclare) error {
	c, name := ch.conn, oneLine(m.Exchange)
	if m.Passive {
		return c.session.InspectExchange(c.ctx, name)
	}
	_, err := c.session.DeclareExchange(c.ctx, router.ExchangeDeclaration{
		Name: name, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	})
	return err
}

func (ch *channel) deleteExchange(m *wire.ExchangeDelete) error {
	c := ch.conn
	return c.session.DeleteExchange(c.ctx, oneLine(m.Exchange), m.IfUnused)
}

func (ch *channel) bindExchange(m *wire.ExchangeBind) error {
	c := ch.conn
	return c.session.Bind(c.ctx, exchangeBinding(m))
}

func (ch *channel) unbindExchange(m *wire.ExchangeUnbind) error {
	c := ch.conn
	return c.session.Unbind(c.ctx, exchangeBinding((*wire.ExchangeBind)(m)))
}

func exchangeBinding(m *wire.ExchangeBind) router.Binding {
	return router.Binding{
		Source: oneLine(m.Source), Destination: oneLine(m.Destination), ToExchange: true, Key: m.Key, Arguments: m.Arguments,
	}
}

func (ch *channel) bindQueue(m *wire.QueueBind) error {
	c := ch.conn
	b, err := ch.queueBinding(m.Queue, m.Exchange, m.Key, m.Arguments)
	if err != nil {
		return err
	}
	return c.session.Bind(c.ctx, b)
}

func (ch *channel) unbindQueue(m *wire.QueueUnbind) error {
	c := ch.conn
	b, err := ch.queueBinding(m.Queue, m.Exchange, m.Key, m.Arguments)
	if err != nil {
		return err
	}
	return c.session.Unbind(c.ctx, b)
}

func (ch *channel) queueBinding(queue, exchange, key string, arguments field.Table) (router.Binding, error) {
	if queue == "" && key == "" {
		key = ch.lastQueue
	}
	queue, err := ch.queueName(queue)
	return router.Binding{Source: oneLine(exchange), Destination: oneLine(queue), Key: key, Arguments: arguments}, err
}

// queueName resolves the empty name to the queue last declared on the channel.
func (ch *channel) queueName(name string) (string, error) {
	if name != "" {
		return name, nil
	}
	if ch.lastQueue == "" {
		return "", reply.Errorf(reply.NotFound, "no previously declared queue")
	}
	return ch.lastQueue, nil
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) error {
	status, err := ch.findOrMakeQueue(m)
	if err == nil {
		ch.lastQueue = status.Name
	}
	return ch.answer(m.NoWait, &wire.QueueDeclareOk{Queue: status.Name, Messages: status.Messages, Consumers: status.Consumers}, err)
}

func (ch *channel) findOrMakeQueue(m *wire.QueueDeclare) (quorum.Status, error) {
	c, name := ch.conn, oneLine(m.Queue)
	switch {
	case name == replyQueue:
		return quorum.Status{Name: name, Consumers: 1}, nil
	case strings.HasPrefix(name, replyPrefix):
		return quorum.Status{Name: name, Consumers: 1}, c.server.replies.inspect(c.ctx, c.vhost, name)
	case m.Passive:
		name, err := ch.queueName(name)
		if err != nil {
			return quorum.Status{}, err
		}
		return c.session.Inspect(c.ctx, name)
	}
	return c.session.Declare(c.ctx, router.QueueDeclaration{
		Name: name, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
	})
}

func (ch *channel) purgeQueue(m *wire.QueuePurge) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	purged, err := ch.conn.session.Purge(ch.conn.ctx, name)
	return ch.answer(m.NoWait, &wire.QueuePurgeOk{Messages: purged}, err)
}

func (ch *channel) deleteQueue(m *wire.QueueDelete) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	deleted, err := ch.conn.session.Delete(ch.conn.ctx, oneLine(name), m.IfUnused, m.IfEmpty)
	return ch.answer(m.NoWait, &wire.QueueDeleteOk{Messages: deleted}, err)
}
