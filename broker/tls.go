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

func (c Config) nodeTLS() TLS {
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

// A securePort is a listener with TLS.
type securePort struct {
	name, addresses string
	settings        TLS
	config          **tls.Config
	// byDefault says that it has an address unless it is turned off, and so waits for a certificate instead of needing one.
	byDefault bool
}

// securePorts lists them all, each with its place in p.
func (c Config) securePorts(p *tlsPorts) []securePort {
	node := c.nodeTLS()
	return []securePort{
		{"AMQP over TLS", c.AMQPTLSAddr, node, &p.amqp, true},
		{"HTTPS", c.HTTPSAddr, c.HTTPS.or(node), &p.https, true},
		{"metrics over TLS", c.MetricsTLSAddr, c.MetricsTLS.or(node), &p.metrics, false},
		{"MQTT over TLS", c.MQTTTLSAddr, node, &p.mqtt, false},
		{"STOMP over TLS", c.STOMPTLSAddr, node, &p.stomp, false},
		{"Web MQTT over TLS", c.WebMQTTTLSAddr, c.WebMQTTTLS.or(node), &p.webMQTT, false},
		{"Web STOMP over TLS", c.WebSTOMPTLSAddr, c.WebSTOMPTLS.or(node), &p.webSTOMP, false},
	}
}

func (c Config) checkTLS() error {
	if err := c.nodeTLS().check(); err != nil {
		return err
	}
	for _, port := range c.securePorts(new(tlsPorts)) {
		if !port.byDefault && isOn(port.addresses) && port.settings.CertFile == "" {
			return fmt.Errorf("to serve %s, the node needs a certificate file and a key file", port.name)
		}
		if err := port.settings.check(); err != nil {
			return fmt.Errorf("%s: %w", port.name, err)
		}
	}
	return nil
}

// tlsPorts has the settings of each port, which are nil if it has no certificate or is off.
type tlsPorts struct {
	amqp, https, metrics           *tls.Config
	mqtt, webMQTT, stomp, webSTOMP *tls.Config
	userOf                         func(*x509.Certificate) string
	sources                        []*certificate.Source
}

// openTLS reads the certificates of the ports that are on.
func openTLS(c Config) (p tlsPorts, err error) {
	p.userOf, err = certificate.UserNamer(c.TLSLoginFrom)
	if err != nil {
		return p, err
	}
	for _, port := range c.securePorts(&p) {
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
