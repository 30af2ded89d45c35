package session

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/auth"
)

// A LocalListener takes connections from within the process, such as those of links. An edge serves them like any
// others, so rights, limits and alarms apply to them. Each logs in as the delegate for whom it was dialled.
type LocalListener struct {
	node    string
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
	dialled atomic.Uint64
}

// NewLocalListener returns a listener for an edge on this node to serve.
func NewLocalListener(node string) *LocalListener {
	return &LocalListener{node: node, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Dial returns the client's end of a new connection.
func (l *LocalListener) Dial(ctx context.Context, as auth.Delegate) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- &localConn{Conn: server, delegate: as, name: fmt.Sprintf("link %d -> %s", l.dialled.Add(1), l.node)}:
		return client, nil
	case <-l.closed:
		return nil, errShutdown
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Accept returns the server's end of the next connection.
func (l *LocalListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close ends Accept and Dial.
func (l *LocalListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Addr is the loopback address, with no port.
func (l *LocalListener) Addr() net.Addr { return loopback }

var loopback = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}

type localConn struct {
	net.Conn
	delegate auth.Delegate
	name     string
}

func (c *localConn) LocalAddr() net.Addr  { return loopback }
func (c *localConn) RemoteAddr() net.Addr { return loopback }

// Name stands in for the addresses, which do not tell such connections apart.
func (c *localConn) Name() string { return c.name }

// LocalDelegate is who a connection from a LocalListener logs in as, whatever it sends. For any other it is nil.
func (c *Connection) LocalDelegate() *auth.Delegate {
	if local, ok := c.Conn().(*localConn); ok {
		return &local.delegate
	}
	return nil
}
