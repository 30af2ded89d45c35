// Package socket accepts clients' sockets, bounds those that are in their handshake, and ends them all
// at a shutdown. It knows no protocol but TLS.
package socket

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/session/connstats"
)

// ErrTLS wraps the cause of a failed TLS handshake.
var ErrTLS = errors.New("the TLS handshake failed")

// A Socket is a client's network connection, with the context that ends every wait on its behalf.
type Socket struct {
	conn        net.Conn
	peer, local netip.AddrPort
	acceptedAt  time.Time
	encryption  *connstats.TLS
	// endHandshake frees its slot among the handshakes. It may be called more than once.
	endHandshake func()

	ctx      context.Context
	cancel   context.CancelCauseFunc
	aborting sync.Once

	bytesIn, bytesOut atomic.Uint64
	reads, writes     atomic.Uint64
}

func newSocket(conn net.Conn) *Socket {
	s := &Socket{conn: conn, peer: addrPort(conn.RemoteAddr()), local: addrPort(conn.LocalAddr())}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

func addrPort(address net.Addr) netip.AddrPort {
	a, _ := netip.ParseAddrPort(address.String()) // the zero address that an error leaves is not loopback
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// Conn is the network connection. What passes through it directly is not counted.
func (s *Socket) Conn() net.Conn { return s.conn }

// Peer is the client's address.
func (s *Socket) Peer() netip.AddrPort { return s.peer }

// Name is unique in the cluster, as in "10.0.0.7:41032 -> 10.0.0.2:5672". A connection may bring its own.
func (s *Socket) Name() string {
	if named, ok := s.conn.(interface{ Name() string }); ok {
		return named.Name()
	}
	return s.peer.String() + " -> " + s.local.String()
}

// AcceptedAt is when the handshake began.
func (s *Socket) AcceptedAt() time.Time { return s.acceptedAt }

// Context ends with Abort, and has its cause.
func (s *Socket) Context() context.Context { return s.ctx }

// Read reads from the client, and counts the bytes.
func (s *Socket) Read(p []byte) (int, error) {
	n, err := s.conn.Read(p)
	s.bytesIn.Add(uint64(n))
	s.reads.Add(1)
	return n, err
}

// Write writes to the client, and counts the bytes.
func (s *Socket) Write(p []byte) (int, error) {
	n, err := s.conn.Write(p)
	s.CountWritten(n)
	return n, err
}

// CountWritten counts one write that goes to Conn directly.
func (s *Socket) CountWritten(bytes int) {
	s.bytesOut.Add(uint64(bytes))
	s.writes.Add(1)
}

// Abort ends the context and interrupts a read, so that the edge ends the connection. It does not block,
// and only the first cause counts.
func (s *Socket) Abort(cause error) {
	s.aborting.Do(func() {
		s.cancel(cause)
		_ = s.conn.SetReadDeadline(time.Unix(1, 0))
	})
}

// Cut closes the socket without the closing frames of TLS and WebSocket, which could wait for the client.
func (s *Socket) Cut() {
	conn := s.conn
	for outer, ok := conn.(layer); ok; outer, ok = conn.(layer) {
		conn = outer.NetConn()
	}
	_ = conn.Close()
}

// A layer is a connection over another, such as TLS or WebSocket.
type layer interface{ NetConn() net.Conn }

// tlsLayer returns nil if the listener has no TLS.
func (s *Socket) tlsLayer() *tls.Conn {
	for conn := s.conn; ; {
		switch outer := conn.(type) {
		case *tls.Conn:
			return outer
		case layer:
			conn = outer.NetConn()
		default:
			return nil
		}
	}
}

// Secure does the TLS handshake, if the listener has TLS.
func (s *Socket) Secure() error {
	secure := s.tlsLayer()
	if secure == nil {
		return nil
	}
	switch err := secure.Handshake(); {
	case errors.Is(err, io.EOF): // a probe of the port
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", ErrTLS, err)
	}
	state := secure.ConnectionState()
	s.encryption = &connstats.TLS{Version: tls.VersionName(state.Version), Cipher: tls.CipherSuiteName(state.CipherSuite)}
	if len(state.PeerCertificates) > 0 {
		leaf := state.PeerCertificates[0]
		s.encryption.PeerSubject, s.encryption.PeerIssuer = leaf.Subject.String(), leaf.Issuer.String()
		s.encryption.PeerNotBefore, s.encryption.PeerNotAfter = leaf.NotBefore, leaf.NotAfter
	}
	return nil
}

// Certificate is the client's, if it has shown one that was verified.
func (s *Socket) Certificate() *x509.Certificate {
	if secure := s.tlsLayer(); secure != nil {
		if chains := secure.ConnectionState().VerifiedChains; len(chains) > 0 {
			return chains[0][0]
		}
	}
	return nil
}

// EndHandshake stops counting the socket among those in their handshake.
func (s *Socket) EndHandshake() { s.endHandshake() }

// Describe fills in what the socket knows of its connection.
func (s *Socket) Describe(d *connstats.Connection) {
	d.Peer, d.Local, d.TLS, d.ConnectedAt = s.peer, s.local, s.encryption, s.acceptedAt
	d.BytesIn, d.BytesOut = s.bytesIn.Load(), s.bytesOut.Load()
	d.Reads, d.Writes = s.reads.Load(), s.writes.Load()
}
