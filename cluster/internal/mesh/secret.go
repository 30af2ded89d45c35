package mesh

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

const (
	// stretchRounds makes each guess at a secret cost tens of milliseconds.
	stretchRounds = 100_000
	tlsName       = "warren"
)

// Keys are all that is derived from the cluster secret.
type Keys struct {
	// Gossip is the AES-256 key for gossip.
	Gossip []byte
	tls    *tls.Config
}

// DeriveKeys stretches the cluster secret into keys. An empty secret yields
// random ones, which no other node can have.
func DeriveKeys(secret string) (Keys, error) {
	rounds := stretchRounds
	if secret == "" {
		secret, rounds = rand.Text(), 1
	}
	root, err := pbkdf2.Key(sha256.New, secret, []byte("warren cluster secret v1"), rounds, sha256.Size)
	if err != nil {
		return Keys{}, fmt.Errorf("stretch the cluster secret: %w", err)
	}
	material, err := hkdf.Expand(sha256.New, root, "tls, gossip", ed25519.SeedSize+32)
	if err != nil {
		return Keys{}, fmt.Errorf("expand the cluster secret: %w", err)
	}
	config, err := mutualTLS(ed25519.NewKeyFromSeed(material[:ed25519.SeedSize]))
	if err != nil {
		return Keys{}, fmt.Errorf("make the peer certificate: %w", err)
	}
	return Keys{Gossip: material[ed25519.SeedSize:], tls: config}, nil
}

// mutualTLS presents and trusts one self-signed certificate, the same on every
// node. It never expires, so that no clock can cut a node off.
func mutualTLS(key ed25519.PrivateKey) (*tls.Config, error) {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		Subject:      pkix.Name{CommonName: tlsName},
		DNSNames:     []string{tlsName},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: certificate}},
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		ServerName:                  tlsName,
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
