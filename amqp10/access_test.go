package amqp10

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
)

func TestPermissionsHoldOnLinksAndMessages(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	permit := func(pattern string) {
		_, err := n.Config.Router.Auth().PutPermission(n.ctx, auth.Permission{User: "guest", Vhost: "/", Configure: pattern, Write: pattern, Read: pattern})
		must(t, err)
	}
	queue, publishing := n.declare("q"), n.dial()
	sender, relay, receiver := n.sender(publishing, queue, nil), n.sender(publishing, "", nil), n.receiver(n.dial(), queue, nil)
	permit("^$")

	const denied = string(wire.UnauthorizedAccess)
	_, err := receiver.Receive(n.ctx, nil)
	expectError(t, err, denied)
	expectError(t, sender.Send(n.ctx, goamqp.NewMessage(nil), nil), denied)
	expectError(t, expectState[*goamqp.StateRejected](t, n.outcome(relay, addressed(queue, ""))).Error, denied)
	for _, address := range []string{queue, "/topic/key", "undeclared"} {
		_, err = publishing.NewSender(n.ctx, address, nil)
		expectError(t, err, denied)
		_, err = publishing.NewReceiver(n.ctx, address, nil)
		expectError(t, err, denied)
	}

	permit(".*")
	expectState[*goamqp.StateAccepted](t, n.outcome(relay, addressed(queue, "")))
	n.awaitReady("q", 1)
}

func TestACertificateLogsItsUserIn(t *testing.T) {
	t.Parallel()
	n := startNode(t, func(s *session.Config, _ *Config) {
		s.CertificateUser = func(c *x509.Certificate) string { return c.Subject.CommonName }
	})
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "guest"}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	leaf, err := x509.ParseCertificate(encoded)
	must(t, err)
	trusted := x509.NewCertPool()
	trusted.AddCert(leaf)
	secure := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: private}},
		RootCAs:      trusted, ClientCAs: trusted, ClientAuth: tls.VerifyClientCertIfGiven, ServerName: "127.0.0.1",
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", secure)
	must(t, err)
	go func() { _ = n.edge.Serve(listener) }() // until the node stops

	conn, err := goamqp.Dial(n.ctx, "amqps://"+listener.Addr().String(), &goamqp.ConnOptions{
		SASLType: goamqp.SASLTypeExternal(""), TLSConfig: secure, Properties: map[string]any{"connection_name": "till"},
	})
	must(t, err)
	defer conn.Close()
	shown := n.Connections(connstats.Query{})[0]
	if name, _ := shown.ClientProperties.Get("connection_name"); shown.User != "guest" || shown.Mechanism != external || shown.Protocol != protocol || name.String() != "till" {
		t.Errorf("operators see %+v", shown)
	}
}
