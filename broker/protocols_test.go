package broker_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	"github.com/warrenmq/warren/broker"
)

// A listener is one of the eight for MQTT and STOMP.
type listener struct {
	name     string // as the API lists it
	protocol string // as it shows a client there
	address  func(*broker.Broker) string
}

var listeners = []listener{
	{"mqtt", "MQTT 3-1-1", (*broker.Broker).MQTTAddr},
	{"mqtt/ssl", "MQTT 3-1-1", (*broker.Broker).MQTTTLSAddr},
	{"http/web-mqtt", "Web MQTT 3-1-1", (*broker.Broker).WebMQTTAddr},
	{"https/web-mqtt", "Web MQTT 3-1-1", (*broker.Broker).WebMQTTTLSAddr},
	{"stomp", "STOMP 1.2", (*broker.Broker).STOMPAddr},
	{"stomp/ssl", "STOMP 1.2", (*broker.Broker).STOMPTLSAddr},
	{"http/web-stomp", "Web STOMP 1.2", (*broker.Broker).WebSTOMPAddr},
	{"https/web-stomp", "Web STOMP 1.2", (*broker.Broker).WebSTOMPTLSAddr},
}

func (l listener) isMQTT() bool { return strings.Contains(l.name, "mqtt") }
func (l listener) isWeb() bool  { return strings.HasPrefix(l.name, "http") }
func (l listener) isSecure() bool {
	return strings.HasSuffix(l.name, "/ssl") || strings.HasPrefix(l.name, "https")
}

// withEveryListener also returns the authority of the node's certificate.
func withEveryListener(t *testing.T) (broker.Config, *tls.Certificate) {
	c, authority := secured(t)
	for _, address := range []*string{
		&c.MQTTAddr, &c.MQTTTLSAddr, &c.WebMQTTAddr, &c.WebMQTTTLSAddr, &c.STOMPAddr, &c.STOMPTLSAddr, &c.WebSTOMPAddr, &c.WebSTOMPTLSAddr,
	} {
		*address = "127.0.0.1:0"
	}
	return c, authority
}

// A visitor is a client of any of the listeners. Its password is its user's name, and with no user it has no credentials.
type visitor struct {
	user, origin, path string
	tls                *tls.Config
}

func (v visitor) dial(t *testing.T, b *broker.Broker, l listener) (net.Conn, error) {
	switch {
	case !l.isWeb() && l.isSecure():
		return tls.Dial("tcp", l.address(b), v.tls)
	case !l.isWeb():
		return net.Dial("tcp", l.address(b))
	}
	scheme, _, _ := strings.Cut(l.name, "/")
	options := &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: v.tls}}, HTTPHeader: http.Header{}, Subprotocols: []string{"mqtt", "v12.stomp"},
	}
	if v.origin != "" {
		options.HTTPHeader.Set("Origin", v.origin)
	}
	socket, _, err := websocket.Dial(t.Context(), scheme+"://"+l.address(b)+cmp.Or(v.path, "/ws"), options) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, err
	}
	if l.isMQTT() {
		return websocket.NetConn(t.Context(), socket, websocket.MessageBinary), nil
	}
	return websocket.NetConn(t.Context(), socket, websocket.MessageText), nil
}

// mqttPacket joins strings of under 128 bytes in all.
func mqttPacket(kind byte, parts ...string) []byte {
	body := strings.Join(parts, "")
	return append([]byte{kind, byte(len(body))}, body...)
}

func mqttString(s string) string { return string([]byte{0, byte(len(s))}) + s }

