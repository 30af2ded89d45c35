package socket

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// acceptPause is the wait after a failed accept, which mostly means that file descriptors have run out.
const acceptPause = 250 * time.Millisecond

// A Server accepts sockets on any number of listeners, and owns their goroutines.
type Server struct {
	logger           *slog.Logger
	files            *semaphore.Weighted // one for each socket, taken before it is accepted
	handshakes       handshakeLimiter
	handshakeTimeout time.Duration
	running          sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	listeners []net.Listener
	sockets   map[*Socket]struct{}
}

// NewServer returns a server that allows so many sockets at once, and so many of them in their handshake.
// A new socket has a deadline of handshakeTimeout.
func NewServer(sockets, handshakes int, handshakeTimeout time.Duration, logger *slog.Logger) *Server {
	return &Server{
		logger: logger, files: semaphore.NewWeighted(int64(sockets)), handshakes: handshakeLimiter{slots: make(chan struct{}, handshakes)},
		handshakeTimeout: handshakeTimeout, sockets: map[*Socket]struct{}{},
	}
}

// Serve runs serve for each socket, and then closes it. It returns when the listener is closed: with nil
// after Shutdown.
func (s *Server) Serve(listener net.Listener, protocol string, serve func(*Socket)) error {
	if !s.addListener(listener) {
		_ = listener.Close()
		return nil
	}
	for {
		// The wait ends at a shutdown too, since that closes the sockets. Only a context could make it fail.
		_ = s.files.Acquire(context.Background(), 1)
		conn, err := listener.Accept()
		if err == nil {
			s.start(newSocket(conn), serve)
			continue
		}
		s.files.Release(1)
		switch {
		case s.isClosed():
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.logger.Warn("cannot accept a connection", "protocol", protocol, "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) addListener(listener net.Listener) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.listeners = append(s.listeners, listener)
	}
	return !s.closed
}

func (s *Server) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *Server) start(socket *Socket, serve func(*Socket)) {
	s.handshakes.acquire(socket)
	_ = socket.conn.SetDeadline(socket.acceptedAt.Add(s.handshakeTimeout))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		socket.EndHandshake()
		socket.Cut()
		s.files.Release(1)
		return
	}
	s.sockets[socket] = struct{}{}
	s.running.Go(func() {
		serve(socket)
		_ = socket.conn.Close()
		s.files.Release(1)
		socket.EndHandshake()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sockets, socket)
	})
}

// Shutdown closes the listeners, aborts every socket with the cause, and waits for their goroutines. If
// ctx ends first, it cuts the remaining sockets and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context, cause error) error {
	s.mu.Lock()
	s.closed = true
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	for socket := range s.sockets {
		socket.Abort(cause)
	}
	s.mu.Unlock()

	stop := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for socket := range s.sockets {
			socket.Cut()
		}
	})
	s.running.Wait() // every wait of an aborted connection has a timeout
	if !stop() {
		return ctx.Err()
	}
	return nil
}
