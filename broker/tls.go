package broker

import (
	"crypto/tls"

	"github.com/warrenmq/warren/internal/certificate"
)

// bindTLS reads the certificate, if there is one, and takes the port for AMQP over TLS.
func (b *Broker) bindTLS() (err error) {
	c := b.config
	if b.certificateUser, err = certificate.UserNamer(c.TLSLoginFrom); err != nil || c.TLSCertFile == "" {
		return err
	}
	files := certificate.Files{Chain: c.TLSCertFile, Key: c.TLSKeyFile, ClientAuthorities: c.TLSClientCAFile}
	if b.certificates, err = certificate.Open(files, c.Logger); err != nil {
		return err
	}
	listener, err := b.listen("AMQP over TLS", c.AMQPTLSAddr)
	if err == nil {
		b.amqpTLSListener = tls.NewListener(listener, b.certificates.MutualServer(c.TLSRequireClientCert))
	}
	return err
}

// httpsConfig is nil if TLS is off. It asks for no client certificate, as probes and browsers have none.
func (b *Broker) httpsConfig() *tls.Config {
	if b.certificates == nil {
		return nil
	}
	return b.certificates.Server()
}

// AMQPTLSAddr is the host:port on which the node listens for clients over TLS, or "" if it does not.
func (b *Broker) AMQPTLSAddr() string {
	if b.amqpTLSListener == nil {
		return ""
	}
	return b.amqpTLSListener.Addr().String()
}
