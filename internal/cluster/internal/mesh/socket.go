package mesh

import (
	"bufio"
	"context"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
)

// bufferedTLS is gRPC's TLS with the buffers moved beneath it. crypto/tls makes
// one system call for each record of 16 KiB, in either direction.
type bufferedTLS struct {
	credentials.TransportCredentials
}

func (b bufferedTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s := &socket{Conn: raw}
	conn, info, err := b.TransportCredentials.ClientHandshake(ctx, authority, s)
	if err != nil {
		return nil, nil, err
	}
	return s.under(conn), info, nil
}

func (b bufferedTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s := &socket{Conn: raw}
	conn, info, err := b.TransportCredentials.ServerHandshake(s)
	if err != nil {
		return nil, nil, err
	}
	return s.under(conn), info, nil
}

func (b bufferedTLS) Clone() credentials.TransportCredentials {
	return bufferedTLS{b.TransportCredentials.Clone()}
}

// A socket is the connection beneath TLS. While corked, it gathers what is written.
type socket struct {
	net.Conn
	reader *bufio.Reader // nil during the handshake, so that a stranger costs no buffer

	mu       sync.Mutex // TLS also writes, alerts for one, from Read and Close
	corked   bool
	gathered []byte
}

func (s *socket) under(conn net.Conn) net.Conn {
	s.reader = bufio.NewReaderSize(s.Conn, socketBufferBytes)
	return &corkingConn{Conn: conn, socket: s}
}

func (s *socket) Read(p []byte) (int, error) {
	if s.reader == nil {
		return s.Conn.Read(p)
	}
	return s.reader.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.corked {
		return s.Conn.Write(p)
	}
	s.gathered = append(s.gathered, p...)
	return len(p), nil
}

func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = true
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.Conn.Write(s.gathered)
	s.corked, s.gathered = false, s.gathered[:0]
	return err
}

// A corkingConn is a TLS connection that sends all records of a Write together.
type corkingConn struct {
	net.Conn
	socket *socket
}

func (c *corkingConn) Write(p []byte) (int, error) {
	c.socket.cork()
	n, err := c.Conn.Write(p)
	if flushErr := c.socket.uncork(); flushErr != nil {
		return 0, flushErr
	}
	return n, err
}

// Close skips TLS's farewell, which would wait for a peer that has stopped
// reading. HTTP/2's own framing shows a truncation.
func (c *corkingConn) Close() error { return c.socket.Close() }
