package mqttstate

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
	"github.com/warrenmq/warren/session"
)

// A testNode is a node without its listeners.
type testNode struct {
	*Store
	t       *testing.T
	cluster cluster.Config
	// kill stops it without a word to its claims.
	kill func()
}

func startNode(t *testing.T, config cluster.Config) *testNode {
	node, err := cluster.Open(config)
	succeed(t, err)
	topology := router.Mount(node.Metadata, node.Features)
	queues, err := quorum.Open(quorum.Config{Node: node, Router: topology, DataDir: config.DataDir, Logger: config.Logger})
	succeed(t, err)
	sessions := session.NewService(session.Config{Node: node, Router: topology, Queues: queues, Logger: config.Logger})
	n := &testNode{t: t, cluster: config}
	n.Store = New(Config{Node: node, Router: topology, Queues: queues, Sessions: sessions, Logger: config.Logger})
	n.maintenance.giveUpAfter = 2 * time.Second
	n.kill = sync.OnceFunc(func() {
		succeed(t, n.Close())
		succeed(t, queues.Close())
		succeed(t, node.Close())
	})
	t.Cleanup(n.kill)
	succeed(t, node.Start())
	queues.Start()
	n.Start()
	return n
}

// startCluster returns nodes that are ready.
func startCluster(t *testing.T, size int) (nodes []*testNode) {
	t.Parallel()
	var join []string
	for i := range size {
		n := startNode(t, cluster.Config{
			Name: fmt.Sprint("node", i), DataDir: t.TempDir(), RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
			Secret: "a secret for the tests", Join: slices.Clone(join), BootstrapExpect: size, Logger: slog.New(slog.DiscardHandler),
		})
		nodes, join = append(nodes, n), append(join, n.config.Node.GossipAddr())
	}
	for _, n := range nodes {
		n.await("readiness", func() bool { return len(n.config.Node.Members.List()) == size && n.config.Queues.Readiness.Ready() })
	}
	return nodes
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func (n *testNode) await(what string, done func() bool) {
	n.t.Helper()
	if err := work.Poll(bounded(n.t), 2*time.Millisecond, done); err != nil {
		n.t.Fatalf("waiting for %s: %v", what, err)
	}
}

// claim fills in the vhost /, the user guest, and a queue with the name of the client ID.
func (n *testNode) claim(r Request) (*Claim, error) {
	r.Vhost, r.Queues = "/", []string{r.ClientID}
	if r.User == "" {
		r.User = "guest"
	}
	return n.Claim(bounded(n.t), r)
}

func (n *testNode) claimed(r Request) *Claim {
	n.t.Helper()
	c, err := n.claim(r)
	succeed(n.t, err)
	return c
}

func (n *testNode) request(f func(context.Context, *session.Session) error) {
	n.t.Helper()
	ctx := bounded(n.t)
	succeed(n.t, n.config.Sessions.Request(ctx, "/", incident.Client{}, nil, func(s *session.Session) error { return f(ctx, s) }))
}

// declare makes a durable queue, bound to amq.topic by its name.
func (n *testNode) declare(name string, arguments ...field.Entry) {
	n.t.Helper()
	n.request(func(ctx context.Context, s *session.Session) error {
		if _, err := s.Declare(ctx, router.QueueDeclaration{Name: name, Durable: true, Arguments: arguments}); err != nil {
			return err
		}
		return s.Bind(ctx, router.Binding{Source: "amq.topic", Destination: name, Key: name})
	})
}

func (n *testNode) hasQueue(name string) bool {
	id, _ := n.topology().queue("/", name)
	return id != 0
}

// expectWills takes all that the queue "wills" has.
func (n *testNode) expectWills(want ...string) {
	n.t.Helper()
	var got []string
	n.request(func(ctx context.Context, s *session.Session) error {
		for {
			d, _, ok, err := s.Get(ctx, "wills", false)
			if err != nil || !ok {
				return err
			}
			got = append(got, string(d.Message.Body))
			s.Settle(quorum.Ack, []quorum.Ticket{d.Ticket})
		}
	})
	slices.Sort(got)
	if !slices.Equal(got, want) {
		n.t.Fatalf("the wills are %q, want %q", got, want)
	}
}

func (n *testNode) awaitNoWills() {
	n.t.Helper()
	n.await("the wills", func() bool { return n.Usage().Wills == 0 })
}

func (n *testNode) topics(vhost, filter string) (found []string) {
	for r := range n.Retained(vhost, filter) {
		found = append(found, r.Topic+"="+string(r.Message.Body))
	}
	return found
}

func expect[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
