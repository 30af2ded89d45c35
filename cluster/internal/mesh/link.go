package mesh

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/internal/connlimit"
)

const (
	// linkProtocol is what a link asks for in the TLS handshake, where gRPC asks for HTTP/2.
	linkProtocol = "warren-link"

	socketBufferBytes = 256 << 10
	// plainBufferBytes gathers headers and small parts. Larger ones go to and from TLS directly.
	plainBufferBytes = 4 << 10
	maxControlBytes  = 4 << 10
)

// A link is a TLS connection that carries records one way, and receipts the other.
type link struct {
	socket *socket
	in     *bufio.Reader
	out    *bufio.Writer // nothing is sure to leave before flush
}

func newLink(conn net.Conn, s *socket) *link {
	s.startBuffering()
	return &link{s, bufio.NewReaderSize(conn, plainBufferBytes), bufio.NewWriterSize(conn, plainBufferBytes)}
}

// dialLink returns a link that is closed when ctx ends.
func dialLink(ctx context.Context, keys Keys, address string) (*link, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: raw}
	context.AfterFunc(ctx, func() { _ = s.Close() })
	conn := tls.Client(s, keys.forLinks())
	if err := conn.Handshake(); err != nil {
		return nil, err
	}
	return newLink(conn, s), nil
}

func (l *link) flush() error {
	if err := l.out.Flush(); err != nil {
		return err
	}
	return l.socket.flush()
}

// send writes a hello or a receipt.
func (l *link) send(m proto.Message) error {
	if _, err := protodelim.MarshalTo(l.out, m); err != nil {
		return err
	}
	return l.flush()
}

func (l *link) receive(m proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxControlBytes}.UnmarshalFrom(l.in, m)
}

// close skips TLS's close_notify, which would wait for a peer that has stopped reading.
func (l *link) close() { _ = l.socket.Close() }

// A socket is the connection beneath TLS, which by itself makes one system call
// for each 16 KiB in either direction.
type socket struct {
	net.Conn
	reader *bufio.Reader // nil during the handshake, so that a caller without the secret costs no buffer

	mu     sync.Mutex // TLS also writes, alerts for one, from Read
	writer *bufio.Writer
}

func (s *socket) startBuffering() {
	s.reader, s.writer = bufio.NewReaderSize(s.Conn, socketBufferBytes), bufio.NewWriterSize(s.Conn, socketBufferBytes)
}

func (s *socket) Read(p []byte) (int, error) {
	if s.reader == nil {
		return s.Conn.Read(p)
	}
	return s.reader.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	if s.writer == nil {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.Write(p)
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writer.Flush()
}

// A demultiplexer does the TLS handshake on the peers' port. It takes the connections that ask for
// linkProtocol, and leaves the rest to gRPC.
type demultiplexer struct {
	credentials.TransportCredentials
	take func(*link)
}

func (b demultiplexer) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s := &socket{Conn: raw}
	conn, info, err := b.TransportCredentials.ServerHandshake(s)
	if counted, ok := raw.(*connlimit.Conn); ok && err == nil {
		counted.Exempt() // it has shown the secret, so the size of the cluster bounds its kind
	}
	if secured, ok := info.(credentials.TLSInfo); !ok || secured.State.NegotiatedProtocol != linkProtocol {
		return conn, info, err
	}
	b.take(newLink(conn, s))
	return nil, nil, credentials.ErrConnDispatched
}

func (b demultiplexer) Clone() credentials.TransportCredentials {
	return demultiplexer{b.TransportCredentials.Clone(), b.take}
}
