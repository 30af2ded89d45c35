package mesh

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc/credentials"
)

const (
	// stretchRounds makes each guess at a secret cost tens of milliseconds.
	stretchRounds = 100_000
	keyBytes      = 32
)

// Keys are all that is derived from the cluster secret.
type Keys struct {
	// Gossip is the AES-256 key for gossip.
	Gossip []byte
	tls    *tls.Config
}

// derived lets the nodes of one process stretch their secret once between them.
var derived, _ = lru.New[string, Keys](32) // fails only for a size below 1

// DeriveKeys stretches the cluster secret into keys. An empty secret yields
// random ones, which no other node can have.
func DeriveKeys(secret string) (Keys, error) {
	if secret == "" {
		return deriveKeys(rand.Text(), 1)
	}
	if keys, ok := derived.Get(secret); ok {
		return keys, nil
	}
	keys, err := deriveKeys(secret, stretchRounds)
	if err == nil {
		derived.Add(secret, keys)
	}
	return keys, err
}

func deriveKeys(secret string, rounds int) (Keys, error) {
	root, err := pbkdf2.Key(sha256.New, secret, []byte("warren cluster secret v1"), rounds, sha256.Size)
	if err != nil {
		return Keys{}, fmt.Errorf("stretch the cluster secret: %w", err)
	}
	material, err := hkdf.Expand(sha256.New, root, "tls, gossip", 2*keyBytes)
	if err != nil {
		return Keys{}, fmt.Errorf("expand the cluster secret: %w", err)
	}
	config, err := mutualTLS(material[:keyBytes])
	if err != nil {
		return Keys{}, fmt.Errorf("make the peer certificate: %w", err)
	}
	return Keys{Gossip: material[keyBytes:], tls: config}, nil
}

// mutualTLS has every node prove that it holds the one key. A certificate only
// carries that key, so no name or date can cut a node off.
func mutualTLS(seed []byte) (*tls.Config, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), seed)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		CurvePreferences:   []tls.CurveID{tls.CurveP256},
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, // of names and chains: both ends run VerifyConnection instead
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !key.PublicKey.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the peer has another cluster secret")
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}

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
