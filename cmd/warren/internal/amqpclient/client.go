// Package amqpclient is what the commands that speak AMQP have in common:
// connecting, and saying why a channel has closed.
//
// No error that it returns holds a URL, which has a password in it.
package amqpclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// closeTimeout bounds the wait for a broker to answer connection.close.
const closeTimeout = 10 * time.Second

// Parse checks a URL.
func Parse(address string) (amqp.URI, error) {
	uri, err := amqp.ParseURI(address)
	// An unescaped / ? or # in a password ends the host early, and an error would then show a part of it as the port.
	parsed, malformed := url.Parse(address)
	if malformed != nil || parsed.User == nil && strings.Contains(address, "@") {
		err = errors.New("it is malformed")
	}
	if err != nil {
		return uri, fmt.Errorf("the URL must look like amqp://user:password@host:5672/vhost: %w", err)
	}
	return uri, nil
}

// A Connection closes when its context ends, which ends whatever waits on it.
type Connection struct {
	*amqp.Connection
	release func() bool
}

// Dial connects to the vhost that a URL names or, if it is not empty, to the one given.
// The broker lists the connection under name.
func Dial(ctx context.Context, address, vhost, name string) (*Connection, error) {
	uri, err := Parse(address)
	if err != nil {
		return nil, err
	}
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	connection, err := amqp.DialConfig(address, amqp.Config{Vhost: vhost, Properties: properties, Locale: "en_US"})
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)), Plain(err))
	}
	c := &Connection{Connection: connection}
	c.release = context.AfterFunc(ctx, c.hangUp)
	return c, nil
}

func (c *Connection) hangUp() { _ = c.CloseDeadline(time.Now().Add(closeTimeout)) }

// Close says goodbye, and does not wait long for the answer.
func (c *Connection) Close() {
	c.release()
	c.hangUp()
}

// A Channel remembers why it closed.
type Channel struct {
	*amqp.Channel
	closed chan *amqp.Error
}

// Channel opens a channel.
func (c *Connection) Channel() (*Channel, error) {
	channel, err := c.Connection.Channel()
	if err != nil {
		return nil, Plain(err)
	}
	return &Channel{channel, channel.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

// Explain returns the reason why the channel has closed, once, or err if none was given.
func (c *Channel) Explain(err error) error {
	if err != nil && c.IsClosed() {
		if reason := <-c.closed; reason != nil {
			err = reason
		}
	}
	return Plain(err)
}

// Code returns the reply code of a broker's refusal, and 0 for any other error.
func Code(err error) int {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// Plain makes a broker's refusal read as its reply text alone.
func Plain(err error) error {
	if refusal, ok := err.(*amqp.Error); ok { //nolint:errorlint // one that is wrapped has been put in words already
		return plain{refusal}
	}
	return err
}

type plain struct{ refusal *amqp.Error }

func (p plain) Error() string { return p.refusal.Reason }
func (p plain) Unwrap() error { return p.refusal }
