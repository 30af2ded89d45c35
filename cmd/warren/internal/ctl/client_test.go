package ctl

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

// A client is an application that waits for each confirm. Its name would clear a terminal.
type client struct {
	*amqp.Channel
	t *testing.T
}

func connect(t *testing.T, node *broker.Broker, login string) client {
	connection, err := amqp.DialConfig("amqp://"+login+"@"+node.AMQPAddr(), amqp.Config{Properties: amqp.Table{"connection_name": "app\x1b[2J"}})
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	must(t, err)
	must(t, channel.Confirm(false))
	return client{channel, t}
}

func (c client) declare(queue string, arguments amqp.Table) {
	c.t.Helper()
	_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
	must(c.t, err)
}

func (c client) send(exchange, key string, messages ...amqp.Publishing) {
	c.t.Helper()
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, m)
		must(c.t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			c.t.Fatal("a message was not confirmed")
		}
	}
}

func (c client) take(queue string) amqp.Delivery {
	c.t.Helper()
	d, found, err := c.Get(queue, false)
	if !found {
		c.t.Fatalf("queue %s has no message: %v", queue, err)
	}
	return d
}

// drain acks all that is ready in a queue, and returns the bodies. The last get follows the acks.
func (c client) drain(queue string) string {
	c.t.Helper()
	var bodies []string
	for {
		d, found, err := c.Get(queue, false)
		must(c.t, err)
		if !found {
			return strings.Join(bodies, " ")
		}
		bodies = append(bodies, string(d.Body))
		must(c.t, d.Ack(false))
	}
}

func (c client) holds(queue, want string) {
	c.t.Helper()
	if got := c.drain(queue); got != want {
		c.t.Errorf("queue %s has %q, want %q", queue, got, want)
	}
}