// logIn returns a connection that the node has accepted. In MQTT its client ID is the listener's name.
func (v visitor) logIn(t *testing.T, b *broker.Broker, l listener) (net.Conn, error) {
	conn, err := v.dial(t, b, l)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	hello, welcome := "CONNECT\naccept-version:1.2\n\n\x00", "CONNECTED\n"
	switch {
	case l.isMQTT() && v.user == "":
		hello = string(mqttPacket(0x10, mqttString("MQTT"), "\x04\x02\x00\x00", mqttString(l.name)))
	case l.isMQTT():
		hello = string(mqttPacket(0x10, mqttString("MQTT"), "\x04\xc2\x00\x00", mqttString(l.name), mqttString(v.user), mqttString(v.user)))
	case v.user != "":
		hello = fmt.Sprintf("CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%[1]s\n\n\x00", v.user)
	}
	if _, err := io.WriteString(conn, hello); err != nil {
		return nil, err
	}
	if l.isMQTT() {
		welcome = "\x20\x02\x00\x00"
	}
	answer, err := bufio.NewReader(conn).Peek(len(welcome))
	if string(answer) != welcome {
		return nil, errors.Join(fmt.Errorf("the answer begins %q", answer), err)
	}
	return conn, nil
}

// expectWelcome tries every listener, and leaves no connection open.
func (v visitor) expectWelcome(t *testing.T, b *broker.Broker, what string, welcome func(listener) bool) {
	t.Helper()
	var visits sync.WaitGroup
	for _, l := range listeners {
		visits.Go(func() {
			conn, err := v.logIn(t, b, l)
			if (err == nil) != welcome(l) {
				t.Errorf("%s at %s: the login gave %v", what, l.name, err)
			}
			if err == nil {
				_ = conn.Close()
			}
		})
	}
	visits.Wait()
}

func everywhere(listener) bool { return true }
func nowhere(listener) bool    { return false }

func dialAMQP10(t *testing.T, b *broker.Broker, login amqp10.SASLType) error {
	conn, err := amqp10.Dial(t.Context(), "amqp://"+b.AMQPAddr(), &amqp10.ConnOptions{SASLType: login, ContainerID: "till"})
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.NewSession(t.Context(), nil)
	return err
}

func TestMQTTAndSTOMPAreOffUntilTheyAreSet(t *testing.T) {
	t.Parallel()
	config, _ := secured(t)
	b := ready(t, config)
	for _, l := range listeners {
		if address := l.address(b); address != "" {
			t.Errorf("%s listens on %s", l.name, address)
		}
	}
	expectAnswer(t, b, "GET", "health/checks/protocol-listener/amqp1.0,mqtt,web-stomp", "", 503, `"missing":["mqtt","web-stomp"]`)
	if metrics := request(t, nil, "GET", "http://"+b.HTTPAddr()+"/metrics"); !strings.Contains(metrics, `protocol="amqp10"`) || strings.Contains(metrics, `protocol="mqtt`) {
		t.Error("the metrics do not have the protocols that the node listens for")
	}
}

func TestEveryProtocolShowsInTheAPIAndTheMetrics(t *testing.T) {
	t.Parallel()
	config, authority := withEveryListener(t)
	b := ready(t, config)
	for _, l := range listeners {
		conn, err := visitor{user: "guest", tls: trusting(authority, nil)}.logIn(t, b, l)
		must(t, err)
		clientID, publish := "", "SEND\ndestination:/topic/a\n\nhi\x00"
		if l.isMQTT() {
			clientID, publish = `"client_id":"`+l.name+`",`, string(mqttPacket(0x30, mqttString("a"), "hi"))
		}
		_, err = io.WriteString(conn, publish)
		must(t, err)
		_, port, _ := net.SplitHostPort(l.address(b))
		expectAnswer(t, b, "GET", "connections?name=:"+port+"$&use_regex=true&page=1", "", 200,
			`"protocol":"`+l.protocol+`",`+clientID, fmt.Sprintf(`"port":%s,"ssl":%t`, port, l.isSecure()))
		expectAnswer(t, b, "GET", "overview", "", 200, `"protocol":"`+l.name+`","ip_address":"127.0.0.1","port":`+port)
		expectAnswer(t, b, "GET", "health/checks/port-listener/"+port, "", 200)
		expectAnswer(t, b, "GET", "health/checks/protocol-listener/"+url.PathEscape(l.name), "", 200)
	}
	must(t, dialAMQP10(t, b, amqp10.SASLTypePlain("guest", "guest")))
	expectAnswer(t, b, "GET", "connections", "", 200, `"protocol":"AMQP 1-0","container_id":"till"`)
	expectAnswer(t, b, "GET", "channels", "", 200, `"number":0`)
	expectAnswer(t, b, "GET", "nodes", "", 200, `"rabbitmq_mqtt"`, `"rabbitmq_stomp"`, `"rabbitmq_web_mqtt"`, `"rabbitmq_web_stomp"`)
	for _, series := range []string{
		`warren_connections{protocol="mqtt311"} 4`, `warren_connections{protocol="stomp"} 4`, `warren_connections{protocol="amqp10"} 1`,
		`rabbitmq_global_messages_received_total{protocol="mqtt311"} 4`, `rabbitmq_global_messages_received_total{protocol="stomp"} 4`,
		`rabbitmq_global_messages_received_total{protocol="mqtt50"} 0`, `rabbitmq_global_messages_received_total{protocol="amqp091"} 0`,
		`rabbitmq_auth_attempts_total{protocol="mqtt"} 4`, `rabbitmq_auth_attempts_total{protocol="stomp"} 4`,
		`rabbitmq_auth_attempts_total{protocol="amqp10"} 1`, `rabbitmq_connections 9`,
	} {
		eventually(t, "the metrics have "+series, func() bool {
			return strings.Contains(request(t, nil, "GET", "http://"+b.HTTPAddr()+"/metrics"), "\n"+series+"\n")
		})
	}
}

