package mqtt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
	"github.com/warrenmq/warren/session/sessiontest"
)

// testTimeout bounds the wait for what must happen.
const testTimeout = 30 * time.Second

const (
	messageLimit     = sessiontest.MaxMessageBytes
	retainedLimit    = 4 << 10
	transactionLimit = messageLimit + 64<<10
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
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

// A testNode is a real node that speaks only MQTT.
type testNode struct {
	*sessiontest.Node
	state *mqttstate.Store
	addr  string
	stop  func()
}

func startNode(t testing.TB, name string, expect int, join ...string) *testNode {
	t.Helper()
	node, err := sessiontest.Open(sessiontest.Options{
		Dir: t.TempDir(), Name: name, Size: expect, Join: join,
		Adjust: func(c *session.Config) { c.AnonymousUser, c.MaxTransactionBytes = "guest", transactionLimit },
	})
	must(t, err)
	n, c := &testNode{Node: node}, &node.Config
	n.state = mqttstate.New(mqttstate.Config{
		Node: c.Node, Router: c.Router, Queues: c.Queues, Sessions: n.Service, Logger: c.Logger, Limits: mqttstate.Limits{MaxRetainedMessageBytes: retainedLimit},
	})
	must(t, node.Start())
	n.state.Start()
	n.addr = n.listen(t, Config{})
	n.stop = sync.OnceFunc(func() {
		if err := errors.Join(n.Shutdown(context.Background()), n.state.Close(), n.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(n.stop)
	return n
}

// listen adds a listener, which ends with the node.
func (n *testNode) listen(t testing.TB, config Config) (addr string) {
	t.Helper()
	must(t, config.Check())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = NewServer(n.Service, n.state, config).Serve(listener) }()
	return listener.Addr().String()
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

// A tenant is a test's own vhost and user in a cluster. The two have one name, which is also the password.
type tenant struct {
	*testing.T
	nodes  []*testNode
	name   string
	routes *router.Router
}

func newTenant(t *testing.T, nodes []*testNode) *tenant {
	t.Helper()
	v := &tenant{t, nodes, strings.ReplaceAll(t.Name(), "/", "-"), nodes[0].Config.Router}
	hash := auth.HashPassword(auth.SHA256, v.name)
	_, err := v.routes.Auth().PutUser(t.Context(), auth.UserChange{Name: v.name, Hash: &hash})
	must(t, err)
	_, err = v.routes.PutVhost(t.Context(), router.VhostChange{Name: v.name})
	must(t, err)
	v.permit(".*", ".*", ".*")
	return v
}

// runTenants runs tests side by side in one cluster.
func runTenants(t *testing.T, size int, tests map[string]func(*tenant)) {
	t.Parallel()
	nodes := startCluster(t, size)
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(newTenant(t, nodes)) }) })
	}
	running.Wait()
}

func (v *tenant) permit(configure, write, read string) {
	v.Helper()
	_, err := v.routes.Auth().PutPermission(v.Context(), auth.Permission{User: v.name, Vhost: v.name, Configure: configure, Write: write, Read: read})
	must(v, err)
}

// do acts as a client of another protocol would.
func (v *tenant) do(f func(context.Context, *session.Session) error) {
	v.Helper()
	must(v, v.nodes[0].Request(v.Context(), v.name, incident.Client{}, nil, func(s *session.Session) error { return f(v.Context(), s) }))
}

// declareBound makes a durable queue that gets the messages with a routing key.
func (v *tenant) declareBound(d router.QueueDeclaration, b router.Binding) {
	v.Helper()
	d.Durable, b.Source, b.Destination = true, "amq.topic", d.Name
	v.do(func(ctx context.Context, s *session.Session) error {
		if _, err := s.Declare(ctx, d); err != nil {
			return err
		}
		return s.Bind(ctx, b)
	})
}

// queue returns nil if there is none of the name.
func (v *tenant) queue(name string) *router.Queue {
	q, _ := v.routes.View().Queue(v.name, name, router.Owner{})
	return q
}

func (v *tenant) depth(queue string) (messages uint32) {
	v.Helper()
	v.do(func(ctx context.Context, s *session.Session) error {
		status, err := s.Inspect(ctx, queue)
		messages = status.Messages
		return err
	})
	return messages
}

// expectIncident waits until operators can see an error with the words.
func (v *tenant) expectIncident(words string) {
	v.Helper()
	eventually(v, "an incident says: "+words, func() bool {
		return slices.ContainsFunc(v.nodes, func(n *testNode) bool {
			return slices.ContainsFunc(n.Incidents().Recent(), func(i incident.Incident) bool {
				return strings.Contains(i.Reason, words) && (i.Vhost == "" || i.Vhost == v.name)
			})
		})
	})
}
