package amqp

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/sessiontest"
)

// testTimeout bounds the wait for what must happen.
const testTimeout = 30 * time.Second

const messageLimit = sessiontest.MaxMessageBytes

var noProperties = []byte{0, 0}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// A testNode is a real node, less its HTTP edge.
type testNode struct {
	*sessiontest.Node
	listener *trackingListener
	addr     string
	stop     func()
}

// A trackingListener remembers the node's ends of its sockets.
type trackingListener struct {
	net.Listener
	mu       sync.Mutex
	accepted []*net.TCPConn
}

func (l *trackingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.accepted = append(l.accepted, socket.(*net.TCPConn))
	}
	return socket, err
}

// open returns the sockets that the node has not closed.
func (l *trackingListener) open() []*net.TCPConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted = slices.DeleteFunc(l.accepted, func(socket *net.TCPConn) bool {
		raw, err := socket.SyscallConn()
		return err != nil || raw.Control(func(uintptr) {}) != nil
	})
	return slices.Clone(l.accepted)
}

func (n *testNode) connectionCount() int { return len(n.listener.open()) }

func startNode(t testing.TB, name string, expect int, join ...string) *testNode {
	t.Helper()
	return startAdjusted(t, name, expect, nil, join...)
}

func startAdjusted(t testing.TB, name string, expect int, adjust func(*session.Config), join ...string) *testNode {
	t.Helper()
	n, err := sessiontest.Open(sessiontest.Options{Dir: t.TempDir(), Name: name, Size: expect, Join: join, Adjust: adjust})
	must(t, err)
	must(t, n.Start())
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	listener := &trackingListener{Listener: tcp}
	served := make(chan error, 1)
	go func() { served <- NewServer(n.Service, "", Offer{}, nil).Serve(listener) }()
	stop := sync.OnceFunc(func() {
		if err := errors.Join(n.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return &testNode{n, listener, listener.Addr().String(), stop}
}

func startCluster(t testing.TB, size int) []*testNode {
	t.Helper()
	nodes := []*testNode{startNode(t, "node0", size)}
	for i := 1; i < size; i++ {
		nodes = append(nodes, startNode(t, fmt.Sprint("node", i), size, nodes[0].Config.Node.GossipAddr()))
	}
	for _, n := range nodes {
		eventually(t, "the node has a lease", n.Config.Node.Metadata.Leased)
	}
	return nodes
}

// single marks a test as parallel and gives it a cluster of one.
func single(t *testing.T) *testNode {
	t.Parallel()
	return startCluster(t, 1)[0]
}

// singleAdjusted is single with other settings.
func singleAdjusted(t *testing.T, adjust func(*session.Config)) *testNode {
	t.Parallel()
	n := startAdjusted(t, "node0", 1, adjust)
	eventually(t, "the node has a lease", n.Config.Node.Metadata.Leased)
	return n
}

// A client writes and reads each frame itself. It fails the test on a frame over the agreed size.
type client struct {
	t        testing.TB
	socket   net.Conn
	in       wire.Reader
	frameMax int
}

// socket connects and sends nothing.
func (n *testNode) socket(t testing.TB) *client {
	t.Helper()
	socket, err := net.Dial("tcp", n.addr)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(2*testTimeout)))
	return &client{t: t, socket: socket, frameMax: wire.MaxFrameMax}
}

func (n *testNode) greeted(t testing.TB) *client {
	t.Helper()
	c := n.socket(t)
	c.write([]byte(wire.ProtocolHeader))
	receive[*wire.ConnectionStart](c)
	return c
}

// plain is the start-ok of a client with today's capabilities.
func plain(user, password string) *wire.ConnectionStartOk {
	capabilities := field.Table{
		{Name: "connection.blocked", Value: field.Bool(true)}, {Name: "authentication_failure_close", Value: field.Bool(true)},
		{Name: "consumer_cancel_notify", Value: field.Bool(true)},
	}
	return &wire.ConnectionStartOk{
		Mechanism: "PLAIN", Response: "\x00" + user + "\x00" + password,
		Properties: field.Table{{Name: "capabilities", Value: field.Nested(capabilities)}},
	}
}

// tuned goes as far as sending connection.open.
func (n *testNode) tuned(t testing.TB, limits wire.ConnectionTuneOk) *client {
	t.Helper()
	return n.tunedAs(t, "guest", "/", limits)
}

// tunedAs is for a user whose password is its name.
func (n *testNode) tunedAs(t testing.TB, user, vhost string, limits wire.ConnectionTuneOk) *client {
	t.Helper()
	c := n.greeted(t)
	c.frameMax = int(limits.FrameMax)
	call[*wire.ConnectionTune](c, 0, plain(user, user))
	c.send(0, &limits, &wire.ConnectionOpen{Vhost: vhost})
	return c
}

// dialTuned opens a connection, with channels 1 and 2.
func (n *testNode) dialTuned(t testing.TB, limits wire.ConnectionTuneOk) *client {
	t.Helper()
	c := n.tuned(t, limits)
	receive[*wire.ConnectionOpenOk](c)
	call[*wire.ChannelOpenOk](c, 1, &wire.ChannelOpen{})
	call[*wire.ChannelOpenOk](c, 2, &wire.ChannelOpen{})
	return c
}

func (n *testNode) dial(t testing.TB) *client {
	t.Helper()
	return n.dialTuned(t, wire.ConnectionTuneOk{FrameMax: wire.MaxFrameMax})
}

func (c *client) write(data []byte) {
	c.t.Helper()
	_, err := c.socket.Write(data)
	must(c.t, err)
}

func (c *client) send(channel uint16, methods ...wire.Method) {
	c.t.Helper()
	var data []byte
	for _, m := range methods {
		data = wire.Append(data, channel, m)
	}
	c.write(data)
}

func (c *client) publishing(channel uint16, key string, mandatory bool, properties []byte, body string) []byte {
	data := wire.Append(nil, channel, &wire.BasicPublish{RoutingKey: []byte(key), Mandatory: mandatory})
	return wire.AppendContent(data, channel, properties, []byte(body), c.frameMax)
}

func (c *client) publish(queue string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.write(c.publishing(1, queue, false, noProperties, body))
	}
}

