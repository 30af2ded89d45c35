// Package session is what a client may do, whatever protocol it speaks. A protocol's package, called an
// edge, turns frames into calls on this one, and what this one has for the client into frames.
//
// A node has one [Service]. It accepts sockets, and gives each to its edge as a [Connection], which logs
// in and enters a vhost. From then on the connection has a [Session], for topology and publishing, and
// may open [Channel]s, which hold consumers, unacked deliveries, confirms and a transaction. All that is
// due to the client waits in the connection's [Outbox] until the edge's [Writer] takes it. A request
// over HTTP has a Session and nothing else: see [Service.Request].
//
// Errors that a client may be told of are *fault.Error.
//
// Invariants:
//   - A delivery gets its tag, and is reported as sent, only when the writer takes it. Until then it
//     can go back to its queue unflagged.
//   - Nothing follows the last frame of a channel or a connection.
//   - The queues call back holding their own locks. So callbacks take only Outbox.mu, and nothing that
//     locks is called with it held. Channel.mu comes before it, and may be held over calls that do not
//     wait. Registry.mu comes before channelSet.mu, and that before Outbox.mu.
//
// Only package broker is a promise to Go programs. This one may change in any release.
package session

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"log/slog"
	"math"
	"net"
	"time"

	"github.com/warrenmq/warren/audit"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/event"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/internal/directreply"
	"github.com/warrenmq/warren/session/internal/quota"
	"github.com/warrenmq/warren/session/internal/socket"
)

// The sockets in their handshake may be half as many as the clients, within this range.
const minHandshakes, maxHandshakes = 16, 1024

// spareSockets are for those that wait to begin their handshake: one for each listener, and a few more.
const spareSockets = 16

var errShutdown = expected{fault.Errorf(fault.Unavailable, "broker forced connection closure with reason 'shutdown'")}

// Config is what a Service is made of.
type Config struct {
	Node   *cluster.Node
	Router *router.Router
	Queues *quorum.Service
	Alarms *alarm.Monitor
	Audit  *audit.Recorder // may be nil
	Logger *slog.Logger
	// Booted is closed when clients may come in. Until then they wait, or are refused as Unavailable.
	Booted <-chan struct{}
	// CertificateUser names the user of a verified client certificate.
	CertificateUser func(*x509.Certificate) string
	// AnonymousUser is who a client without credentials is. If it is empty, such a client is refused.
	AnonymousUser string
	// AnonymousPassword, if set, must be that user's.
	AnonymousPassword string
	Limits
}

// Limits bound what clients may cost. All but MaxMessageBytes have a default, which 0 stands for.
type Limits struct {
	// MaxMessageBytes is the largest body. An edge enforces it, before it takes memory for one.
	MaxMessageBytes int
	// MaxConnections bounds the clients of this node. By default there is no limit.
	MaxConnections int
	// MaxSockets bounds them together with the sockets that are in their handshake or closing. Further
	// ones wait in the kernel. It must be well above MaxConnections. By default there is no limit.
	MaxSockets int
	// MaxConsumers bounds those of one connection, and so what its queues may have on the way to it.
	MaxConsumers int
	// MaxTransactionBytes bounds what a connection's open transactions hold together.
	MaxTransactionBytes int64
	// HandshakeTimeout is the time from accepting a socket to entering a vhost.
	HandshakeTimeout time.Duration
	// ServiceTimeout is how long a new client waits for a node that cannot serve yet.
	ServiceTimeout time.Duration
	// UnreadTimeout is how long a client may leave its outbox full. It is RabbitMQ's send_timeout.
	UnreadTimeout time.Duration
}

func (l Limits) withDefaults() Limits {
	l.MaxConnections = cmp.Or(l.MaxConnections, math.MaxInt)
	l.MaxSockets = cmp.Or(l.MaxSockets, math.MaxInt)
	l.MaxConsumers = cmp.Or(l.MaxConsumers, 10_000)
	l.MaxTransactionBytes = cmp.Or(l.MaxTransactionBytes, min(max(8*int64(l.MaxMessageBytes), 128<<20), 1<<30))
	l.HandshakeTimeout = cmp.Or(l.HandshakeTimeout, 10*time.Second)
	l.ServiceTimeout = cmp.Or(l.ServiceTimeout, 5*time.Second)
	l.UnreadTimeout = cmp.Or(l.UnreadTimeout, 30*time.Second)
	return l
}

// A Service serves one node's clients, of every protocol.
type Service struct {
	*Registry
	config  Config
	sockets *socket.Server
	quotas  *quota.Counter
	replies *directreply.Router
}

// NewService makes a service. Call it before the node starts.
func NewService(config Config) *Service {
	config.Logger, config.Limits = cmp.Or(config.Logger, slog.Default()), config.withDefaults()
	handshakes := min(max(config.MaxConnections/2, minHandshakes), maxHandshakes)
	if config.MaxSockets < math.MaxInt {
		// A slow handshake is closed only for a socket that has been accepted, so some must be left for those.
		handshakes = min(handshakes, config.MaxSockets-config.MaxConnections-spareSockets)
	}
	s := &Service{
		config:  config,
		sockets: socket.NewServer(config.MaxSockets, handshakes, config.HandshakeTimeout, config.Logger),
		quotas:  quota.New(config.Node),
		replies: directreply.NewRouter(config.Node, config.Logger),
	}
	s.Registry = newRegistry(&s.config, s.replies)
	shareVerifiers(&s.config)
	return s
}

// Limits returns the limits in force.
func (s *Service) Limits() Limits { return s.config.Limits }

// GlobalParameter returns the value of one, or nil.
func (s *Service) GlobalParameter(name string) json.RawMessage {
	return s.config.Router.View().GlobalParameter(name)
}

// AllowsAnonymous reports whether the node has a user for clients without credentials.
func (s *Service) AllowsAnonymous() bool { return s.config.AnonymousUser != "" }

// NodeName is the name of this node.
func (s *Service) NodeName() string { return s.config.Node.Name() }

// ClusterName is the name that clients are shown.
func (s *Service) ClusterName() string { return s.config.Node.ClusterName() }

// Serve accepts clients until the listener is closed, and returns nil after Shutdown. It calls serve
// for each, on a goroutine of its own. When that returns, the connection is over and its socket closed.
func (s *Service) Serve(listener net.Listener, protocol string, serve func(*Connection)) error {
	return s.sockets.Serve(listener, protocol, func(accepted *socket.Socket) {
		c := newConnection(s, protocol, accepted)
		defer c.Leave()
		serve(c)
	})
}

// Shutdown closes the listeners, and closes every client after sending the confirms that it is owed. If
// ctx ends first, it cuts the remaining sockets and returns ctx's error.
func (s *Service) Shutdown(ctx context.Context) error { return s.sockets.Shutdown(ctx, errShutdown) }

// Request runs f in a session for a client that has no connection, and records the error that it
// returns as an incident. The guard checks each operation; nil allows them all. Changes are put down
// to the actor of ctx.
func (s *Service) Request(ctx context.Context, vhost string, client incident.Client, guard *auth.Guard, f func(*Session) error) error {
	session := newSession(&s.config, vhost, client, event.ActorOf(ctx), guard, func(error) {})
	err := f(session)
	s.incidents.Note(incident.Request, vhost, client, err, s.config.Node.Peers.Now())
	_ = session.Close(ctx) // it has no exclusive queue to delete
	return err
}
