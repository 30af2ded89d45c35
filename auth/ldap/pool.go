package ldap

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/auth/internal/outbound"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/timetext"
)

const (
	// maxIdle is short, since a firewall may drop an idle connection without a word.
	maxIdle = time.Minute
	// maxAnswerBytes bounds all that a server sends for one login.
	maxAnswerBytes = 8 << 20
)

// A server is one of a directory's replicas.
type server struct {
	url, address string
	tls          *tls.Config // nil for plain text
	startTLS     bool
}

// A pool lends connections, each to one caller at a time, and turns to the next server when one fails.
type pool struct {
	servers []*server
	timeout time.Duration
	slots   chan struct{}
	current atomic.Int64 // the index of the server that answered last

	mu     sync.Mutex
	idle   []*connection // with those that are lent, no more than slots has room for
	closed bool
}

// A connection is still bound as its last user, so whoever takes it binds first.
type connection struct {
	*ldap.Conn
	socket    *limitedConn
	server    *server
	idleSince time.Time
}

func newPool(config Config) (*pool, error) {
	trust, err := outbound.TLS{CAFile: config.CAFile, CertFile: config.CertFile, KeyFile: config.KeyFile, ServerName: config.ServerName}.Config()
	if err != nil {
		return nil, err
	}
	p := &pool{timeout: config.Timeout, slots: make(chan struct{}, config.PoolSize)}
	for i, text := range config.Servers {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "ldap" && u.Scheme != "ldaps" || u.Hostname() == "" || strings.TrimSuffix(text, "/") != u.Scheme+"://"+u.Host {
			return nil, fmt.Errorf("server %d must be like ldaps://host, ldaps://host:636 or ldap://host", i+1)
		}
		s := &server{url: text, tls: trust.Clone(), startTLS: u.Scheme == "ldap"}
		s.tls.ServerName = cmp.Or(trust.ServerName, u.Hostname())
		port := ldap.DefaultLdapsPort
		if s.startTLS {
			port = ldap.DefaultLdapPort
		}
		s.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
		if s.startTLS && config.Plaintext {
			s.tls, s.startTLS = nil, false
		}
		p.servers = append(p.servers, s)
	}
	return p, nil
}

// do runs work on one server after another, until it succeeds or refuses. Each server has an equal share of the time that is left.
func (p *pool) do(ctx context.Context, work func(*ldap.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return fmt.Errorf("all %d connections are busy", cap(p.slots))
	}
	deadline, _ := ctx.Deadline()
	first := int(p.current.Load())
	var failures []string
	for tried := range p.servers {
		index := (first + tried) % len(p.servers)
		err := p.try(ctx, p.servers[index], time.Until(deadline)/time.Duration(len(p.servers)-tried), work)
		if isDecision(err) {
			p.current.Store(int64(index))
			return err
		}
		failures = append(failures, fmt.Sprintf("%s: %v", p.servers[index].url, err))
	}
	return errors.New(strings.Join(failures, "; "))
}

func isDecision(err error) bool { return err == nil || fault.Is(err, fault.AccessRefused) }

func (p *pool) try(ctx context.Context, s *server, limit time.Duration, work func(*ldap.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	c := p.take(s)
	if c != nil {
		err = p.use(ctx, c, work)
	}
	// The server may have closed an idle connection, which says nothing about a new one.
	if c == nil || !isDecision(err) && ctx.Err() == nil {
		c, err = s.dial(ctx)
		if err == nil {
			err = p.use(ctx, c, work)
		}
	}
	if !isDecision(err) && ctx.Err() != nil {
		return fmt.Errorf("no answer within %s", timetext.Duration(limit.Round(time.Millisecond)))
	}
	return err
}

// use runs work, and then keeps or closes the connection.
func (p *pool) use(ctx context.Context, c *connection, work func(*ldap.Conn) error) error {
	c.socket.left.Store(maxAnswerBytes)
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	err := work(c.Conn)
	if inTime := stop(); !inTime || !isDecision(err) || !p.keep(c) {
		c.close()
	}
	return err
}

// take returns an idle connection to a server, or nil. It closes those that it passes over.
func (p *pool) take(s *server) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if c.server == s && !c.IsClosing() && time.Since(c.idleSince) < maxIdle {
			return c
		}
		c.close()
	}
	return nil
}

func (p *pool) keep(c *connection) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		c.idleSince = time.Now()
		p.idle = append(p.idle, c)
	}
	return !p.closed
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	p.idle, p.closed = nil, true
}

func (s *server) dial(ctx context.Context) (*connection, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, err
	}
	c := &connection{socket: &limitedConn{Conn: raw}, server: s}
	c.socket.left.Store(maxAnswerBytes)
	var stream net.Conn = c.socket
	tlsFirst := s.tls != nil && !s.startTLS
	if tlsFirst {
		secured := tls.Client(stream, s.tls)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = raw.Close() // the handshake's error is the one to report
			return nil, err
		}
		stream = secured
	}
	c.Conn = ldap.NewConn(stream, tlsFirst)
	c.Start()
	if s.startTLS {
		defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
		if err := c.StartTLS(s.tls); err != nil {
			c.close()
			return nil, fmt.Errorf("StartTLS: %w", err)
		}
	}
	return c, nil
}

// close never waits for the server, as it closes the socket first.
func (c *connection) close() {
	_ = c.socket.Close()
	_ = c.Close()
}

// A limitedConn fails once it has read more than it has left.
type limitedConn struct {
	net.Conn
	left atomic.Int64
}

func (c *limitedConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.left.Add(int64(-n)) < 0 {
		return 0, fmt.Errorf("the answers to one login may have %d bytes", maxAnswerBytes)
	}
	return n, err
}
