package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/router/linkspec"
)

// callTimeout is how long a broker may take to answer a method.
const callTimeout = 30 * time.Second

var (
	errClosed   = errors.New("the link has closed its connection")
	errNoAnswer = fmt.Errorf("the broker has not answered for %s", timetext.Duration(callTimeout))
)

// Is reports whether a broker closed a channel or a connection with this code.
func Is(err error, code reply.Code) bool {
	e, ok := errors.AsType[*reply.Error](err)
	return ok && e.Code == code
}

// A Conn is a connection of AMQP 0-9-1. It is safe for concurrent use. While a transfer's window is full, nothing is read
// from the connection to its source, so declarations that must not wait for that need a connection of their own.
type Conn struct {
	// URI is the one that was picked.
	URI     linkspec.URI
	dialer  Dialer
	socket  *socket
	client  *amqp.Connection
	ctx     context.Context
	cancel  context.CancelCauseFunc
	blocked atomic.Pointer[string]

	mu   sync.Mutex
	idle []*amqp.Channel // for declarations
}

// open performs the handshake, which ctx bounds. It takes the connection over.
func (d Dialer) open(ctx context.Context, conn net.Conn, uri linkspec.URI) (_ *Conn, err error) {
	config := d.config(uri)
	c := &Conn{URI: uri, dialer: d, socket: newSocket(conn, config.Heartbeat)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	defer context.AfterFunc(ctx, func() { c.Abort(context.Cause(ctx)) })()
	if c.client, err = amqp.Open(c.socket, config); err != nil {
		c.Abort(d.explainHandshake(c.Explain(err), err, uri))
		return nil, context.Cause(c.ctx)
	}
	go c.watch(c.client.NotifyClose(make(chan *amqp.Error, 1)), c.client.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

func (d Dialer) explainHandshake(explained, err error, uri linkspec.URI) error {
	switch {
	case errors.Is(err, amqp.ErrCredentials) && uri.Local():
		return fmt.Errorf("the link's creator '%s' can no longer log in", d.Creator.Owner())
	case errors.Is(err, amqp.ErrCredentials):
		return errors.New("the login was refused: check the user and the password")
	case errors.Is(err, amqp.ErrSASL):
		return errors.New("the broker does not offer this auth_mechanism")
	}
	return explained
}

// watch ends with the connection.
func (c *Conn) watch(closes <-chan *amqp.Error, blocks <-chan amqp.Blocking) {
	for {
		select {
		case block := <-blocks:
			if block.Active {
				c.blocked.Store(&block.Reason)
			} else {
				c.blocked.Store(nil)
			}
		case cause := <-closes:
			if cause == nil {
				c.Abort(errClosed)
			} else {
				c.Abort(c.Explain(cause))
			}
			return
		}
	}
}

// Explain turns an error of the client library into its cause, which is a *reply.Error if the broker gave one.
func (c *Conn) Explain(err error) error {
	e, ok := errors.AsType[*amqp.Error](err)
	switch failure := c.socket.failure.Load(); {
	case err == nil:
		return nil
	case ok && e.Server:
		return &reply.Error{Code: reply.Code(e.Code), Text: e.Reason}
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case failure != nil:
		return *failure
	case ok && e.Code == amqp.FrameError:
		return fmt.Errorf("the broker has sent what cannot be read as AMQP 0-9-1: %s", e.Reason)
	}
	return err
}

// Context ends with the connection, and has the cause.
func (c *Conn) Context() context.Context { return c.ctx }

// Another makes a further connection to the same URI.
func (c *Conn) Another(ctx context.Context) (*Conn, error) {
	return c.dialer.Dial(ctx, []linkspec.URI{c.URI})
}

// ClusterName is the name that the broker gives its cluster.
func (c *Conn) ClusterName() string {
	name, _ := c.client.Properties["cluster_name"].(string)
	return name
}

// Product is the broker's name for itself, such as RabbitMQ, and the version that it gives.
func (c *Conn) Product() (name, version string) {
	name, _ = c.client.Properties["product"].(string)
	version, _ = c.client.Properties["version"].(string)
	return name, version
}

// Capable reports whether the broker offers a capability.
func (c *Conn) Capable(capability string) bool {
	offered, _ := c.client.Properties["capabilities"].(amqp.Table)
	yes, _ := offered[capability].(bool)
	return yes
}

// Blocked reports whether the broker has stopped reading publishes, and why.
func (c *Conn) Blocked() (reason string, blocked bool) {
	if reason := c.blocked.Load(); reason != nil {
		return *reason, true
	}
	return "", false
}

// FrameMax is the agreed size of frames.
func (c *Conn) FrameMax() int { return c.client.Config.FrameSize }

// Channel opens a channel. Calls on it that wait for the broker belong in Call.
func (c *Conn) Channel() (channel *amqp.Channel, err error) {
	err = c.Call(func() (err error) {
		channel, err = c.client.Channel()
		return err
	})
	return channel, err
}

// Call runs calls of the client library and explains their error. It ends the connection if they take too long.
func (c *Conn) Call(calls func() error) error {
	defer time.AfterFunc(callTimeout, func() { c.Abort(errNoAnswer) }).Stop()
	return c.Explain(calls())
}

// InOneWrite gathers what the calls send, so they must not wait for an answer.
func (c *Conn) InOneWrite(calls func() error) error {
	_ = c.socket.setCorked(true) // nothing is gathered yet
	err := calls()
	if flushed := c.socket.setCorked(false); err == nil {
		err = flushed
	}
	return c.Explain(err)
}

// LimitReadAhead makes the connection fail with ErrOversize rather than read so many bytes between two calls of Claim.
// With 0 there is no limit.
func (c *Conn) LimitReadAhead(bytes int) {
	c.socket.maxUnclaimed.Store(int64(bytes))
	c.Claim()
}

// Claim says that a consumer has taken a delivery from the client library.
func (c *Conn) Claim() {
	c.socket.unclaimed.Store(0)
	c.socket.readable.Notify()
}

// Pause stops or resumes reading, so that deliveries wait in the network and at the broker.
func (c *Conn) Pause(paused bool) {
	c.socket.paused.Store(paused)
	c.socket.readable.Notify()
}

// Close ends the connection within a second.
func (c *Conn) Close() {
	defer time.AfterFunc(closeGrace, func() { c.Abort(errClosed) }).Stop()
	_ = c.client.Close() // it ends either way
	c.Abort(errClosed)
}

// Abort ends the connection at once, and with it every call. Only the first cause counts.
func (c *Conn) Abort(cause error) {
	c.cancel(cause)
	_ = c.socket.Close()
}
