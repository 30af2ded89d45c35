package migrate

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router"
)

// A safeguard keeps the source from dropping a message at its delivery limit because a migration has given
// it back, be it by dying. No client can read a message without that risk, so only the source can avert it.
//
// It is a policy at the source for as long as the queue is being moved: the queue's own, with some keys changed.
// Its name ends in that of the queue's own, so that the run after a killed one knows what it stands for.
type safeguard struct {
	hasPolicy bool
	hasQueue  bool  // that catches the messages
	caught    int64 // in that queue, when last counted
}

// A protection is what a safeguard can do for a queue.
type protection uint8

const (
	notNeeded protection = iota
	// lifted is for a default limit or a policy's, which another policy can replace.
	lifted
	// caught is for the limit of an argument or an operator policy. What passes it is dead-lettered to a queue of the safeguard's.
	caught
	// unprotected is for such a limit on a queue that has a dead-letter exchange, where the message goes.
	unprotected
)

const (
	deliveryLimitKey = "delivery-limit"
	// liftedLimit is no negative number, which RabbitMQ 3 would refuse.
	liftedLimit = 1_000_000_000
)

func (q *queue) protection() protection {
	byArgument, hasArgument := q.source.Int("arguments.x-" + deliveryLimitKey)
	value, _ := q.operatorPolicy.Definition.Get(deliveryLimitKey)
	byOperator, hasOperator := value.Int()
	switch {
	case q.settings.DeliveryLimit == router.Unlimited || q.isStream():
		return notNeeded
	case (!hasArgument || byArgument < 0) && (!hasOperator || byOperator < 0):
		return lifted
	case !q.settings.DeadLetter:
		return caught
	}
	return unprotected
}

func (q *queue) safeguardPrefix() string { return q.workName() + "." }

func (q *queue) safeguardPath() string {
	return management.Path("policies", q.vhost, q.safeguardPrefix()+q.policy.Name)
}

// onlyFor returns a policy that outranks all others for one queue.
func onlyFor(name string, definition field.Table) policy {
	return policy{Pattern: "^" + regexp.QuoteMeta(name) + "$", ApplyTo: "queues", Priority: math.MaxInt32, Definition: definition}
}

func (m mover) raiseSafeguard(ctx context.Context, q *queue) error {
	definition := slices.Clone(q.policy.Definition)
	switch q.protection() {
	case notNeeded, unprotected:
		return nil
	case lifted:
		definition = definition.With(deliveryLimitKey, field.Int(liftedLimit))
	case caught:
		if err := m.makeSafeguardQueue(ctx, q); err != nil {
			return err
		}
		definition = definition.With("dead-letter-exchange", field.String("")).With("dead-letter-routing-key", field.String(q.workName()))
	}
	q.safeguard.hasPolicy = true
	return put(ctx, m.source, q.safeguardPath(), onlyFor(q.name, definition))
}

// makeSafeguardQueue makes a classic queue, which has no delivery limit. A policy that changes nothing hides the vhost's from it.
func (m mover) makeSafeguardQueue(ctx context.Context, q *queue) error {
	name := q.workName()
	declaration := management.Object{
		"durable": management.JSON(true), "arguments": management.JSON(management.Object{"x-queue-type": management.JSON("classic")}),
	}
	if err := put(ctx, m.source, management.Path("queues", q.vhost, name), declaration); err != nil {
		return err
	}
	q.safeguard.hasQueue = true
	return put(ctx, m.source, management.Path("policies", q.vhost, name), onlyFor(name, field.Table{{Name: "overflow", Value: field.String("drop-head")}}))
}

// lowerSafeguard leaves the safeguard's queue for the next run if it holds messages.
func (m mover) lowerSafeguard(ctx context.Context, q *queue) error {
	s := &q.safeguard
	if s.hasPolicy {
		if err := m.source.delete(ctx, q.safeguardPath()); err != nil {
			return err
		}
		s.hasPolicy = false
	}
	if !s.hasQueue || s.caught > 0 {
		return nil
	}
	if err := m.source.delete(ctx, management.Path("policies", q.vhost, q.workName())); err != nil {
		return err
	}
	if err := m.source.delete(ctx, management.Path("queues", q.vhost, q.workName())+"?if-empty=true"); err != nil {
		return err
	}
	s.hasQueue = false
	return nil
}

const (
	deathsHeader     = "x-death"
	firstDeathPrefix = "x-first-death-"
	lastDeathPrefix  = "x-last-death-"
)

// revive undoes the dead-lettering by which a safeguard has caught a message of q. One that died
// for another reason than its delivery limit, such as its TTL, would have been dropped, and goes nowhere.
func (m *message) revive(q *queue) {
	deaths, _ := m.Headers[deathsHeader].([]any)
	if len(deaths) == 0 {
		return
	}
	death, _ := deaths[0].(amqp.Table)
	if death["reason"] != "delivery_limit" {
		m.to = nil
		return
	}
	m.Redelivered, m.failures = true, q.settings.DeliveryLimit
	m.Exchange, _ = death["exchange"].(string)
	m.Expiration, _ = death["original-expiration"].(string)
	if keys, _ := death["routing-keys"].([]any); len(keys) > 0 {
		m.RoutingKey, _ = keys[0].(string)
		if m.Headers["CC"] == nil && len(keys) > 1 {
			m.Headers["CC"] = keys[1:]
		}
	}
	if times := integer(death["count"]); times > 1 {
		death["count"] = times - 1
		return
	}
	m.keepDeaths(deaths[1:])
}

// keepDeaths makes a message's headers tell of these deaths alone.
func (m *message) keepDeaths(deaths []any) {
	if len(deaths) == 0 {
		for name := range m.Headers {
			if name == deathsHeader || strings.HasPrefix(name, firstDeathPrefix) || strings.HasPrefix(name, lastDeathPrefix) {
				delete(m.Headers, name)
			}
		}
		return
	}
	m.Headers[deathsHeader] = deaths
	latest, _ := deaths[0].(amqp.Table)
	for _, name := range []string{"queue", "reason", "exchange"} {
		m.Headers[lastDeathPrefix+name] = latest[name]
	}
}
