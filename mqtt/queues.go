package mqtt

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

const (
	sessionQueuePrefix = "mqtt-subscription-"
	sharedQueuePrefix  = "mqtt-share-"
	// maxClientIDBytes keeps the names of a session's queues within their limit.
	maxClientIDBytes = maxShortString - len(sessionQueuePrefix) - len("qos0")

	// A clean session's queue for QoS 0 drops its oldest messages beyond these, so that a slow client fills no disk.
	maxBacklog      = 200_000
	maxBacklogBytes = 64 << 20
)

// A sessionQueue is one of the two that a session can have for its own subscriptions.
type sessionQueue uint8

const (
	qos0Queue sessionQueue = iota // its deliveries need no ack
	qos1Queue                     // for QoS 2 as well
)

func (q sessionQueue) consumerTag() string { return [...]string{"qos0", "qos1"}[q] }

func (q sessionQueue) name(clientID string) string {
	return sessionQueuePrefix + clientID + q.consumerTag()
}

// sessionQueueNames lists all the queues that end with a session.
func sessionQueueNames(clientID string) []string {
	return []string{qos0Queue.name(clientID), qos1Queue.name(clientID), router.RecordQueueName(journalName(clientID))}
}

// sharedQueueName names the queue of a filter that begins with $share/. If that is too long, it is named by a hash.
func sharedQueueName(filter string) string {
	name := sharedQueuePrefix + strings.TrimPrefix(filter, sharePrefix)
	if len(name) > maxShortString {
		return fmt.Sprintf("%s%x", sharedQueuePrefix, sha256.Sum256([]byte(filter)))
	}
	return name
}

// consumeOwn makes one of the session's queues and starts its consumer, unless that has been done.
func (s *subscriber) consumeOwn(q sessionQueue) error {
	if s.consuming[q] {
		return nil
	}
	c := s.conn
	d := router.QueueDeclaration{Name: q.name(c.clientID), Exclusive: true}
	if c.durable {
		d = c.server.config.durableQueue(d.Name)
	} else if q == qos0Queue {
		d.Arguments = backlogLimits
	}
	status, err := s.declare(d)
	if err == nil && status.Consumers > 0 && q == qos1Queue {
		s.awaitEarlierConsumer(d.Name)
	}
	if err == nil {
		err = c.channel.Consumers.Start(session.Subscription{Tag: q.consumerTag(), Queue: d.Name, NoAck: q == qos0Queue}, nil)
	}
	s.consuming[q] = err == nil
	return err
}

var backlogLimits = field.Table{}.With("x-max-length", field.Int(maxBacklog)).With("x-max-length-bytes", field.Int(maxBacklogBytes))

func (c *Config) durableQueue(name string) router.QueueDeclaration {
	arguments := field.Table{}.With("x-queue-type", field.String(c.DurableQueueType))
	if router.QueueType(c.DurableQueueType) == router.Quorum { // each lost connection would count toward its default limit
		arguments = arguments.With("x-delivery-limit", field.Int(router.Unlimited))
	}
	return router.QueueDeclaration{Name: name, Durable: true, Arguments: arguments}
}

// declare takes a queue that exists as it is. It may be from another broker, or from before a change of settings.
func (s *subscriber) declare(d router.QueueDeclaration) (session.QueueStatus, error) {
	c := s.conn
	status, err := c.Session().Declare(c.Context(), d)
	if _, differs := errors.AsType[*incident.Conflict](err); differs {
		return c.Session().Inspect(c.Context(), d.Name)
	}
	return status, err
}

// awaitEarlierConsumer waits until the queue has taken back what a connection on a silent node holds. Later
// messages would overtake that.
func (s *subscriber) awaitEarlierConsumer(queue string) {
	ctx, cancel := context.WithTimeout(s.conn.Context(), handOverTimeout)
	defer cancel()
	// A consumer that outlasts the wait is somebody else's, and the two then share the queue.
	_ = work.Poll(ctx, handOverInterval, func() bool {
		status, err := s.conn.Session().Inspect(ctx, queue)
		return err != nil || status.Consumers == 0
	})
}

func (s *subscriber) binding(queue, key string) router.Binding {
	return router.Binding{Source: s.conn.server.config.Exchange, Destination: queue, Key: key}
}

func (s *subscriber) bindings(q sessionQueue) ([]router.Binding, error) {
	c := s.conn
	return c.Session().Bindings(c.server.config.Exchange, q.name(c.clientID), false)
}

// unbind removes the bindings that have a key, whatever their arguments.
func (s *subscriber) unbind(q sessionQueue, key string) error {
	bindings, err := s.bindings(q)
	for i := 0; i < len(bindings) && err == nil; i++ {
		if bindings[i].Key == key {
			err = s.conn.Session().Unbind(s.conn.Context(), bindings[i])
		}
	}
	return err
}
