package session

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session/internal/quota"
	"github.com/warrenmq/warren/session/internal/socket"
)

const (
	// drainTimeout is how long a close waits for the queues to answer. The work goes on without it.
	drainTimeout = 2 * time.Second
	// maxConcurrentGets bounds the messages that a connection's channels can be fetching at once.
	maxConcurrentGets = 16
)

// Causes of a connection's end that its client cannot be told of.
var (
	ErrTLS    = socket.ErrTLS
	ErrUnread = errors.New("the client does not read what it has asked for")
)

// An expected error ends a connection for a reason that has been logged already.
type expected struct{ error }

func (e expected) Unwrap() error { return e.error }

// IsExpected reports whether the end of a connection with this cause needs no warning in the log.
func IsExpected(cause error) bool {
	_, is := errors.AsType[expected](cause)
	return is || errors.Is(cause, socket.ErrEvicted)
}

// Terms are what an edge has agreed with its client. They are shown to operators.
type Terms struct {
	Protocol             string // with its version, as RabbitMQ shows it, such as "MQTT 5-0"; empty for AMQP 0-9-1
	ClientID             string // MQTT's, for {client_id} in topic permissions
	Mechanism            string
	ClientProperties     field.Table
	FrameMax, ChannelMax int
	Heartbeat            time.Duration // 0: none
	// OutlivesToken keeps the connection open when its token has run out, so that the client may still renew it.
	OutlivesToken bool
}

// A Connection is a client's socket, from its accept to its close. Its edge calls Secure, LogIn and
// Enter, in that order, and ends it once its Context has ended.
type Connection struct {
	*socket.Socket
	Outbox Outbox

	service  *Service
	protocol string
	leaving  sync.Once

	// Fixed by LogIn and Enter.
	identity identity
	terms    Terms
	quotas   []quota.Key // that it counts against
	session  *Session

	token    token
	channels channelSet
	usage    usage
	blocked  atomic.Bool // in AwaitAlarms
}

// usage is what a connection's channels hold together, and Limits bound.
type usage struct {
	consumers        atomic.Int64 // of queues
	transactionBytes atomic.Int64
	gets             chan struct{} // a slot for each Get under way
}

func newConnection(service *Service, protocol string, s *socket.Socket) *Connection {
	c := &Connection{Socket: s, service: service, protocol: protocol}
	c.identity.client = incident.Client{Connection: s.Name(), From: s.Peer()}
	c.Outbox.wake = make(chan struct{}, 1)
	c.usage.gets = make(chan struct{}, maxConcurrentGets)
	return c
}

// SwitchProtocol is for an edge that takes a client over from its listener's, before LogIn.
func (c *Connection) SwitchProtocol(protocol string) { c.protocol = protocol }

// User is who has logged in, as auth.Delegate.Owner names them.
func (c *Connection) User() string { return c.identity.user }

// Session is the connection's use of its vhost, once Enter has succeeded.
func (c *Connection) Session() *Session { return c.session }

// Leave gives back all that the connection holds, and takes it out of the registry. No other call on the
// connection's session or channels may be under way. An edge calls it before it sends its last frame,
// so that a client which has seen that can count on its place being free.
func (c *Connection) Leave() {
	c.leaving.Do(func() {
		c.token.stop()
		if c.session != nil {
			c.closeSession()
		}
		for _, key := range c.quotas {
			c.service.quotas.Release(key)
		}
		if wasAdmitted := c.service.remove(c); wasAdmitted {
			c.announceSelf(event.ConnectionClosed)
		}
	})
}

func (c *Connection) closeSession() {
	channels := c.channels.all()
	for _, ch := range channels {
		ch.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	// The only failure that matters to either call is the timeout, after which its work goes on.
	_ = c.session.Drain(ctx)
	_ = c.session.Close(ctx)
	for _, ch := range channels {
		ch.Remove(nil)
	}
}

// Record adds an error that the client was told of to the node's incidents, unless the node itself was
// the cause or has recorded it already.
func (c *Connection) Record(kind incident.Kind, err error) {
	if !fault.Is(err, fault.Unavailable) && !IsExpected(err) {
		c.service.incidents.Note(kind, c.identity.vhost, c.identity.client, err, c.service.config.Node.Peers.Now())
	}
}

// Log writes to the node's log, with who the client is.
func (c *Connection) Log(level slog.Level, text string, args ...any) {
	who := []any{"client", c.Conn().RemoteAddr().String(), "user", c.identity.user, "vhost", c.identity.vhost}
	c.service.config.Logger.Log(context.Background(), level, text, append(who, args...)...)
}
