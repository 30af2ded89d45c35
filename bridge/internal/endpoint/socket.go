package endpoint

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/timetext"
	"github.com/warrenmq/warren/internal/work"
)

const (
	// missedHeartbeats is the silence that ends a connection.
	missedHeartbeats = 3
	readBufferBytes  = 64 << 10
	// maxCorkedBytes is the most that is gathered for one write.
	maxCorkedBytes = 128 << 10
	// A read below smallReadBytes is mostly a heartbeat or an answer, which no consumer claims.
	smallReadBytes = 256
	// claimTimeout is how long a consumer may take to claim a delivery that has been read.
	claimTimeout = 5 * time.Second
)

// ErrOversize ends a connection over a message that this node must not hold.
var ErrOversize = errors.New("the next message is larger than this node's max-message-size")

// A socket is what the client library reads and writes. It adds what that lacks: a bound in bytes on the
// deliveries that are read ahead, and one write for many publishes. It also watches for silence, so that
// the time in which nothing was read does not count.
type socket struct {
	conn      net.Conn
	in        *bufio.Reader
	heartbeat time.Duration
	ctx       context.Context
	cancel    context.CancelCauseFunc
	failure   atomic.Pointer[error] // the first of a read or a write

	paused       atomic.Bool
	unclaimed    atomic.Int64 // bytes read since a consumer last took a delivery
	maxUnclaimed atomic.Int64 // 0 for no bound
	readable     work.Signal

	mu     sync.Mutex
	corked bool
	out    []byte
}

func newSocket(conn net.Conn, heartbeat time.Duration) *socket {
	s := &socket{conn: conn, heartbeat: heartbeat}
	s.in = bufio.NewReaderSize(readerFunc(s.fill), readBufferBytes)
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

// fill counts silence in several timeouts, so that a stall of this process is not taken for it.
func (s *socket) fill(p []byte) (int, error) {
	if err := s.awaitRoom(); err != nil {
		return 0, s.fail(err)
	}
	for range missedHeartbeats {
		_ = s.conn.SetReadDeadline(time.Now().Add(s.heartbeat))
		n, err := s.conn.Read(p)
		if n >= smallReadBytes {
			s.unclaimed.Add(int64(n))
		}
		if n > 0 || err == nil { // a pipe passes on even an empty write
			return n, nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, s.fail(fmt.Errorf("the connection was lost: %w", err))
		}
	}
	return 0, s.fail(fmt.Errorf("the connection was lost: nothing has come for %s", timetext.Duration(missedHeartbeats*s.heartbeat)))
}

func (s *socket) awaitRoom() error {
	full := func() bool { limit := s.maxUnclaimed.Load(); return limit > 0 && s.unclaimed.Load() > limit }
	for s.paused.Load() || full() {
		if s.readable.Await(s.ctx, func() bool { return !s.paused.Load() }) != nil {
			return context.Cause(s.ctx)
		}
		ctx, cancel := context.WithTimeout(s.ctx, claimTimeout)
		err := s.readable.Await(ctx, func() bool { return s.paused.Load() || !full() })
		cancel()
		if err != nil && s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
		if err != nil && full() {
			return ErrOversize
		}
	}
	return nil
}

func (s *socket) fail(err error) error {
	s.failure.CompareAndSwap(nil, &err)
	return err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corked && len(s.out)+len(p) <= maxCorkedBytes {
		s.out = append(s.out, p...)
		return len(p), nil
	}
	if err := s.flush(); err != nil {
		return 0, err
	}
	return len(p), s.write(p)
}

func (s *socket) flush() error {
	if len(s.out) == 0 {
		return nil
	}
	defer func() { s.out = s.out[:0] }()
	return s.write(s.out)
}

func (s *socket) write(p []byte) error {
	_, err := s.conn.Write(p)
	if err == nil {
		return nil
	}
	_ = s.fail(fmt.Errorf("the connection was lost: %w", err)) // the reader returns it
	if !s.paused.Load() {
		select {
		case <-s.ctx.Done(): // the reader may still find the broker's reason
		case <-time.After(closeGrace / 4):
		}
	}
	s.Close() // the library would leave its reader paused
	return err
}

func (s *socket) setCorked(corked bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = corked
	return s.flush()
}

func (s *socket) Close() error {
	s.cancel(net.ErrClosed)
	return cut(s.conn)
}

// cut closes a connection without waiting, as TLS would.
func cut(conn net.Conn) error {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	return conn.Close()
}
