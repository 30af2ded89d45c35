// Package certificate serves TLS from PEM files that may be renewed at any time.
//
// It compares the files' contents, at a handshake and at most once a second. So it needs no goroutine,
// and sees a renewal however it was made: in place, by a rename, or by the links of a Kubernetes volume.
// Files that cannot be used, as when only one of a pair has been replaced yet, leave the last good ones in force.
package certificate

import (
	"bytes"
	"cmp"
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

// Files are the paths of a certificate chain and of its key. The other two may be "".
type Files struct {
	Chain, Key        string
	ClientAuthorities string
	// Issuers holds the authorities that the chain lacks.
	Issuers string
}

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
	validities  []Validity
}

// Open reads the files.
func Open(files Files, logger *slog.Logger) (*Source, error) {
	s := &Source{files: files, logger: logger, checkedAt: time.Now()}
	if err := s.load(); err != nil {
		return nil, err
	}
	return s, nil
}

// Covers reports whether the source reads all of the files.
func (s *Source) Covers(files Files) bool {
	files.ClientAuthorities = cmp.Or(files.ClientAuthorities, s.files.ClientAuthorities)
	return files == s.files
}

// A Policy is what a port asks of its clients.
type Policy struct {
	// VerifyClients asks for a certificate, if the files name authorities. RequireCertificate refuses a client that has none.
	VerifyClients, RequireCertificate bool
	// MaxChain, unless it is 0, bounds the certificates in a client's chain, with its own and the root.
	MaxChain int
	Versions Versions
}

// checkChains passes a client that has no certificate, or any verified chain that is short enough.
func (p Policy) checkChains(state tls.ConnectionState) error {
	isShort := func(chain []*x509.Certificate) bool {
		length := len(chain)
		// A chain ends at the first authority in the file. If that is no root, there is at least one more above it.
		if last := chain[length-1]; !bytes.Equal(last.RawSubject, last.RawIssuer) {
			length++
		}
		return length <= p.MaxChain
	}
	if p.MaxChain == 0 || len(state.VerifiedChains) == 0 || slices.ContainsFunc(state.VerifiedChains, isShort) {
		return nil
	}
	return fmt.Errorf("the client's chain has more than the %d certificates that this port allows", p.MaxChain)
}

// Server returns the settings for a port.
func (s *Source) Server(policy Policy) *tls.Config {
	base := &tls.Config{
		MinVersion: max(policy.Versions.lowest, tls.VersionTLS12), MaxVersion: policy.Versions.highest,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &s.latest().pair, nil },
	}
	if !policy.VerifyClients {
		return base
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := base.Clone()
		config.SessionTicketsDisabled = true // so that each client is judged by the authorities of the day
		config.ClientCAs = s.latest().authorities
		config.VerifyConnection = policy.checkChains
		if policy.RequireCertificate {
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
	inChainFile := len(m.pair.Certificate)
	completeChain(&m.pair, contents[3])
	m.validities = append(s.files.chainValidities(&m.pair, inChainFile), s.files.authorityValidities(contents[2])...)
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
	for _, path := range []string{s.files.Chain, s.files.Key, s.files.ClientAuthorities, s.files.Issuers} {
		if path == "" {
			contents = append(contents, nil)
			continue
		}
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
