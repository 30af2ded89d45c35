package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

const testTimeout = 3 * time.Minute

// A trio is a cluster of three nodes in this process, without their edges.
type trio []*trioNode

type trioNode struct {
	*Service
	dir  string
	stop func()
	skew *atomic.Int64 // added to its wall clock
}

func startTrio(t *testing.T) (nodes trio) {
	var join []string
	for i := range 3 {
		n := startNode(t, fmt.Sprint("node", i), join...)
		nodes, join = append(nodes, n), append(join, n.node.GossipAddr())
	}
	for _, n := range nodes {
		waitUntil(t, "a node is ready", func() bool { return len(n.node.Members.List()) == 3 && n.node.Metadata.Leased() && n.Readiness.Ready() })
	}
	return nodes
}

// startNode starts a node on an empty folder.
func startNode(t *testing.T, name string, join ...string) *trioNode {
	return openNode(t, name, t.TempDir(), join...)
}

func openNode(t *testing.T, name, dir string, join ...string) *trioNode {
	skew, logger := new(atomic.Int64), slog.New(slog.DiscardHandler)
	node, err := cluster.Open(cluster.Config{
		Name: name, DataDir: dir, RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
		Secret: "a secret for three nodes", Join: slices.Clone(join), BootstrapExpect: 3, Logger: logger,
		WallClock: func() time.Time { return time.Now().Add(time.Duration(skew.Load())) },
	})
	succeed(t, err)
	s, err := Open(Config{Node: node, Router: router.Mount(node.Metadata, node.Features), DataDir: dir, Logger: logger})
	succeed(t, err)
	n := &trioNode{s, dir, sync.OnceFunc(func() {
		succeed(t, s.Close())
		succeed(t, node.Close())
	}), skew}
	t.Cleanup(n.stop)
	succeed(t, node.Start())
	s.Start()
	return n
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitReport waits for a report of the queue, from whichever node leads it, that is as wanted.
func (nodes trio) awaitReport(t *testing.T, q *router.Queue, what string, wanted func(Report) bool) (report Report) {
	t.Helper()
	waitUntil(t, what, func() bool {
		return slices.ContainsFunc(nodes, func(n *trioNode) (ok bool) {
			report, ok = n.Reports.Of(q.ID)
			return ok && wanted(report)
		})
	})
	return report
}

// A trioClient is a connection on one node. It fails its test on any error.
type trioClient struct {
	t   *testing.T
	ctx context.Context
	*Conn
	refused atomic.Int64
}

func (n *trioNode) connect(t *testing.T) *trioClient {
	return &trioClient{t: t, ctx: bounded(t), Conn: n.Client.Connect(func(err error) { t.Errorf("a connection was lost: %v", err) })}
}

// tableOf makes a table of names and values in turn.
func tableOf(pairs ...any) (t field.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		v := field.String(fmt.Sprint(pair[1]))
		switch n := pair[1].(type) {
		case int:
			v = field.Int(int64(n))
		case bool:
			v = field.Bool(n)
		case time.Time:
			v = field.Int(n.UnixMilli())
		}
		t = t.With(pair[0].(string), v)
	}
	return t
}

// queue declares a durable queue, whose name starts with the test's.
func (c *trioClient) queue(name string, arguments ...any) *router.Queue {
	c.t.Helper()
	return c.declared(router.QueueDeclaration{Name: c.t.Name() + name, Durable: true, Arguments: tableOf(arguments...)})
}

func (c *trioClient) declared(d router.QueueDeclaration) *router.Queue {
	c.t.Helper()
	d.Vhost = "/"
	_, err := c.Declare(c.ctx, d)
	succeed(c.t, err)
	q, err := c.client.router.View().Queue("/", d.Name, router.Owner{})
	succeed(c.t, err)
	return q
}

func (c *trioClient) Confirm(tags []uint64, accepted bool) {
	if !accepted {
		c.refused.Add(int64(len(tags)))
	}
}

// route routes a message in the vhost "/".
func (c *Conn) route(ctx context.Context, p *Publication) error {
	view, err := c.client.router.Current(ctx)
	if err != nil {
		return err
	}
	return p.Route(view, "/")
}

// publication makes a message for a queue. The headers "priority" and "expiration" become those properties.
func publication(q *router.Queue, body string, pairs ...any) *Publication {
	var p Publication
	headers := tableOf(pairs...)
	if v, ok := headers.Get("priority"); ok {
		n, _ := v.Int()
		p.Properties.Set(message.Priority, []byte{byte(n)})
	}
	if v, ok := headers.Get("expiration"); ok {
		p.Properties.Set(message.Expiration, []byte(v.String()))
	}
	if len(headers) > 0 {
		p.Properties.SetHeaders(headers)
	}
	p.Message = message.Message{RoutingKey: []byte(q.Name), Properties: p.Properties.Append(nil), Body: []byte(body)}
	return &p
}

func (c *trioClient) send(q *router.Queue, body string, pairs ...any) {
	c.t.Helper()
	p := publication(q, body, pairs...)
	succeed(c.t, c.route(c.ctx, p))
	succeed(c.t, c.Publish(c.ctx, p, c, 1))
}

// fill publishes the numbers below count, and returns them once they are confirmed.
func (c *trioClient) fill(q *router.Queue, count int) (bodies []string) {
	c.t.Helper()
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i))
		c.send(q, bodies[i])
	}
	c.confirmed()
	return bodies
}

func (c *trioClient) confirmed() {
	c.t.Helper()
	succeed(c.t, c.Drain(c.ctx))
	if c.refused.Load() > 0 {
		c.t.Fatal("a message was refused")
	}
}

// next gets a message, which must be there, and leaves it unacked.
func (c *trioClient) next(q *router.Queue) Delivery {
	c.t.Helper()
	d, _, ok, err := c.Get(c.ctx, q, false)
	succeed(c.t, err)
	if !ok {
		c.t.Fatalf("%s is empty", q)
	}
	return d
}

func (c *trioClient) finish(outcome Outcome, d Delivery) {
	c.t.Helper()
	c.Settle(outcome, []Ticket{d.Ticket})
	c.confirmed()
}

func (c *trioClient) page(q *router.Queue, state State) []Stored {
	c.t.Helper()
	page, err := c.client.browser.Browse(c.ctx, q, Query{State: state, Limit: MaxPageMessages, BodyBytes: 100})
	succeed(c.t, err)
	return page.Messages
}

func exportWhole(ctx context.Context, c *Client, q *router.Queue, each func(Stored) error) error {
	through, err := c.Position(ctx, q)
	if err != nil {
		return err
	}
	return c.Export(ctx, q, 0, through, each)
}

func (c *trioClient) exported(q *router.Queue) (all []Stored) {
	c.t.Helper()
	succeed(c.t, exportWhole(c.ctx, c.client, q, func(m Stored) error { all = append(all, m); return nil }))
	return all
}

func bodiesOf(messages []Stored) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, string(m.Message.Body))
	}
	return bodies
}

func wantBodies(t *testing.T, messages []Stored, want ...string) {
	t.Helper()
	if got := bodiesOf(messages); !slices.Equal(got, want) {
		t.Fatalf("got %d messages, %.300s; want %d, %.300s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}
