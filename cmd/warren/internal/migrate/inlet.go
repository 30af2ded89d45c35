package migrate

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/session"
)

// An inlet is the way into the queues of one vhost at the target.
type inlet interface {
	// inspect returns what the target says of a queue. It checks once more that the settings are
	// as planned, since a policy may have changed.
	inspect(ctx context.Context, q *queue) (management.Object, error)
	// check refuses a message that the target is known not to take.
	check(m *message) error
	// store returns how many of a queue's messages, from the first on, the target has. The error says why it has no more.
	store(ctx context.Context, from *queue, messages []*message) (stored int, err error)
	// release removes what store has needed for a queue.
	release(ctx context.Context, q *queue) error
}

// A warrenInlet publishes to session.RestoreExchange, with tickets by which a queue stores each message once.
type warrenInlet struct {
	source, warren *endpoint
	connection     *amqpclient.Connection
}

func (in warrenInlet) inspect(ctx context.Context, q *queue) (management.Object, error) {
	target, err := get[management.Object](ctx, in.warren, management.Path("queues", q.vhost, q.name))
	if err != nil {
		return nil, fmt.Errorf("its queue in Warren: %w", err)
	}
	return target, in.warren.checkSettings(q, target)
}

func (warrenInlet) check(*message) error { return nil }

func (warrenInlet) release(context.Context, *queue) error { return nil }

func (in warrenInlet) store(_ context.Context, from *queue, messages []*message) (int, error) {
	publications := make([]publication, len(messages))
	for i, m := range messages {
		publishing := m.publishing()
		publishing.Headers[session.RestoreHeader] = []any{m.Exchange, m.RoutingKey, m.failures}
		if !from.isStream() {
			publishing.Headers[session.TicketHeader] = []any{from.journal.batch, int32(m.position), in.source.ignoresPriority(from.kind(), m.Priority)}
		}
		publications[i] = publication{m.to, session.RestoreExchange, m.to.name, publishing}
	}
	stored, err := send(in.warren, in.connection, publications)
	if err == nil || from.isStream() {
		return stored, err
	}
	// A refusal closes the channel, perhaps before the confirms of the messages ahead. With their tickets they can be sent again.
	for ; stored < len(publications); stored++ {
		if _, err := send(in.warren, in.connection, publications[stored:stored+1]); err != nil {
			return stored, err
		}
	}
	return stored, nil
}

// A publication is what is sent to one of the target's queues.
type publication struct {
	to            *queue
	exchange, key string
	amqp.Publishing
}

var errNacked = errors.New("it was nacked")

// send returns how many of the publications, from the first on, the target has. The error says why it has no more.
func send(target *endpoint, connection *amqpclient.Connection, publications []publication) (confirmed int, err error) {
	channel, err := connection.Channel()
	if err != nil {
		return 0, err
	}
	defer channel.Close()
	confirmed, err = publish(channel, publications)
	if err != nil {
		err = fmt.Errorf("a message was not taken by %s: %w", target.product(), channel.Explain(err))
	}
	// A message for a queue that is being deleted is confirmed too.
	if gone := requireQueues(connection, publications[:confirmed]); gone != nil {
		return 0, fmt.Errorf("its queue in %s: %w", target.product(), gone)
	}
	return confirmed, err
}

func publish(channel *amqpclient.Channel, publications []publication) (confirmed int, err error) {
	if err := channel.Confirm(false); err != nil {
		return 0, err
	}
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, len(publications)))
	returns := channel.NotifyReturn(make(chan amqp.Return, len(publications)))
	for _, p := range publications {
		if channel.Publish(p.exchange, p.key, true, false, p.Publishing) != nil {
			_ = channel.Close() // so that the confirms end
			break
		}
	}
	for confirmed < len(publications) {
		switch confirm, open := <-confirms; {
		case !open:
			return confirmed, amqp.ErrClosed
		case len(returns) > 0: // a return comes before its confirm, and does not say which that is
			return confirmed, errNoRoute
		case !confirm.Ack:
			return confirmed, errNacked
		}
		confirmed++
	}
	return confirmed, nil
}

var errNoRoute = errors.New("it has reached no queue")

func requireQueues(connection *amqpclient.Connection, publications []publication) error {
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	found := map[*queue]bool{}
	for _, p := range publications {
		if found[p.to] {
			continue
		}
		if _, err := inspect(channel, p.to.name); err != nil {
			return err
		}
		found[p.to] = true
	}
	return nil
}
