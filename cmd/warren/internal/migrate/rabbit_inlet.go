package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/router"
)

// exchangeHeader holds the exchange that a message had before it entered RabbitMQ by a work exchange.
const exchangeHeader = "x-source-exchange"

// priorityHeader holds the priority that a message had, if that would have changed its place in RabbitMQ.
const priorityHeader = "x-source-priority"

// A rabbitInlet publishes to RabbitMQ as any client would. RabbitMQ has no tickets, so it never sends a message a second time.
//
// A message's own exchange would give copies to other queues, and the default exchange would change its routing key.
// So each queue gets a fanout exchange of its own, the work exchange, for the time of its move.
type rabbitInlet struct {
	rabbit       *endpoint
	connection   *amqpclient.Connection
	impersonates bool // the login may publish under any user_id
}

// A workExchange may exist without being ready, after a run that was killed.
type workExchange struct{ exists, isReady bool }

func (e *endpoint) impersonates(ctx context.Context) (bool, error) {
	self, err := get[struct{ Tags auth.Tags }](ctx, e, management.Path("whoami"))
	return slices.Contains(self.Tags, auth.Impersonator), err
}

func (in rabbitInlet) check(m *message) error {
	if self := in.rabbit.api.User().Username(); m.UserId != "" && m.UserId != self && !in.impersonates {
		return fmt.Errorf("a message has the user_id '%s': give user '%s' the tag impersonator in RabbitMQ, and run again", m.UserId, self)
	}
	return nil
}

// inspect waits for RabbitMQ's statistics to catch up, if it needs them.
func (in rabbitInlet) inspect(ctx context.Context, q *queue) (target management.Object, err error) {
	for start := time.Now(); ; time.Sleep(poll) {
		target, err = in.describe(ctx, q)
		if !errors.As(err, new(mayBeStale)) || time.Since(start) > statisticsLag {
			return target, err
		}
	}
}

// A mayBeStale is a complaint that later statistics may do away with.
type mayBeStale struct{ error }

func (in rabbitInlet) describe(ctx context.Context, q *queue) (management.Object, error) {
	if err := in.checkSettings(ctx, q); err != nil {
		return nil, err
	}
	target, err := countInRabbitMQ(in.connection, q)
	if err != nil || q.settings.MaxLengthBytes == router.Unlimited || q.isStream() {
		return target, err
	}
	// The bytes are read once, and from then on counted here. Those that consumers take meanwhile still count.
	bytes := number(q.before, "message_bytes_ready") + q.arrivedBytes
	if q.before == nil && held(target) > 0 {
		statistics, err := in.get(ctx, q, "")
		if err != nil {
			return nil, err
		}
		if number(statistics, "messages_ready") != held(target) {
			return nil, mayBeStale{errors.New("its queue in RabbitMQ is in use, so the room under its max-length-bytes is not known")}
		}
		bytes = number(statistics, "message_bytes_ready")
	}
	target["message_bytes_ready"] = management.JSON(bytes)
	return target, nil
}

func (in rabbitInlet) checkSettings(ctx context.Context, q *queue) error {
	const effective = "effective_policy_definition"
	current, err := in.get(ctx, q, withoutStatistics)
	if err != nil {
		return err
	}
	if current[effective] != nil {
		return in.rabbit.checkSettings(q, current)
	}
	statistics, err := in.get(ctx, q, "") // where older releases have it
	if err != nil {
		return err
	}
	if statistics[effective] == nil || statistics.Text("policy") != current.Text("policy") {
		return mayBeStale{errors.New("RabbitMQ does not say which policies its queue has")}
	}
	if err := in.rabbit.checkSettings(q, statistics); err != nil {
		return mayBeStale{err}
	}
	return nil
}

func (in rabbitInlet) get(ctx context.Context, q *queue, query string) (management.Object, error) {
	target, err := get[management.Object](ctx, in.rabbit, management.Path("queues", q.vhost, q.name)+query)
	if err != nil {
		return nil, fmt.Errorf("its queue in RabbitMQ: %w", err)
	}
	return target, nil
}

// countInRabbitMQ asks over AMQP, and answers with the API's names.
func countInRabbitMQ(connection *amqpclient.Connection, q *queue) (management.Object, error) {
	channel, err := connection.Channel()
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	status, err := inspect(channel, q.name)
	if err != nil {
		return nil, fmt.Errorf("its queue in RabbitMQ: %w", err)
	}
	ready := management.JSON(status.Messages)
	return management.Object{"messages": ready, "messages_ready": ready, "consumers": management.JSON(status.Consumers)}, nil
}

// alwaysTakenBytes is taken to be within any max_message_size.
const alwaysTakenBytes = 4 << 10

