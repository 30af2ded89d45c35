// Package certificate serves TLS from PEM files that may be renewed at any time.
//
// It compares the files' contents, at a handshake and at most once a second. So it needs no goroutine,
// and sees a renewal however it was made: in place, by a rename, or by the links of a Kubernetes volume.
// Files that cannot be used, as when only one of a pair has been replaced yet, leave the last good ones in force.
package certificate

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/bom"
)

const checkInterval = time.Second

// Files are the paths of a certificate chain, of its key and, if there are any, of the clients' authorities.
type Files struct{ Chain, Key, ClientAuthorities string }

// A Source holds what the files last said.
type Source struct {
	files   Files
	logger  *slog.Logger
	current atomic.Pointer[material]

	checking  sync.Mutex
	checkedAt time.Time
	complaint string // the last one logged
}

type material struct {
	contents    [][]byte
	pair        tls.Certificate
	authorities *x509.CertPool
}

// Open reads the files.
func Open(files Files, logger *slog.Logger) (*Source, error) {
	s := &Source{files: files, logger: logger, checkedAt: time.Now()}
	if err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

// Leaf returns the certificate in use.
func (s *Source) Leaf() *x509.Certificate { return s.latest().pair.Leaf }

// Server returns settings that ask nothing of a client.
func (s *Source) Server() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &s.latest().pair, nil },
	}
}

// MutualServer returns settings that verify a client's certificate, if the files name authorities.
func (s *Source) MutualServer(required bool) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := s.Server()
		config.SessionTicketsDisabled = true // so that each client is judged by the authorities of the day
		config.ClientCAs = s.latest().authorities
		if required {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		} else if config.ClientCAs != nil {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return config, nil
	}}
}

func (s *Source) latest() *material {
	if s.checking.TryLock() { // a slow disk holds up one handshake, not all
		defer s.checking.Unlock()
		if time.Since(s.checkedAt) >= checkInterval {
			s.checkedAt = time.Now()
			s.check()
		}
	}
	return s.current.Load()
}

func (s *Source) check() {
	err := s.load()
	if err == nil {
		s.complaint = ""
	} else if err.Error() != s.complaint {
		s.complaint = err.Error()
		s.logger.Warn("keeping the TLS certificate in use, as its files have become unusable", "error", err)
	}
}

func (s *Source) load() error {
	contents, err := s.read()
	if old := s.current.Load(); err != nil || old != nil && slices.EqualFunc(old.contents, contents, bytes.Equal) {
		return err
	}
	m := &material{contents: contents}
	if m.pair, err = tls.X509KeyPair(contents[0], contents[1]); err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key, in PEM and without a passphrase: %w", s.files.Chain, s.files.Key, err)
	}
	if s.files.ClientAuthorities != "" {
		m.authorities = x509.NewCertPool()
		if !m.authorities.AppendCertsFromPEM(contents[2]) {
			return fmt.Errorf("%s holds no certificate in PEM", s.files.ClientAuthorities)
		}
	}
	s.current.Store(m)
	if leaf := m.pair.Leaf; time.Now().After(leaf.NotAfter) {
		s.logger.Warn("loaded a TLS certificate that has expired", "subject", leaf.Subject.String(), "expired", leaf.NotAfter)
	} else {
		s.logger.Info("loaded the TLS certificate", "subject", leaf.Subject.String(), "expires", leaf.NotAfter)
	}
	return nil
}

func (s *Source) read() (contents [][]byte, err error) {
	paths := []string{s.files.Chain, s.files.Key}
	if s.files.ClientAuthorities != "" {
		paths = append(paths, s.files.ClientAuthorities)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err == nil {
			data, err = bom.Strip(data)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read a TLS file: %w", err)
		}
		contents = append(contents, data)
	}
	return contents, nil
}
