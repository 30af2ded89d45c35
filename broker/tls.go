package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/warrenmq/warren/internal/certificate"
)

// TLS holds the settings of one port. They mean what the fields of Config do whose names begin with TLS.
type TLS struct {
	CertFile, KeyFile, IssuersFile string
	ClientCAFile                   string
	RequireClientCert              bool
	MaxClientChain                 int
	Versions                       []string
}

func (c Config) amqpTLS() TLS {
	return TLS{
		CertFile: c.TLSCertFile, KeyFile: c.TLSKeyFile, IssuersFile: c.TLSIssuersFile,
		ClientCAFile: c.TLSClientCAFile, RequireClientCert: c.TLSRequireClientCert, MaxClientChain: c.TLSMaxClientChain, Versions: c.TLSVersions,
	}
}

// or fills in the certificate and the versions. What is asked of clients is not taken over, as probes and browsers have no certificate.
func (t TLS) or(node TLS) TLS {
	if t.CertFile == "" && t.KeyFile == "" {
		t.CertFile, t.KeyFile, t.IssuersFile = node.CertFile, node.KeyFile, cmp.Or(t.IssuersFile, node.IssuersFile)
	}
	if len(t.Versions) == 0 {
		t.Versions = node.Versions
	}
	return t
}

func (t TLS) check() error {
	switch {
	case (t.CertFile == "") != (t.KeyFile == ""):
		return errors.New("TLS needs both a certificate file and a key file")
	case t.ClientCAFile != "" && t.CertFile == "":
		return errors.New("client certificates need TLS: give the node a certificate file and a key file too")
	case t.RequireClientCert && t.ClientCAFile == "":
		return errors.New("client certificates cannot be required without a file of their authorities")
	case t.MaxClientChain < 0 || t.MaxClientChain == 1:
		return fmt.Errorf("a client's chain has its own certificate and the root, so it cannot be limited to %d", t.MaxClientChain)
	}
	return nil
}

func (c Config) checkTLS() error {
	node := c.amqpTLS()
	if err := node.check(); err != nil {
		return err
	}
	if err := c.HTTPS.or(node).check(); err != nil {
		return fmt.Errorf("HTTPS: %w", err)
	}
	metrics := c.MetricsTLS.or(node)
	if isOn(c.MetricsTLSAddr) && metrics.CertFile == "" {
		return errors.New("metrics over TLS need a certificate file and a key file")
	}
	if err := metrics.check(); err != nil {
		return fmt.Errorf("metrics over TLS: %w", err)
	}
	return nil
}

// tlsPorts has the settings of each port, which are nil if it has no certificate or is off.
type tlsPorts struct {
	amqp, https, metrics *tls.Config
	userOf               func(*x509.Certificate) string
	sources              []*certificate.Source
}

// openTLS reads the certificates of the ports that are on.
func openTLS(c Config) (p tlsPorts, err error) {
	p.userOf, err = certificate.UserNamer(c.TLSLoginFrom)
	if err != nil {
		return p, err
	}
	node := c.amqpTLS()
	for _, port := range []struct {
		addresses string
		settings  TLS
		config    **tls.Config
	}{
		{c.AMQPTLSAddr, node, &p.amqp}, {c.HTTPSAddr, c.HTTPS.or(node), &p.https}, {c.MetricsTLSAddr, c.MetricsTLS.or(node), &p.metrics},
	} {
		if isOn(port.addresses) && port.settings.CertFile != "" {
			*port.config, err = p.open(port.settings, c.Logger)
			if err != nil {
				return p, err
			}
		}
	}
	return p, nil
}

func (p *tlsPorts) open(t TLS, logger *slog.Logger) (*tls.Config, error) {
	versions, err := certificate.ParseVersions(t.Versions)
	if err != nil {
		return nil, err
	}
	files := certificate.Files{Chain: t.CertFile, Key: t.KeyFile, Issuers: t.IssuersFile, ClientAuthorities: t.ClientCAFile}
	// Ports with one certificate share its source, so that a renewal is read and logged once.
	i := slices.IndexFunc(p.sources, func(s *certificate.Source) bool { return s.Covers(files) })
	if i < 0 {
		source, err := certificate.Open(files, logger)
		if err != nil {
			return nil, err
		}
		i, p.sources = len(p.sources), append(p.sources, source)
	}
	return p.sources[i].Server(certificate.Policy{
		VerifyClients: t.ClientCAFile != "", RequireCertificate: t.RequireClientCert, MaxChain: t.MaxClientChain, Versions: versions,
	}), nil
}

func (p *tlsPorts) validities() []certificate.Validity { return certificate.Validities(p.sources) }
