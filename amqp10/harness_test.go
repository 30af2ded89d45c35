package amqp10

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/connstats"
	"github.com/warrenmq/warren/session/sessiontest"
)

// testTimeout bounds the wait for what must happen.
const testTimeout = 30 * time.Second

const messageLimit = sessiontest.MaxMessageBytes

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

// A testNode is a real cluster of one, less its HTTP edge.
type testNode struct {
	*sessiontest.Node
	t    testing.TB
	ctx  context.Context
	addr string
	stop func()
	edge *amqp.Server
}

func startNode(t testing.TB, adjustments ...func(*session.Config, *Config)) *testNode {
	t.Helper()
	var config Config
	node, err := sessiontest.Open(sessiontest.Options{Dir: t.TempDir(), Adjust: func(sessions *session.Config) {
		for _, adjust := range adjustments {
			adjust(sessions, &config)
		}
	}})
	must(t, err)
	must(t, node.Start())
	n := &testNode{Node: node}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	n.edge = amqp.NewServer(n.Service, "", amqp.Offer{}, NewServer(n.Service, "", config).ServeConnection)
	go func() { served <- n.edge.Serve(listener) }()
	n.addr = listener.Addr().String()
	n.stop = sync.OnceFunc(func() {
		if err := errors.Join(n.Close(), <-served); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(n.stop)
	eventually(t, "the node has a lease", n.Config.Node.Metadata.Leased)
	return n.in(t)
}

// in returns the node for use in another test.
func (n testNode) in(t testing.TB) *testNode {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	t.Cleanup(cancel)
	n.t, n.ctx = t, ctx
	return &n
}

// run runs a parallel subtest on the same node.
func (n *testNode) run(name string, test func(*testing.T, *testNode)) {
	n.t.(*testing.T).Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, n.in(t))
	})
}

// operate does what an operator could.
func (n *testNode) operate(f func(*session.Session) error) {
	n.t.Helper()
	must(n.t, n.Request(n.ctx, "/", incident.Client{}, nil, f))
}

// declare makes a durable queue, and returns its address.
func (n *testNode) declare(name string, arguments ...field.Entry) string {
	n.t.Helper()
	n.operate(func(s *session.Session) error {
		_, err := s.Declare(n.ctx, router.QueueDeclaration{Name: name, Durable: true, Arguments: arguments})
		return err
	})
	return "/queues/" + name
}

func (n *testNode) deleteQueue(name string) {
	n.t.Helper()
	n.operate(func(s *session.Session) error {
		_, err := s.Delete(n.ctx, name, false, false)
		return err
	})
}

func (n *testNode) awaitReady(queue string, messages int) {
	n.t.Helper()
	eventually(n.t, "the queue has the expected messages", func() (holds bool) {
		n.operate(func(s *session.Session) error {
			status, err := s.Inspect(n.ctx, queue)
			holds = int(status.Messages) == messages
			return err
		})
		return holds
	})
}

func (n *testNode) awaitIncident(text string) {
	n.t.Helper()
	eventually(n.t, "an error mentions "+text, func() bool {
		return slices.ContainsFunc(n.Incidents().Recent(), func(i incident.Incident) bool { return strings.Contains(i.Reason, text) })
	})
}

// dial opens a session with a stock client.
func (n *testNode) dial() *goamqp.Session {
	n.t.Helper()
	conn, err := goamqp.Dial(n.ctx, "amqp://guest:guest@"+n.addr, nil)
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	s, err := conn.NewSession(n.ctx, nil)
	must(n.t, err)
	return s
}

func (n *testNode) sender(s *goamqp.Session, target string, options *goamqp.SenderOptions) *goamqp.Sender {
	n.t.Helper()
	sender, err := s.NewSender(n.ctx, target, options)
	must(n.t, err)
	return sender
}

func (n *testNode) receiver(s *goamqp.Session, source string, options *goamqp.ReceiverOptions) *goamqp.Receiver {
	n.t.Helper()
	receiver, err := s.NewReceiver(n.ctx, source, options)
	must(n.t, err)
	return receiver
}

// fill returns when the bodies have been accepted.
func (n *testNode) fill(target string, bodies ...string) {
	n.t.Helper()
	sender := n.sender(n.dial(), target, nil)
	for _, body := range bodies {
		must(n.t, sender.Send(n.ctx, goamqp.NewMessage([]byte(body)), nil))
	}
}

func (n *testNode) expectBody(receiver *goamqp.Receiver, want string) *goamqp.Message {
	n.t.Helper()
	m, err := receiver.Receive(n.ctx, nil)
	must(n.t, err)
	if got := string(m.GetData()); got != want {
		n.t.Fatalf("got the body %.40q, want %.40q", got, want)
	}
	return m
}

func (n *testNode) outcome(sender *goamqp.Sender, m *goamqp.Message) goamqp.DeliveryState {
	n.t.Helper()
	receipt, err := sender.SendWithReceipt(n.ctx, m, nil)
	must(n.t, err)
	state, err := receipt.Wait(n.ctx)
	must(n.t, err)
	return state
}

func expectError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func (n *testNode) blockedConnections() (count int) {
	for _, c := range n.Connections(connstats.Query{}) {
		if c.State == connstats.Blocked {
			count++
		}
	}
	return count
}
