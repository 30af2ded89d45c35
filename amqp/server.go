// Package amqp is the AMQP 0-9-1 edge: it turns the frames of client connections into calls on the
// router and the queues, and their answers into frames. Codes and texts are RabbitMQ's.
//
// A connection has two goroutines. Its reader handles publishes and acks itself, straight from the
// read buffer. Its writer takes all that became pending while it was busy, and writes it at once. A
// method that waits on the cluster moves its channel to a worker until the channel has caught up.
//
// A new socket waits in the lobby until it has logged in and is admitted. While the cluster has an alarm,
// a reader stops at its next publish.
//
// Invariants:
//   - A channel's commands take effect in the order of their frames, and a publish that was read
//     reaches its queues even if a close follows it.
//   - A delivery gets its tag, and is reported as sent, only when the writer takes it. Until then it
//     can go back to its queue unflagged.
//   - Nothing follows a channel's close or close-ok, and no frame exceeds the agreed size.
//   - The queues call back holding their own locks. So callbacks take only output.mu, and nothing is
//     called with it held. channel.mu comes before it, and may be held over calls that do not wait.
package amqp

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/internal/quota"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
const acceptPause = 250 * time.Millisecond

var errShutdown = dismissal{reply.Errorf(reply.ConnectionForced, "broker forced connection closure with reason 'shutdown'")}

// Config is what a Server is made of.
type Config struct {
	Node   *cluster.Node
	Router *router.Router
	Queues *quorum.Service
	Alarms *alarm.Monitor
	Logger *slog.Logger
	// Booted is closed when clients may come in. Until then they wait, or are sent away with 320.
	Booted <-chan struct{}
	// CertificateUser names the user of a verified client certificate, for the mechanism EXTERNAL.
	CertificateUser func(*x509.Certificate) string
	// MaxConnections bounds the clients of this node. 0 is no limit.
	MaxConnections int
	// MaxMessageBytes is the largest body accepted.
	MaxMessageBytes int
	// Version is shown to clients as warren_version.
	Version string

	timeouts timeouts // the defaults if zero; tests have less patience
}

type timeouts struct{ handshake, service, unread time.Duration }

// A Server serves AMQP clients on any number of listeners.
type Server struct {
	config    Config
	replies   *switchboard
	quotas    *quota.Tally
	lobby     lobby
	incidents *incident.Log
	running   sync.WaitGroup // of connections

	channelsOpened, channelsClosed atomic.Uint64
	queuesCreated, queuesDeleted   atomic.Uint64
	counted                        *router.View // the one that countQueues saw last

	mu           sync.Mutex // taken before a connection's
	closed       bool
	listeners    []net.Listener
	refusal      error
	connections  map[*connection]struct{} // all that have a socket
	admitted     map[*connection]struct{} // those that have a vhost open
	named        map[string]*connection   // the admitted again
	admissions   uint64
	departed     connstats.Traffic             // of connections that have been discharged
	departedFrom map[string]*connstats.Traffic // the same, for each vhost that exists
}

// NewServer makes a server. Call it before the node starts.
func NewServer(config Config) *Server {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.timeouts = timeouts{
		handshake: cmp.Or(config.timeouts.handshake, handshakeTimeout),
		service:   cmp.Or(config.timeouts.service, serviceTimeout),
		unread:    cmp.Or(config.timeouts.unread, unreadTimeout),
	}
	config.MaxConnections = cmp.Or(config.MaxConnections, math.MaxInt)
	s := &Server{
		config: config, replies: newSwitchboard(config.Node, config.Logger), quotas: quota.New(config.Node), counted: config.Router.View(),
		connections: map[*connection]struct{}{}, admitted: map[*connection]struct{}{}, named: map[string]*connection{},
		departedFrom: map[string]*connstats.Traffic{}, incidents: incident.NewLog(),
	}
	s.lobby.places = make(chan struct{}, min(max(config.MaxConnections/2, minStrangers), maxStrangers))
	config.Router.Watch(s.countQueues)
	config.Router.WatchAccess(s.accessChanged)
	return s
}

// Serve accepts clients until the listener is closed. It returns nil after Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if !s.unlessClosed(func() { s.listeners = append(s.listeners, listener) }) {
		_ = listener.Close()
		return nil
	}
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			s.start(newConnection(s, socket))
		case !s.unlessClosed(func() {}):
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.config.Logger.Warn("cannot accept an AMQP connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// unlessClosed calls f with s.mu held, and reports whether it did.
func (s *Server) unlessClosed(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		f()
	}
	return !s.closed
}

func (s *Server) start(c *connection) {
	leaveLobby := s.lobby.enter(c)
	_ = c.socket.SetDeadline(c.connectedAt.Add(s.config.timeouts.handshake))
	started := s.unlessClosed(func() {
		s.connections[c] = struct{}{}
		s.running.Go(func() {
			c.run(leaveLobby)
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.connections, c)
		})
	})
	if !started {
		leaveLobby()
		c.cut()
	}
}

// Shutdown closes the listeners, and closes every client with 320 after sending the confirms that it
// is owed. If ctx ends first, it cuts the remaining sockets and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.closed = true
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	for c := range s.connections {
		c.abort(errShutdown)
	}
	s.mu.Unlock()

	stop := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for c := range s.connections {
			c.cut()
		}
	})
	s.running.Wait() // bounded: see drainTimeout and lingerTimeout
	if !stop() {
		return ctx.Err()
	}
	return nil
}
