package main

import (
	"context"
	"errors"
	"fmt"
	"net"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
)

const localURL = "amqp://guest:guest@127.0.0.1:5672/"

func registerURL(flags *pflag.FlagSet, address *string) {
	flags.StringVar(address, "url", localURL, "`URL` of any node")
}

// A client is the connection of publish or consume, with its one channel.
type client struct {
	*amqpclient.Channel
	connection *amqpclient.Connection
}

// withClient connects, calls use and disconnects. If ctx ends first, the
// connection closes, which ends whatever use is waiting for.
func withClient(ctx context.Context, address string, use func(*client) error) error {
	connection, err := amqpclient.Dial(ctx, address, "", "warren")
	if err != nil {
		return suggestDev(err)
	}
	defer connection.Close()
	c := &client{connection: connection}
	c.Channel, err = connection.Channel()
	if err != nil {
		return err
	}
	return amqpclient.Plain(use(c))
}

func suggestDev(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return fmt.Errorf("%w (is a broker running? \"warren dev\" starts one)", err)
	}
	return err
}

// ensureQueue declares a durable queue, unless one of that name exists with whatever arguments.
func (c *client) ensureQueue(name string) error {
	_, err := c.QueueDeclarePassive(name, true, false, false, false, nil)
	if amqpclient.Code(err) != amqp.NotFound {
		return err
	}
	c.Channel, err = c.connection.Channel()
	if err != nil { // the 404 closed the last one
		return err
	}
	_, err = c.QueueDeclare(name, true, false, false, false, nil)
	return err
}
