//go:build unix

package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A Certificate is for 127.0.0.1 and the common name "server", from an authority that has issued no other. A client may show it too.
type Certificate struct{ CAFile, CertFile, KeyFile string }

// NewCertificate writes the three files.
func NewCertificate(t testcluster.TB) Certificate {
	t.Helper()
	dir := tempDir(t)
	issue := func(name string, template, issuer *x509.Certificate, issuerKey *ecdsa.PrivateKey) (string, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		if issuerKey == nil {
			issuerKey = key
		}
		template.Subject = pkix.Name{CommonName: name}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
		must(t, err)
		return write(t, dir, name+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), key
	}
	authority := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	caFile, caKey := issue("authority", authority, authority, nil)
	certFile, key := issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, authority, caKey)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return Certificate{caFile, certFile, write(t, dir, "server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))}
}

func (c Certificate) clientTLS(t testcluster.TB) *tls.Config {
	t.Helper()
	text, err := os.ReadFile(c.CAFile)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &tls.Config{RootCAs: roots}
}

func tempDir(t testcluster.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "warren-identity-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func write(t testcluster.TB, dir, name string, content []byte) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func must(t testcluster.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Password is that of a user, in every source.
func Password(user string) string { return user + "-secret" }
