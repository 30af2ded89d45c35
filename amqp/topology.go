package amqp

import (
	"strings"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// topology handles a channel's methods for exchanges, queues and bindings.
type topology struct {
	conn      *connection
	lastQueue string // what an empty queue name stands for
}

// oneLine drops line breaks from a name. RabbitMQ does so in the methods that change the topology.
var oneLine = strings.NewReplacer("\n", "", "\r", "").Replace

func (t *topology) declareExchange(m *wire.ExchangeDeclare) error {
	c, name := t.conn, oneLine(m.Exchange)
	if m.Passive {
		return c.Session().InspectExchange(c.Context(), name)
	}
	_, err := c.Session().DeclareExchange(c.Context(), router.ExchangeDeclaration{
		Name: name, Type: m.Type, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal, Arguments: m.Arguments,
	})
	return err
}

func (t *topology) deleteExchange(m *wire.ExchangeDelete) error {
	c := t.conn
	return c.Session().DeleteExchange(c.Context(), oneLine(m.Exchange), m.IfUnused)
}

func (t *topology) bindExchange(m *wire.ExchangeBind) error {
	c := t.conn
	return c.Session().Bind(c.Context(), exchangeBinding(m))
}

func (t *topology) unbindExchange(m *wire.ExchangeUnbind) error {
	c := t.conn
	return c.Session().Unbind(c.Context(), exchangeBinding((*wire.ExchangeBind)(m)))
}

func exchangeBinding(m *wire.ExchangeBind) router.Binding {
	return router.Binding{
		Source: oneLine(m.Source), Destination: oneLine(m.Destination), ToExchange: true, Key: m.Key, Arguments: m.Arguments,
	}
}

func (t *topology) bindQueue(m *wire.QueueBind) error {
	c := t.conn
	b, err := t.queueBinding(m.Queue, m.Exchange, m.Key, m.Arguments)
	if err != nil {
		return err
	}
	return c.Session().Bind(c.Context(), b)
}

func (t *topology) unbindQueue(m *wire.QueueUnbind) error {
	c := t.conn
	b, err := t.queueBinding(m.Queue, m.Exchange, m.Key, m.Arguments)
	if err != nil {
		return err
	}
	return c.Session().Unbind(c.Context(), b)
}

func (t *topology) queueBinding(queue, exchange, key string, arguments field.Table) (router.Binding, error) {
	if queue == "" && key == "" {
		key = t.lastQueue
	}
	queue, err := t.queueName(queue)
	return router.Binding{Source: oneLine(exchange), Destination: oneLine(queue), Key: key, Arguments: arguments}, err
}

// queueName resolves the empty name to the queue last declared on the channel.
func (t *topology) queueName(name string) (string, error) {
	if name != "" {
		return name, nil
	}
	if t.lastQueue == "" {
		return "", reply.Errorf(reply.NotFound, "no previously declared queue")
	}
	return t.lastQueue, nil
}

func (t *topology) declareQueue(m *wire.QueueDeclare) (session.QueueStatus, error) {
	status, err := t.findOrMakeQueue(m)
	if err == nil {
		t.lastQueue = status.Name
	}
	return status, err
}

func (t *topology) findOrMakeQueue(m *wire.QueueDeclare) (session.QueueStatus, error) {
	c, name := t.conn, oneLine(m.Queue)
	switch {
	case session.IsReplyQueue(name):
		return c.InspectReplyQueue(name)
	case m.Passive:
		name, err := t.queueName(name)
		if err != nil {
			return session.QueueStatus{}, err
		}
		given, _ := m.Arguments.Get(linkwire.NameArgument)
		if link, ok := given.Text(); ok {
			return c.Session().InspectForLink(c.Context(), name, link)
		}
		return c.Session().Inspect(c.Context(), name)
	}
	return c.Session().Declare(c.Context(), router.QueueDeclaration{
		Name: name, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete, Arguments: m.Arguments,
	})
}

func (t *topology) purgeQueue(m *wire.QueuePurge) (purged uint32, err error) {
	name, err := t.queueName(m.Queue)
	if err != nil {
		return 0, err
	}
	return t.conn.Session().Purge(t.conn.Context(), name)
}

func (t *topology) deleteQueue(m *wire.QueueDelete) (deleted uint32, err error) {
	name, err := t.queueName(m.Queue)
	if err != nil {
		return 0, err
	}
	return t.conn.Session().Delete(t.conn.Context(), oneLine(name), m.IfUnused, m.IfEmpty)
}