func TestOnlyANamedAnonymousUserLetsInAClientWithoutCredentials(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change  func(*broker.Config)
		welcome func(listener) bool
		amqp    bool
	}{
		"by default":  {func(*broker.Config) {}, nowhere, false},
		"with a user": {func(c *broker.Config) { c.AnonymousUser = "guest" }, everywhere, true},
		"with a user that MQTT and AMQP refuse": {
			func(c *broker.Config) {
				c.AnonymousUser, c.MQTT.RefuseAnonymous, c.AuthMechanisms = "guest", true, []string{"PLAIN"}
			},
			func(l listener) bool { return !l.isMQTT() }, false,
		},
		"with a user and its password, that STOMP refuses": {
			func(c *broker.Config) {
				c.AnonymousUser, c.AnonymousPassword, c.STOMP.AnonymousUser = "guest", "guest", broker.None
			},
			listener.isMQTT, true,
		},
		"with passwords that the user no longer has": {
			func(c *broker.Config) {
				c.AnonymousUser, c.AnonymousPassword, c.STOMP.AnonymousUser, c.STOMP.AnonymousPassword = "guest", "old", "guest", "older"
			},
			nowhere, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, authority := withEveryListener(t)
			c.change(&config)
			b := ready(t, config)
			visitor{tls: trusting(authority, nil)}.expectWelcome(t, b, "no credentials", c.welcome)
			if err := dialAMQP10(t, b, amqp10.SASLTypeAnonymous()); (err == nil) != c.amqp {
				t.Errorf("in AMQP 1.0 the login gave %v", err)
			}
		})
	}
}

