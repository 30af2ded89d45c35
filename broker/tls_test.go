package broker_test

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
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/text/encoding/unicode"

	"github.com/warrenmq/warren/broker"
)

// issue makes a certificate for loopback. Without an issuer it is an authority.
func issue(t *testing.T, name string, issuer *tls.Certificate) *tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{"Shop"}}, NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{name + ".example"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func chainPEM(c *tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})
}

func keyPEM(t *testing.T, c *tls.Certificate) []byte {
	der, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

func save(t *testing.T, path string, data []byte) { must(t, os.WriteFile(path, data, 0o600)) }

func asOnWindows(t *testing.T, text []byte) []byte {
	data, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(text), "\n", "\r\n"))
	must(t, err)
	return []byte(data)
}

// secured is a node with a certificate named "first", and with one authority for it and its clients.
func secured(t *testing.T) (config broker.Config, authority *tls.Certificate) {
	dir := t.TempDir()
	config = broker.Config{
		DataDir: t.TempDir(), TLSCertFile: filepath.Join(dir, "tls.crt"), TLSKeyFile: filepath.Join(dir, "tls.key"), TLSClientCAFile: filepath.Join(dir, "ca.crt"),
	}
	authority = issue(t, "authority", nil)
	server := issue(t, "first", authority)
	save(t, config.TLSCertFile, chainPEM(server))
	save(t, config.TLSKeyFile, keyPEM(t, server))
	save(t, config.TLSClientCAFile, chainPEM(authority))
	return config, authority
}

// trusting shows own, which may be nil, whichever authorities the server asks for.
func trusting(authority, own *tls.Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(authority.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
	}
	return config
}

func tryTLS(b *broker.Broker, config *tls.Config, login amqp.Authentication) error {
	conn, err := amqp.DialConfig("amqps://"+b.AMQPTLSAddr(), amqp.Config{TLSClientConfig: config, SASL: []amqp.Authentication{login}})
	if err == nil {
		err = conn.Close()
	}
	return err
}

var (
	asGuest  = &amqp.PlainAuth{Username: "guest", Password: "guest"}
	external = &amqp.ExternalAuth{}
)

func TestRenewedCertificateIsServedWithoutARestart(t *testing.T) {
	t.Parallel()
	config, authority := secured(t)
	b := start(t, config)
	connect(t, b)
	served := func(address string) string {
		conn, err := tls.Dial("tcp", address, trusting(authority, nil))
		must(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	old, err := amqp.DialTLS("amqps://guest:guest@"+b.AMQPTLSAddr(), trusting(authority, nil))
	must(t, err)

	// Half of a renewal changes nothing, for however many looks at the files.
	second := issue(t, "second", authority)
	save(t, config.TLSCertFile, asOnWindows(t, chainPEM(second)))
	for begun := time.Now(); time.Since(begun) < 1200*time.Millisecond; time.Sleep(100 * time.Millisecond) {
		if name := served(b.AMQPTLSAddr()); name != "first" {
			t.Fatalf("serves %q", name)
		}
	}
	newAuthority := issue(t, "another authority", nil)
	save(t, config.TLSClientCAFile, chainPEM(newAuthority))
	save(t, config.TLSKeyFile, keyPEM(t, second))
	eventually(t, "the new certificate is served", func() bool { return served(b.AMQPTLSAddr()) == "second" })
	must(t, tryTLS(b, trusting(authority, issue(t, "guest", newAuthority)), asGuest))
	if tryTLS(b, trusting(authority, issue(t, "guest", authority)), asGuest) == nil {
		t.Error("the old authority still counts")
	}

	ch, err := old.Channel()
	must(t, err)
	body := strings.Repeat("several records and frames ", 20_000)
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	must(t, err)
	must(t, ch.Publish("", q.Name, false, false, amqp.Publishing{Body: []byte(body)}))
	deliveries, err := ch.Consume(q.Name, "", true, false, false, false, nil)
	must(t, err)
	if string((<-deliveries).Body) != body {
		t.Error("the connection from before the renewal has lost its message")
	}
}

func TestLoginByCertificate(t *testing.T) {
	for part, user := range map[string]string{"": "CN=app,O=Shop", "common_name": "app", "subject_alternative_name": "app.example"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			config, authority := secured(t)
			config.TLSLoginFrom, config.TLSRequireClientCert = part, part != ""
			config.DefaultUser, config.DefaultPassword = user, "its password"
			b := ready(t, config)
			must(t, tryTLS(b, trusting(authority, issue(t, "app", authority)), external))
			for what, client := range map[string]*tls.Certificate{
				"no certificate": nil, "an unknown user": issue(t, "other", authority), "its own authority": issue(t, "app", nil),
			} {
				if tryTLS(b, trusting(authority, client), external) == nil {
					t.Errorf("got in with %s", what)
				}
			}
			err := tryTLS(b, trusting(authority, nil), &amqp.AMQPlainAuth{Username: user, Password: "its password"})
			if (err != nil) != config.TLSRequireClientCert {
				t.Errorf("with a password and no certificate: %v", err)
			}
		})
	}
}

func TestBadTLSSettingsAreNamed(t *testing.T) {
	good, authority := secured(t)
	otherKey := filepath.Join(t.TempDir(), "other.key")
	save(t, otherKey, keyPEM(t, authority))
	for want, spoil := range map[string]func(*broker.Config){
		"both a certificate":     func(c *broker.Config) { c.TLSKeyFile = "" },
		"missing.crt":            func(c *broker.Config) { c.TLSCertFile = filepath.Join(c.DataDir, "missing.crt") },
		"does not match":         func(c *broker.Config) { c.TLSKeyFile = otherKey },
		"holds no certificate":   func(c *broker.Config) { c.TLSClientCAFile = otherKey },
		"cannot be required":     func(c *broker.Config) { c.TLSClientCAFile, c.TLSRequireClientCert = "", true },
		"cannot be limited to 1": func(c *broker.Config) { c.TLSMaxClientChain = 1 },
		`not from "common-name"`: func(c *broker.Config) { c.TLSLoginFrom = "common-name" },
	} {
		config := good
		config.Logger = quiet
		spoil(&config)
		if _, err := broker.Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