// fill declares a durable queue and returns when the bodies are in it.
func (c *client) fill(queue string, arguments field.Table, bodies ...string) {
	c.t.Helper()
	call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Queue: queue, Durable: true, Arguments: arguments})
	c.publish(queue, bodies...)
	c.awaitCounts(queue, len(bodies), 0)
}

func (c *client) awaitCounts(queue string, messages, consumers int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has %d messages and %d consumers", queue, messages, consumers), func() bool {
		status := call[*wire.QueueDeclareOk](c, 1, &wire.QueueDeclare{Queue: queue, Passive: true})
		return int(status.Messages) == messages && int(status.Consumers) == consumers
	})
}

func (c *client) frame() wire.Frame {
	c.t.Helper()
	for {
		f, ok, err := c.in.Next(c.frameMax - wire.FrameOverhead)
		must(c.t, err)
		if !ok {
			must(c.t, c.in.Fill(c.socket))
		} else if f.Type != wire.FrameHeartbeat {
			return f
		}
	}
}

func (c *client) content() (properties []byte, body string) {
	c.t.Helper()
	size, properties, err := wire.ParseHeader(c.frame().Payload)
	must(c.t, err)
	properties = append([]byte(nil), properties...)
	var parts []byte
	for uint64(len(parts)) < size {
		parts = append(parts, c.frame().Payload...)
	}
	return properties, string(parts)
}

func (c *client) expectBody(want string) {
	c.t.Helper()
	if _, body := c.content(); body != want {
		c.t.Fatalf("got body %.40q, want %.40q", body, want)
	}
}

func (c *client) expectDelivery(body string) (tag uint64) {
	c.t.Helper()
	tag = receive[*wire.BasicDeliver](c).DeliveryTag
	c.expectBody(body)
	return tag
}

func (c *client) expectChannelClose(code reply.Code, text string) {
	c.t.Helper()
	if m := receive[*wire.ChannelClose](c); m.Code != uint16(code) || !strings.Contains(m.Text, text) {
		c.t.Fatalf("got %+v, want %d and %q", m, code, text)
	}
}

func (c *client) expectConnectionClose(code reply.Code, text string) {
	c.t.Helper()
	if m := receive[*wire.ConnectionClose](c); m.Code != uint16(code) || !strings.Contains(m.Text, text) {
		c.t.Fatalf("got %+v, want %d and %q", m, code, text)
	}
	c.send(0, &wire.ConnectionCloseOk{})
}

// ping shows that a channel is served, and that no other frame was due first.
func (c *client) ping(channel uint16) {
	c.t.Helper()
	call[*wire.ChannelFlowOk](c, channel, &wire.ChannelFlow{Active: true})
}

func receive[M wire.Method](c *client) M {
	c.t.Helper()
	method, err := wire.Decode(c.frame().Payload)
	must(c.t, err)
	m, ok := method.(M)
	if !ok {
		c.t.Fatalf("got %T%+v, want %T", method, method, m)
	}
	return m
}

func call[M wire.Method](c *client, channel uint16, request wire.Method) M {
	c.t.Helper()
	c.send(channel, request)
	return receive[M](c)
}
