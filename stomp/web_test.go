package stomp

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/warrenmq/warren/session/connstats"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

func (f *fixture) openWeb(url string, options *websocket.DialOptions) (*client, *websocket.Conn) {
	ws, _, err := websocket.Dial(f.t.Context(), url, options) //nolint:bodyclose // the library closes it
	must(f.t, err)
	return f.clientOn(websocket.NetConn(f.t.Context(), ws, websocket.MessageText)), ws
}

// connection returns what operators see of the fixture's only client.
func (f *fixture) connection() connstats.Connection {
	return f.node.Connections(connstats.Query{Vhost: &f.name})[0]
}

func TestEachFrameIsAWebSocketMessageThatABrowserTakes(t *testing.T) {
	f := setUp(t)
	f.dial().fill("q", "text", "\xff", "more text")
	f.listen(Config{}, nil, true)
	c, ws := f.openWeb("ws://"+f.addr+"/ws", &websocket.DialOptions{Subprotocols: []string{"v10.stomp", "v12.stomp"}})
	if ws.Subprotocol() != "v12.stomp" {
		t.Errorf("the subprotocol is %q", ws.Subprotocol())
	}
	f.logIn(c, frame.V12)
	for _, b := range []byte(frameText("SUBSCRIBE", "", "id:1", "destination:q")) {
		c.write(string(b))
	}
	for _, want := range []struct {
		kind websocket.MessageType
		body string
	}{{websocket.MessageText, "text"}, {websocket.MessageBinary, "\xff"}, {websocket.MessageText, "more text"}} {
		kind, data, err := ws.Read(t.Context())
		must(t, err)
		if text := string(data); kind != want.kind || strings.Count(text, "MESSAGE\n") != 1 || !strings.HasSuffix(text, "\n\n"+want.body+frame.End) {
			t.Errorf("got %v %q, want %v", kind, data, want)
		}
	}
	c.command("WRONG")
	c.expectError("Bad command", "WRONG")
}

func TestWebClientIsToldWhyItIsClosed(t *testing.T) {
	f := setUp(t)
	f.listen(Config{}, nil, true)
	c, _ := f.openWeb("ws://"+f.addr+"/ws", nil)
	f.logIn(c, frame.V12)
	f.node.CloseConnection(f.connection().Name, "for the test")
	c.expectError("connection_forced", "for the test")
}

func TestRefusalsOnAWebPortAreRecorded(t *testing.T) {
	f := setUp(t)
	f.listen(Config{}, nil, true)
	f.open().command("CONNECT")
	f.expectIncident("speaks STOMP, but this port is for Web STOMP")

	upgrade := "GET /ws HTTP/1.1\r\nHost: " + f.addr + "\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	f.open().write(upgrade + "Origin: https://other.example\r\n\r\n")
	f.expectIncident(`"https://other.example" may not connect to "127.0.0.1"; to allow it, add that origin to --websocket-origins`)
	f.open().write(upgrade + "\r\n\x81\x01x") // not masked
	f.expectIncident("malformed WebSocket frame")
}

// selfSigned returns the configurations of a server and a client that trust the one certificate which both have.
func selfSigned(t *testing.T, name string) (server, client *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	pool, own := x509.NewCertPool(), []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	pool.AddCert(leaf)
	return &tls.Config{Certificates: own, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}, &tls.Config{Certificates: own, RootCAs: pool}
}

func TestCertificateLogin(t *testing.T) {
	f := setUp(t)
	serverTLS, clientTLS := selfSigned(t, f.name)
	connect := func(config Config, web bool) (c *client) {
		f.listen(config, serverTLS, web)
		if web {
			c, _ = f.openWeb("wss://"+f.addr+"/ws", &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS}}})
		} else {
			socket, err := tls.Dial("tcp", f.addr, clientTLS)
			must(t, err)
			c = f.clientOn(socket)
		}
		c.command("CONNECT", "accept-version:1.2")
		return c
	}
	for protocol, web := range map[string]bool{"STOMP 1.2": false, "Web STOMP 1.2": true} {
		c := connect(Config{CertificateLogin: true}, web)
		c.expect("CONNECTED")
		if got := f.connection(); got.Protocol != protocol || got.User != f.name || got.TLS == nil || got.TLS.PeerSubject != "CN="+f.name || !got.Peer.Addr().IsLoopback() {
			t.Errorf("operators see %+v", got)
		}
		c.disconnect()
	}
	connect(Config{}, false).expectError("Bad CONNECT", "Missing login")
	f.open().command("CONNECT")
	f.expectIncident("without TLS, but this port is for STOMP with TLS")
}
