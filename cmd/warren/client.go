package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/pflag"
)

// closeTimeout bounds the wait for a broker to answer connection.close.
const closeTimeout = 10 * time.Second

func registerURL(flags *pflag.FlagSet, address *string) {
	flags.StringVar(address, "url", "amqp://guest:guest@127.0.0.1:5672/", "`URL` of any node")
}

// A client is the connection of publish or consume, with its one channel.
type client struct {
	*amqp.Channel
	connection *amqp.Connection
	closed     chan *amqp.Error
}

// withClient connects, calls use and disconnects. If ctx ends first, the
// connection closes, which ends whatever use is waiting for.
func withClient(ctx context.Context, address string, use func(*client) error) error {
	connection, err := dial(address)
	if err != nil {
		return err
	}
	hangUp := func() { _ = connection.CloseDeadline(time.Now().Add(closeTimeout)) }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()

	c := &client{connection: connection}
	if err = c.openChannel(); err == nil {
		err = use(c)
	}
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return errors.New(refusal.Reason)
	}
	return err
}

// dial connects. Its errors never hold the URL, which has a password in it.
func dial(address string) (*amqp.Connection, error) {
	uri, err := amqp.ParseURI(address)
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		err = errors.New("it is malformed")
	}
	if err != nil {
		return nil, fmt.Errorf("--url must look like amqp://user:password@host:5672/vhost: %w", err)
	}
	connection, err := amqp.Dial(address)
	if _, unreachable := errors.AsType[*net.OpError](err); unreachable {
		return nil, fmt.Errorf("%w (is a broker running? \"warren dev\" starts one)", err)
	}
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		err = errors.New(refusal.Reason)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), err)
	}
	return connection, nil
}

func (c *client) openChannel() (err error) {
	if c.Channel, err = c.connection.Channel(); err == nil {
		c.closed = c.NotifyClose(make(chan *amqp.Error, 1))
	}
	return err
}

// ensureQueue declares a durable queue, unless one of that name exists with whatever arguments.
func (c *client) ensureQueue(name string) error {
	_, err := c.QueueDeclarePassive(name, true, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.NotFound {
		return err
	}
	if err := c.openChannel(); err != nil { // the 404 closed the last one
		return err
	}
	_, err = c.QueueDeclare(name, true, false, false, false, nil)
	return err
}

// explain returns the reason why the channel has closed, or err if none was given.
func (c *client) explain(err error) error {
	if c.IsClosed() {
		if reason := <-c.closed; reason != nil {
			return reason
		}
	}
	return err
}