func (in rabbitInlet) store(ctx context.Context, q *queue, messages []*message) (stored int, err error) {
	if err := in.makeExchange(ctx, q); err != nil {
		return 0, fmt.Errorf("cannot make an exchange for it in RabbitMQ: %w", err)
	}
	// RabbitMQ refuses a message that is too large by closing the channel, and never confirms those ahead, although it
	// stores them. So a message that is larger than any before it is sent only after all those have been confirmed.
	for stored < len(messages) && err == nil {
		var publications []publication
		for i, m := range messages[stored:] {
			if len(m.Body) > max(q.largestSent, alwaysTakenBytes) && i > 0 {
				break
			}
			q.largestSent = max(q.largestSent, len(m.Body))
			publications = append(publications, in.publicationOf(m))
		}
		var confirmed int
		confirmed, err = send(in.rabbit, in.connection, publications)
		stored += confirmed
	}
	return stored, err
}

func (in rabbitInlet) publicationOf(m *message) publication {
	q := m.to
	p := publication{q, "", m.RoutingKey, m.publishing()}
	if m.Exchange != "" || m.RoutingKey != q.name || m.Headers["CC"] != nil || m.Headers["BCC"] != nil {
		p.exchange, p.Headers[exchangeHeader] = q.workName(), m.Exchange
	}
	// Warren had it on disk whatever its mode. A classic queue would confirm it from memory.
	if q.expected.kind == router.Classic && q.source.Is("durable") {
		p.DeliveryMode = amqp.Persistent
	}
	// The queue has ignored priorities so far, and as a quorum queue would reorder its backlog by them. A priority of 0 is sent as none.
	becomesRanked := q.kind() == router.Classic && q.settings.MaxPriority == 0 && q.expected.kind == router.Quorum
	if becomesRanked && m.Priority != 0 && m.Priority != normalPriority && !in.rabbit.ignoresPriority(router.Quorum, m.Priority) {
		p.Priority, p.Headers[priorityHeader] = normalPriority, int32(m.Priority)
	}
	return p
}

func (in rabbitInlet) makeExchange(ctx context.Context, q *queue) error {
	if q.exchange.isReady {
		return nil
	}
	q.exchange.exists = true
	declaration := management.Object{"type": management.JSON("fanout"), "durable": management.JSON(true)}
	if err := put(ctx, in.rabbit, management.Path("exchanges", q.vhost, q.workName()), declaration); err != nil {
		return err
	}
	// The API has made the exchange, and AMQP binds it. So this also shows that both lead to the same RabbitMQ.
	for start := time.Now(); ; time.Sleep(poll) {
		err := in.bind(q)
		q.exchange.isReady = err == nil
		if amqpclient.Code(err) != amqp.NotFound {
			return err
		}
		if time.Since(start) > spreadTimeout {
			return fmt.Errorf("%w (if the AMQP address of the target leads to another broker than --to does, give --to-amqp)", err)
		}
	}
}

// spreadTimeout is how long an exchange may take to become known on another node.
const spreadTimeout = 2 * time.Second

func (in rabbitInlet) bind(q *queue) error {
	channel, err := in.connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	// RabbitMQ may accept a binding from an exchange that it does not have.
	if err := channel.ExchangeDeclarePassive(q.workName(), "fanout", true, false, false, false, nil); err != nil {
		return channel.Explain(err)
	}
	return channel.Explain(channel.QueueBind(q.name, "", q.workName(), false, nil))
}

func (in rabbitInlet) release(ctx context.Context, q *queue) error {
	if !q.exchange.exists {
		return nil
	}
	q.exchange = workExchange{}
	return in.rabbit.delete(ctx, management.Path("exchanges", q.vhost, q.workName()))
}

// countTargetsInRabbitMQ counts the queues that messages may have gone to. A stream's count lags.
func (p *Plan) countTargetsInRabbitMQ(ctx context.Context) (map[queueName]management.Object, error) {
	targets := map[queueName]management.Object{}
	for _, queues := range byVhost(slices.DeleteFunc(slices.Clone(p.queues), func(q *queue) bool { return q.fault != nil && q.before == nil })) {
		connection, err := p.to.dial(ctx, queues[0].vhost)
		if err != nil {
			return nil, err
		}
		start := time.Now()
		for _, q := range queues {
			target, _ := countInRabbitMQ(connection, q) // the outcome says that it cannot be counted
			for target != nil && q.isStream() && held(target) < held(q.before)+q.arrived && time.Since(start) < statisticsLag {
				time.Sleep(poll)
				target, _ = countInRabbitMQ(connection, q)
			}
			targets[q.queueName] = target
		}
		connection.Close()
	}
	return targets, nil
}
