// Package amqp is the AMQP 0-9-1 edge: it turns the frames of client connections into calls on the
// router and the queues, and their answers into frames. Codes and texts are RabbitMQ's.
//
// A connection has two goroutines. Its reader handles publishes and acks itself, straight from the
// read buffer. Its writer takes all that became pending while it was busy, and writes it at once. A
// method that waits on the cluster moves its channel to a worker until the channel has caught up.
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
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

const (
	defaultMessageBytes = 16 << 20
	maxMessageBytes     = 512 << 20

	// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
	acceptPause = 250 * time.Millisecond
)

var errShutdown = reply.Errorf(reply.ConnectionForced, "broker forced connection closure with reason 'shutdown'")

// Config is what a Server is made of.
type Config struct {
	Node   *cluster.Node
	Router *router.Router
	Queues *quorum.Service
	Logger *slog.Logger
	// MaxMessageBytes is the largest body accepted: 16 MiB if 0, and at most 512 MiB.
	MaxMessageBytes int
	// Version is shown to clients as warren_version.
	Version string
}

// A Server serves AMQP clients on any number of listeners.
type Server struct {
	config  Config
	replies *switchboard
	running sync.WaitGroup // of connections

	mu          sync.Mutex
	closed      bool
	listeners   []net.Listener
	connections map[*connection]struct{}
}

// NewServer makes a server. Call it before the node starts.
func NewServer(config Config) *Server {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.MaxMessageBytes = min(cmp.Or(config.MaxMessageBytes, defaultMessageBytes), maxMessageBytes)
	return &Server{config: config, replies: newSwitchboard(config.Node, config.Logger), connections: map[*connection]struct{}{}}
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
			if !s.unlessClosed(func() { s.start(socket) }) {
				_ = socket.Close()
			}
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

func (s *Server) start(socket net.Conn) {
	c := newConnection(s, socket)
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
	})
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
			_ = c.socket.Close()
		}
	})
	s.running.Wait() // bounded: see drainTimeout and lingerTimeout
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// DroppedReplies counts the direct replies that this node has dropped, because their requester was
// gone, out of reach, or too far behind in reading.
func (s *Server) DroppedReplies() uint64 { return s.replies.dropped.Load() }
