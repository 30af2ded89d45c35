package websocket

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/warrenmq/warren/internal/fault"
)

const (
	// closeTimeout is how long a client has to answer our close frame.
	closeTimeout = time.Second
	// chunkBytes is how much of a message is read ahead of the edge. A message may have any size.
	chunkBytes = 16 << 10
)

var errNotUpgraded = errors.New("the WebSocket handshake has not been done")

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// A Conn is the bytes of a client's messages, whatever their type and wherever they are cut. Each Write is one message.
//
// A read that has timed out leaves it usable, as with TCP. The library cannot resume a read, so a goroutine
// reads without a deadline, and passes the bytes through a pipe that has one.
type Conn struct {
	socket net.Conn
	config *Config

	in, feed  net.Conn // the two ends of the pipe
	readError error    // set before feed is closed
	receiving sync.WaitGroup

	mu       sync.Mutex
	upgraded *websocket.Conn // nil until Upgrade has succeeded
}

func newConn(socket net.Conn, config *Config) *Conn {
	c := &Conn{socket: socket, config: config}
	c.in, c.feed = net.Pipe()
	return c
}

// NetConn is the connection below, which may be one of TLS. Closing it cuts the client off at once.
func (c *Conn) NetConn() net.Conn { return c.socket }

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// RemoteAddr is the address of the socket's other end. No header of the request is believed.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

func (c *Conn) start(upgraded *websocket.Conn) {
	upgraded.SetReadLimit(-1) // the edge bounds its own frames
	c.mu.Lock()
	defer c.mu.Unlock()
	c.upgraded = upgraded
	_ = c.socket.SetReadDeadline(time.Time{})
	c.receiving.Go(func() {
		c.readError = describeReadError(c.receive(upgraded))
		_ = c.feed.Close()
	})
}

func (c *Conn) current() *websocket.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.upgraded
}

func (c *Conn) receive(upgraded *websocket.Conn) error {
	for {
		_, message, err := upgraded.Reader(context.Background())
		if err == nil {
			err = c.pass(message)
		}
		if err != nil {
			return err
		}
	}
}

// pass is io.Copy, but drops the bytes that come with an error: the library has not unmasked those.
func (c *Conn) pass(message io.Reader) error {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	for ended := false; !ended; {
		n, err := message.Read(chunk[:])
		ended = errors.Is(err, io.EOF)
		if err != nil && !ended {
			return err
		}
		if n == 0 {
			continue
		}
		if _, err := c.feed.Write(chunk[:n]); err != nil {
			return net.ErrClosed
		}
	}
	return nil
}

// describeReadError tells a client that has left from one that has broken the protocol.
func describeReadError(err error) error {
	if websocket.CloseStatus(err) != -1 || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return errors.New(err.Error()) // unwrapped, or a pong's timeout would pass for that of a read, and be retried
	}
	return fault.Errorf(fault.NotAllowed, "malformed WebSocket frame: %v", err)
}

// Read returns io.EOF once the client has closed, and a *fault.Error after a malformed frame.
func (c *Conn) Read(p []byte) (int, error) {
	if c.current() == nil {
		return 0, errNotUpgraded
	}
	n, err := c.in.Read(p)
	if errors.Is(err, io.EOF) {
		err = c.readError
	}
	return n, err
}

// Write sends one message. It is a binary one unless it is UTF-8, since a browser drops the connection otherwise.
func (c *Conn) Write(p []byte) (int, error) {
	upgraded, kind := c.current(), websocket.MessageBinary
	switch {
	case upgraded == nil:
		return 0, errNotUpgraded
	case len(p) == 0:
		return 0, nil
	case c.config.Text && utf8.Valid(p):
		kind = websocket.MessageText
	}
	if err := upgraded.Write(context.Background(), kind, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline applies to Upgrade too.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.in.SetReadDeadline(t) // it fails only when no read would wait
	if c.upgraded == nil {
		return c.socket.SetReadDeadline(t)
	}
	return nil
}

// SetWriteDeadline implements net.Conn. No write succeeds after one has timed out.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.socket.SetWriteDeadline(t) }

// Close sends a close frame, and discards input until the client answers or closeTimeout has passed.
func (c *Conn) Close() error {
	_ = c.in.Close()
	upgraded := c.current()
	if upgraded == nil {
		return c.socket.Close()
	}
	_ = c.socket.SetDeadline(time.Now().Add(closeTimeout))
	err := upgraded.Close(websocket.StatusNormalClosure, "")
	c.receiving.Wait()
	return err
}
