//go:build unix

package protocols

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// A client publishes to amq.topic, and subscribes to it.
type client interface {
	// publish returns when the broker has confirmed the message.
	publish(key string, m message) error
	// publishOriginal sends what only its own protocol can say, and returns that as a delivery would have it.
	publishOriginal(key string) (original string, err error)
	// subscribe acks all that it gets. The channel is closed when the broker ends the subscription or the connection.
	subscribe(key string) (<-chan delivery, error)
	// close ends the connection in good order.
	close()
}

// A message has the fields that some protocols share, under AMQP 0-9-1's names.
type message struct {
	body                              string
	persistent                        bool
	priority                          uint8
	expiration                        time.Duration
	timestamp                         int64 // Unix seconds
	contentType, contentEncoding      string
	messageID, correlationID, replyTo string
	userID, appID, kind               string
	// Three headers: colour, x-origin and x-reply-to-topic.
	colour, origin, replyTopic string
}

const (
	colourHeader     = "colour"
	originHeader     = "x-origin"
	replyTopicHeader = "x-reply-to-topic"
)

// headers returns those that are set.
func (m *message) headers() map[string]string {
	headers := map[string]string{}
	for name, value := range map[string]string{colourHeader: m.colour, originHeader: m.origin, replyTopicHeader: m.replyTopic} {
		if value != "" {
			headers[name] = value
		}
	}
	return headers
}

type delivery struct {
	message
	key string
	// original is all that a publisher of the same protocol has a say in.
	original string
}

// maxDeliveries is more than any test lets wait for it.
const maxDeliveries = 64

// A login with no user has no credentials.
type login struct {
	vhost, user, password string
	// session names a subscription that outlives its connection, and that a later client of the same name takes up.
	session string
}

func guest(e *Env) login { return login{vhost: e.Vhost, user: e.Username(), password: e.Password()} }

// A protocol is one way to reach a node.
type protocol struct {
	name    string
	format  string // that the API reports for its messages
	address func(*testcluster.Node) string
	// subprotocol is set if the protocol runs over WebSocket.
	subprotocol string
	open        func(*Env, *testcluster.Node, net.Conn, login) (client, error)
	// carries returns the part of a message that the protocol has fields for.
	carries func(message) message
	// These are sent after a login. The oversized frame claims more than any limit, and stops before that.
	malformed, oversized string
}

func (p protocol) overWebSocket(subprotocol string, address func(*testcluster.Node) string) protocol {
	p.name, p.subprotocol, p.address = p.name+" over WebSocket", subprotocol, address
	return p
}

var protocols = []protocol{
	amqp091, amqp10, mqtt3, mqtt5, stomp,
	mqtt3.overWebSocket("mqtt", webMQTTAddr), mqtt5.overWebSocket("mqtt", webMQTTAddr), stomp.overWebSocket("v12.stomp", webSTOMPAddr),
}

func amqpAddr(n *testcluster.Node) string     { return n.AMQPAddr }
func mqttAddr(n *testcluster.Node) string     { return n.MQTTAddr }
func stompAddr(n *testcluster.Node) string    { return n.STOMPAddr }
func webMQTTAddr(n *testcluster.Node) string  { return n.WebMQTTAddr }
func webSTOMPAddr(n *testcluster.Node) string { return n.WebSTOMPAddr }

func everything(m message) message { return m }

// connect logs in.
func (p protocol) connect(e *Env, n *testcluster.Node, l login) client {
	e.Helper()
	c, err := p.open(e, n, p.dial(e, n), l)
	e.True(err == nil, "%s: %v", p.name, err)
	return c
}

func (p protocol) subscribe(e *Env, c client, key string) <-chan delivery {
	e.Helper()
	deliveries, err := c.subscribe(key)
	e.True(err == nil, "%s cannot subscribe: %v", p.name, err)
	return deliveries
}

// dial returns the stream of bytes that carries the protocol.
func (p protocol) dial(e *Env, n *testcluster.Node) net.Conn {
	e.Helper()
	socket := dialTCP(e, p.address(n))
	if p.subprotocol == "" {
		return socket
	}
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return socket, nil }}
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}, Subprotocols: []string{p.subprotocol}}
	conn, _, err := websocket.Dial(e.Context(), "ws://"+p.address(n)+"/ws", options) //nolint:bodyclose // the connection has taken the body
	e.Must(err)
	conn.SetReadLimit(-1)
	return &webSocket{Conn: socket, frames: conn}
}

// lifetime bounds a connection, and with it every blocking call of a client.
const lifetime = 4 * Patience

func dialTCP(e *Env, address string) net.Conn {
	e.Helper()
	socket, err := net.DialTimeout("tcp", address, Patience)
	e.Must(err)
	watchdog := time.AfterFunc(lifetime, func() { socket.Close() })
	e.Cleanup(func() { watchdog.Stop(); socket.Close() })
	return socket
}

// A webSocket reads both text and binary messages, as a browser does. The library's NetConn takes only one kind.
type webSocket struct {
	net.Conn
	frames *websocket.Conn
	unread []byte
}

func (w *webSocket) Read(p []byte) (n int, err error) {
	for len(w.unread) == 0 {
		if _, w.unread, err = w.frames.Read(context.Background()); err != nil {
			return 0, io.EOF
		}
	}
	n = copy(p, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func (w *webSocket) Write(p []byte) (int, error) {
	return len(p), w.frames.Write(context.Background(), websocket.MessageBinary, p)
}

// boundQueue declares the queue of a subscriber whose protocol leaves that to the application.
func boundQueue(e *Env, n *testcluster.Node, l login, key string) string {
	e.Helper()
	ch := On(e.T, []string{n.URL()}).ConnAs(0, l.user, l.password, l.vhost).Chan()
	name := l.session
	if name == "" {
		name = e.Unique("q")
	}
	ch.Bind(ch.NamedQueue(name, nil), "amq.topic", key, nil)
	return name
}
