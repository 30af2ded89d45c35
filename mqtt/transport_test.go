package mqtt

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	ws "github.com/coder/websocket"
	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session/connstats"
)

// mutualTLS gives a server and a client one certificate, which names the tenant.
func (v *tenant) mutualTLS() (server, client *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	must(v, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: v.name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(v, err)
	leaf, err := x509.ParseCertificate(der)
	must(v, err)
	trusted, own := x509.NewCertPool(), []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	trusted.AddCert(leaf)
	return &tls.Config{Certificates: own, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}, &tls.Config{Certificates: own, RootCAs: trusted}
}

// The writer interrupts the reader for QoS 2, which each transport must survive.
func testCertificateLoginOverEachTransport(v *tenant) {
	n, server := v.nodes[0], NewServer(v.nodes[0].Service, v.nodes[0].state, Config{CertificateLogin: true})
	serverTLS, clientTLS := v.mutualTLS()
	vhosts := router.GlobalParameter{Name: "mqtt_default_vhosts", Value: fmt.Appendf(nil, `{"CN=%s": %q}`, v.name, v.name)}
	_, err := v.routes.PutGlobalParameter(v.Context(), vhosts)
	must(v, err)
	for protocol, open := range map[string]func(net.Listener) (net.Conn, error){
		"MQTT 5-0": func(l net.Listener) (net.Conn, error) {
			go func() { _ = server.Serve(l) }()
			return tls.Dial("tcp", l.Addr().String(), clientTLS)
		},
		"Web MQTT 5-0": func(l net.Listener) (net.Conn, error) {
			go func() { _ = server.ServeWebSocket(websocket.Listen(l, WebSocket())) }()
			options := &ws.DialOptions{Subprotocols: []string{"mqtt"}, HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS}}}
			conn, _, err := ws.Dial(v.Context(), "wss://"+l.Addr().String()+"/ws", options) //nolint:bodyclose // the library closes it
			if err != nil {
				return nil, err
			}
			return ws.NetConn(context.Background(), conn, ws.MessageBinary), nil
		},
	} {
		listener, err := tls.Listen("tcp", "127.0.0.1:0", serverTLS)
		must(v, err)
		socket, err := open(listener)
		must(v, err)
		must(v, socket.SetDeadline(time.Now().Add(testTimeout)))
		c := &client{tenant: v, socket: socket, in: bufio.NewReader(socket)}
		c.send(&v5.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: protocol, Properties: &v5.Properties{SessionExpiryInterval: new(uint32(60))}})
		equal(v, "CONNACK", receive[*v5.Connack](c).ReasonCode, 0)
		shown := n.Connections(connstats.Query{Vhost: &v.name})[0]
		equal(v, "what operators see", shown.Protocol+" "+shown.User, protocol+" "+v.name)

		large := strings.Repeat("x", 100<<10)
		c.subscribe("t", 2).publish("t", large, 2)
		equal(v, "the payload", string(c.expect("t", large, 2).Payload) == large, true)
		c.write("\x00\x00")
		c.expectEnd(packet.ProtocolError)
	}
}
