package mqtt

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/auth"
	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

// testTimeout bounds the wait for what must happen.
const testTimeout = 30 * time.Second

const (
	messageLimit  = 1 << 20
	retainedLimit = 4 << 10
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
	*session.Service
	config session.Config
	state  *mqttstate.Store
	addr   string
	stop   func()
	usage  *atomic.Pointer[alarm.Usage] // what its alarms go by
}

func startNode(t testing.TB, name string, expect int, join ...string) *testNode {
	t.Helper()
	dir, logger := t.TempDir(), slog.New(slog.DiscardHandler)
	node, err := cluster.Open(cluster.Config{
		Name: name, DataDir: dir, RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
		Secret: "a secret for the tests", Join: join, BootstrapExpect: expect, Logger: logger,
	})
	must(t, err)
	routes := router.Mount(node.Metadata, node.Features)
	queues, err := quorum.Open(quorum.Config{Node: node, Router: routes, DataDir: dir, Logger: logger})
	must(t, err)
	n := &testNode{usage: new(atomic.Pointer[alarm.Usage])}
	n.usage.Store(&alarm.Usage{})
	alarms, err := alarm.New(alarm.Config{Node: node, Logger: logger, Measure: func(alarm.State) (alarm.Usage, error) { return *n.usage.Load(), nil }})
	must(t, err)
	booted := make(chan struct{})
	close(booted)
	n.config = session.Config{
		Node: node, Router: routes, Queues: queues, Alarms: alarms, Booted: booted, Logger: logger,
		CertificateUser: func(c *x509.Certificate) string { return c.Subject.CommonName },
		AnonymousUser:   "guest", Limits: session.Limits{MaxMessageBytes: messageLimit},
	}
	n.Service = session.NewService(n.config)
	n.state = mqttstate.New(mqttstate.Config{
		Node: node, Router: routes, Queues: queues, Sessions: n.Service, Logger: logger, Limits: mqttstate.Limits{MaxRetainedMessageBytes: retainedLimit},
	})
	must(t, node.Start())
	queues.Start()
	alarms.Start()
	n.state.Start()
	n.addr = n.listen(t, Config{})
	n.stop = sync.OnceFunc(func() {
		for _, err := range []error{n.Shutdown(context.Background()), n.state.Close(), alarms.Close(), queues.Close(), node.Close()} {
			if err != nil {
				t.Error(err)
			}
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
		nodes = append(nodes, startNode(t, fmt.Sprint("node", i), size, nodes[0].config.Node.GossipAddr()))
	}
	for _, n := range nodes {
		eventually(t, "the node has a lease", n.config.Node.Metadata.Leased)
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
	v := &tenant{t, nodes, strings.ReplaceAll(t.Name(), "/", "-"), nodes[0].config.Router}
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
