package endpoint

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/warrenmq/warren/router/linkspec"
)

// tlsConfig reads the URI's files anew for each connection, so that they can be renewed.
func tlsConfig(uri linkspec.URI) (*tls.Config, error) {
	config := &tls.Config{ServerName: cmp.Or(uri.ServerName, uri.Host), InsecureSkipVerify: uri.SkipVerify, MinVersion: tls.VersionTLS12}
	if uri.CACertFile != "" {
		authorities, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("cacertfile: %s holds no certificate in PEM", uri.CACertFile)
		}
	}
	if uri.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(uri.CertFile, cmp.Or(uri.KeyFile, uri.CertFile))
		if err != nil && uri.KeyPassword() != "" {
			err = errors.Join(err, errors.New("a key that is encrypted must be decrypted first"))
		}
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