func TestEachListenerAsksItsOwnOfClients(t *testing.T) {
	t.Parallel()
	config, authority := withEveryListener(t)
	config.TLSRequireClientCert, config.TLSLoginFrom, config.AuthMechanisms = true, "common_name", []string{"EXTERNAL"}
	config.MQTT.CertificateLogin, config.STOMP.CertificateLogin = true, true
	config.WebSocketOrigins, config.STOMP.WebSocketPath = []string{"https://shop.example"}, "/stomp"
	b := ready(t, config)
	plain, certified := trusting(authority, nil), trusting(authority, issue(t, "guest", authority))
	webMQTT := func(l listener) bool { return l.isWeb() && l.isMQTT() }

	visitor{user: "guest", tls: plain, path: "/stomp"}.expectWelcome(t, b, "no certificate", func(l listener) bool {
		return l.isWeb() && !l.isMQTT() || !l.isWeb() && !l.isSecure()
	})
	visitor{tls: certified}.expectWelcome(t, b, "only a certificate", func(l listener) bool { return l.isSecure() && !l.isWeb() })
	visitor{user: "guest", tls: certified, origin: "https://shop.example"}.expectWelcome(t, b, "a listed page", func(l listener) bool { return !l.isWeb() || webMQTT(l) })
	for _, path := range []string{"/ws", "/stomp"} {
		visitor{user: "guest", tls: certified, origin: "https://other.example", path: path}.expectWelcome(t, b, "another page", func(l listener) bool { return !l.isWeb() })
	}
	if dialAMQP10(t, b, amqp10.SASLTypePlain("guest", "guest")) == nil {
		t.Error("AMQP 1.0 took a password, though only EXTERNAL is allowed")
	}

	renewed := issue(t, "second", authority)
	save(t, config.TLSCertFile, chainPEM(renewed))
	save(t, config.TLSKeyFile, keyPEM(t, renewed))
	for _, l := range listeners {
		eventually(t, l.name+" serves the new certificate", func() bool {
			if !l.isSecure() {
				return true
			}
			conn, err := tls.Dial("tcp", l.address(b), certified)
			must(t, err)
			defer conn.Close()
			return conn.ConnectionState().PeerCertificates[0].Subject.CommonName == "second"
		})
	}
}

func TestAllProtocolsShareTheNodesLimitAndEndWithItsService(t *testing.T) {
	t.Parallel()
	config, authority := withEveryListener(t)
	config.MaxConnections = len(listeners)
	b := ready(t, config)
	guest := visitor{user: "guest", tls: trusting(authority, nil)}
	// fill logs in at every listener. The function that it returns waits until the node has closed them all.
	fill := func() (awaitClosed func()) {
		var readers sync.WaitGroup
		for _, l := range listeners {
			conn, err := guest.logIn(t, b, l)
			must(t, err)
			readers.Go(func() {
				if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("the client of %s was not closed", l.name)
				}
				_ = conn.Close()
			})
		}
		return readers.Wait
	}

	awaitClosed := fill()
	if _, err := logIn(b, "guest:guest", ""); err == nil {
		t.Error("a client beyond the limit got in")
	}
	expectAnswer(t, b, "GET", "errors", "", 200, "node connection limit (8) is reached")
	expectAnswer(t, b, "POST", "nodes/warren/drain", "", 204)
	awaitClosed()
	guest.expectWelcome(t, b, "a drained node", nowhere)
	expectAnswer(t, b, "POST", "nodes/warren/revive", "", 204)
	must(t, awaitReady(t, b))
	eventually(t, "the clients have gone", func() bool {
		return strings.Contains(request(t, nil, "GET", "http://"+b.HTTPAddr()+"/metrics"), "\nrabbitmq_connections 0\n")
	})

	awaitClosed = fill()
	must(t, b.Close())
	awaitClosed()
	for _, l := range listeners {
		free, err := net.Listen("tcp", l.address(b))
		must(t, err)
		must(t, free.Close())
	}
}

func TestBadSettingsOfMQTTAndSTOMPAreRefused(t *testing.T) {
	for want, config := range map[string]broker.Config{
		"to serve MQTT over TLS, the node needs a certificate":      {MQTTTLSAddr: ":0"},
		"to serve Web STOMP over TLS, the node needs a certificate": {WebSTOMPTLSAddr: ":0"},
		"Web MQTT over TLS: TLS needs both":                         {WebMQTTTLS: broker.TLS{CertFile: "c.pem"}},
		`"ws" must begin with a slash`:                              {STOMP: broker.STOMP{WebSocketPath: "ws"}},
		`"mqtt" must begin with a slash`:                            {MQTT: broker.MQTT{WebSocketPath: "mqtt"}},
		"shop.example/cart":                                         {WebSocketOrigins: []string{"https://shop.example/cart"}},
		"retained":                                                  {MQTT: broker.MQTT{MaxRetained: -1}},
		"prefetch":                                                  {MQTT: broker.MQTT{Prefetch: -1}},
	} {
		config.DataDir = t.TempDir()
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
