package stomp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/websocket"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/sessiontest"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	// testTimeout bounds the wait for what must happen.
	testTimeout  = 30 * time.Second
	messageLimit = sessiontest.MaxMessageBytes
)

// shared serves all tests but those that raise an alarm, stop their node or need another timeout.
var shared *testNode

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "stomp")
	if err == nil {
		shared, err = startNode(dir, 0)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := errors.Join(shared.Close(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

// A testNode is a real node with no listener.
type testNode struct{ *sessiontest.Node }

// startNode takes 0 for the default unreadTimeout.
func startNode(dir string, unreadTimeout time.Duration) (*testNode, error) {
	n, err := sessiontest.Open(sessiontest.Options{Dir: dir, Adjust: func(c *session.Config) {
		c.MaxTransactionBytes, c.UnreadTimeout = 2*messageLimit, unreadTimeout
	}})
	if err != nil {
		return nil, err
	}
	if err := n.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	defer cancel()
	_, err = n.Config.Router.Current(ctx)
	return &testNode{n}, err
}

// A fixture is a test's own vhost, user and listener. The first two have one name, which is also the password.
type fixture struct {
	t          *testing.T
	node       *testNode
	name, addr string
}

var fixtures atomic.Int64

// setUp marks a test as parallel and gives it a fixture on the shared node.
func setUp(t *testing.T) *fixture {
	t.Parallel()
	return shared.fixture(t)
}

func (n *testNode) fixture(t *testing.T) *fixture {
	f := &fixture{t: t, node: n, name: fmt.Sprint("tenant", fixtures.Add(1))}
	hash := auth.HashPassword(auth.SHA256, f.name)
	_, err := n.Config.Router.Auth().PutUser(t.Context(), auth.UserChange{Name: f.name, Hash: &hash})
	must(t, err)
	_, err = n.Config.Router.PutVhost(t.Context(), router.VhostChange{Name: f.name})
	must(t, err)
	f.permit(".*", ".*", ".*")
	f.listen(Config{}, nil, false)
	return f
}

func (f *fixture) permit(configure, write, read string) {
	_, err := f.node.Config.Router.Auth().PutPermission(f.t.Context(), auth.Permission{User: f.name, Vhost: f.name, Configure: configure, Write: write, Read: read})
	must(f.t, err)
}

// listen gives the fixture another listener, for the connections that follow.
func (f *fixture) listen(config Config, secure *tls.Config, web bool) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(f.t, err)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	config.Vhost = f.name
	server := NewServer(f.node.Service, config)
	serve := server.Serve
	if web {
		listener, serve = websocket.Listen(listener, WebSocket()), server.ServeWebSocket
	}
	served := make(chan error)
	go func() { served <- serve(listener) }()
	f.t.Cleanup(func() {
		_ = listener.Close()
		<-served
	})
	f.addr = listener.Addr().String()
}

// operate acts in the vhost as an operator would.
func (f *fixture) operate(act func(ctx context.Context, s *session.Session) error) error {
	ctx, cancel := context.WithTimeout(f.t.Context(), testTimeout)
	defer cancel()
	return f.node.Request(ctx, f.name, incident.Client{}, nil, func(s *session.Session) error { return act(ctx, s) })
}

// queue returns nil if there is none of the name.
func (f *fixture) queue(name string) *router.Queue {
	q, _ := f.node.Config.Router.View().Queue(f.name, name, router.Owner{})
	return q
}

func (f *fixture) deleteQueue(name string) {
	must(f.t, f.operate(func(ctx context.Context, s *session.Session) error {
		_, err := s.Delete(ctx, name, false, false)
		return err
	}))
}

// waiting counts the messages that are ready in a queue.
func (f *fixture) waiting(queue string) (messages int) {
	f.t.Helper()
	must(f.t, f.operate(func(ctx context.Context, s *session.Session) error {
		status, err := s.Inspect(ctx, queue)
		messages = int(status.Messages)
		return err
	}))
	return messages
}

func (f *fixture) expectWaiting(queue string, want int) {
	f.t.Helper()
	if got := f.waiting(queue); got != want {
		f.t.Fatalf("%d messages wait in %s, want %d", got, queue, want)
	}
}

func (f *fixture) expectIncident(text string) {
	f.t.Helper()
	eventually(f.t, "the errors have "+text, func() bool {
		return slices.ContainsFunc(f.node.Incidents().Recent(), func(i incident.Incident) bool { return strings.Contains(i.Reason, text) })
	})
}

// A client writes each frame as text.
type client struct {
	t      *testing.T
	socket net.Conn
	in     frame.Reader
}

func (f *fixture) clientOn(socket net.Conn) *client {
	f.t.Cleanup(func() { _ = socket.Close() })
	must(f.t, socket.SetDeadline(time.Now().Add(testTimeout)))
	return &client{t: f.t, socket: socket, in: frame.Reader{MaxHeadBytes: messageLimit, MaxBodyBytes: messageLimit}}
}

// open connects and sends nothing.
func (f *fixture) open() *client {
	socket, err := net.Dial("tcp", f.addr)
	must(f.t, err)
	return f.clientOn(socket)
}

func (f *fixture) dial() *client { return f.logIn(f.open(), frame.V12) }

func (f *fixture) logIn(c *client, v frame.Version, headers ...string) *client {
	f.t.Helper()
	c.in.Version = v
	c.command("CONNECT", append(headers, "accept-version:"+v.String(), "login:"+f.name, "passcode:"+f.name)...)
	c.expect("CONNECTED", "version:"+v.String())
	return c
}

func (c *client) write(text string) {
	c.t.Helper()
	_, err := io.WriteString(c.socket, text)
	must(c.t, err)
}

func frameText(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

func (c *client) command(command string, headers ...string) {
	c.t.Helper()
	c.write(frameText(command, "", headers...))
}

// call sends a frame, and expects its receipt next.
func (c *client) call(command string, headers ...string) {
	c.t.Helper()
	c.command(command, append(headers, "receipt:"+command)...)
	c.expect("RECEIPT", "receipt-id:"+command)
}

func (c *client) send(destination, body string, headers ...string) {
	c.t.Helper()
	c.write(frameText("SEND", body, append(headers, "destination:"+destination)...))
}

// fill sends messages, and waits for the receipt of the last.
func (c *client) fill(destination string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies[:len(bodies)-1] {
		c.send(destination, body)
	}
	c.send(destination, bodies[len(bodies)-1], "receipt:filled")
	c.expect("RECEIPT", "receipt-id:filled")
}

func (c *client) next() (frame.Frame, error) {
	for {
		if f, ok, err := c.in.Next(); ok || err != nil {
			return frame.Frame{Command: f.Command, Headers: slices.Clone(f.Headers), Body: slices.Clone(f.Body)}, err
		}
		if err := c.in.Fill(c.socket); err != nil {
			return frame.Frame{}, err
		}
	}
}

// expect reads a frame, which must have at least the given headers.
func (c *client) expect(command string, headers ...string) frame.Frame {
	c.t.Helper()
	f, err := c.next()
	must(c.t, err)
	lacks := func(header string) bool {
		name, value, _ := strings.Cut(header, ":")
		got, ok := f.Headers.Lookup(name)
		return !ok || got != value
	}
	if f.Command != command || slices.ContainsFunc(headers, lacks) {
		c.t.Fatalf("got %s %q %.200q, want %s %q", f.Command, f.Headers, f.Body, command, headers)
	}
	return f
}

// receive reads a MESSAGE, and returns its headers.
func (c *client) receive(body string, headers ...string) frame.Headers {
	c.t.Helper()
	f := c.expect("MESSAGE", headers...)
	if string(f.Body) != body {
		c.t.Fatalf("got the body %.100q, want %.100q", f.Body, body)
	}
	return f.Headers
}

// expectError reads an ERROR, and then the end of the connection.
func (c *client) expectError(title, detail string, headers ...string) {
	c.t.Helper()
	if f := c.expect("ERROR", append(headers, "message:"+title)...); !strings.Contains(string(f.Body), detail) {
		c.t.Fatalf("got the error %q, want %q", f.Body, detail)
	}
	c.expectEnd()
}

func (c *client) expectEnd() {
	c.t.Helper()
	if f, err := c.next(); !errors.Is(err, io.EOF) {
		c.t.Fatalf("got %s %q and %v, want the end", f.Command, f.Headers, err)
	}
	_ = c.socket.Close()
}

func (c *client) disconnect() {
	c.t.Helper()
	c.call("DISCONNECT")
	c.expectEnd()
}
