package router_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/router"
)

// metadata is a log in memory that applies each command to all mounted sections.
type metadata struct {
	mu       sync.Mutex
	sections []cluster.Section
	index    uint64
	barriers int
	unleased bool
	level    cluster.FeatureLevel // of the cluster, if above 1
	// commands and results are the log so far.
	commands, results [][]byte
	// overtake, if set, runs once between a request's dry run and its commit.
	overtake func()
}

func (m *metadata) Mount(_ string, s cluster.Section) { m.sections = append(m.sections, s) }
func (m *metadata) Leased() bool                      { return !m.unleased }

func (m *metadata) Require(f cluster.Feature) error {
	if f.Level > max(m.level, 1) {
		return fault.Errorf(fault.PreconditionFailed, "%s needs feature level %d", f.Name, f.Level)
	}
	return nil
}

func (m *metadata) AwaitLease(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (m *metadata) Barrier(context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.barriers++
	return nil
}

func (m *metadata) Propose(_ context.Context, _ string, command []byte) ([]byte, error) {
	if overtake := m.overtake; overtake != nil {
		m.overtake = nil
		overtake()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.index++
	result, err := m.sections[0].Apply(m.index, command)
	if err != nil {
		return nil, err
	}
	for _, s := range m.sections[1:] {
		if other, err := s.Apply(m.index, command); err != nil || !bytes.Equal(other, result) {
			return nil, errors.New("replicas gave different results")
		}
	}
	m.commands, m.results = append(m.commands, command), append(m.results, result)
	return result, nil
}

var (
	client      = router.Owner{Node: 1, Incarnation: 1, Connection: 1}
	otherClient = router.Owner{Node: 2, Incarnation: 1, Connection: 1}
	operator    = router.Owner{Node: 1, Incarnation: 1}
)

// A node is a router with short forms of its methods, all for the vhost "/".
type node struct {
	*router.Router
	t       testing.TB
	log     *metadata
	section cluster.Section
}

func newNode(t testing.TB) *node { return join(t, new(metadata)) }

func join(t testing.TB, log *metadata) *node {
	r := router.Mount(log, log)
	return &node{Router: r, t: t, log: log, section: log.sections[len(log.sections)-1]}
}

func place(_ router.Settings, replicated bool) router.Placement {
	if replicated {
		return router.Placement{Home: 1, Incarnation: 1, Replicas: []cluster.NodeID{1, 2, 3}}
	}
	return router.Placement{Home: 1, Incarnation: 1}
}

// table makes a field table of names and values in turn.
func table(pairs ...any) (t field.Table) {
	for pair := range slices.Chunk(pairs, 2) {
		entry := field.Entry{Name: fmt.Sprint(pair[0])}
		switch v := pair[1].(type) {
		case int:
			entry.Value = field.Int(int64(v))
		case string:
			entry.Value = field.String(v)
		case bool:
			entry.Value = field.Bool(v)
		case field.Value:
			entry.Value = v
		}
		t = append(t, entry)
	}
	return t
}

// wire makes a value of its tag and bytes, for the widths that have no constructor.
func wire(encoded string) field.Value {
	value, _ := field.Lookup([]byte("\x01v"+encoded), "v")
	return value
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) fails(err error, code fault.Kind, text string) {
	n.t.Helper()
	if !fault.Is(err, code) || !strings.Contains(err.Error(), text) {
		n.t.Fatalf("got %v\nwant %d with %s", err, code, text)
	}
}

func (n *node) declare(d router.QueueDeclaration, by router.Owner) (*router.Queue, error) {
	d.Vhost = "/"
	q, _, err := n.DeclareQueue(n.t.Context(), d, by, place)
	return q, err
}

func (n *node) tryQueue(name string, arguments ...any) error {
	_, err := n.declare(router.QueueDeclaration{Name: name, Durable: true, Arguments: table(arguments...)}, client)
	return err
}

func (n *node) queue(name string, arguments ...any) *router.Queue {
	n.t.Helper()
	q, err := n.declare(router.QueueDeclaration{Name: name, Durable: true, Arguments: table(arguments...)}, client)
	n.must(err)
	return q
}

func (n *node) tryExchange(name, kind string, arguments ...any) error {
	return errOf(n.DeclareExchange(n.t.Context(), router.ExchangeDeclaration{Vhost: "/", Name: name, Type: kind, Arguments: table(arguments...)}))
}

func (n *node) exchange(name, kind string, arguments ...any) {
	n.t.Helper()
	n.must(n.tryExchange(name, kind, arguments...))
}

func (n *node) autoDeleteExchange(name string) {
	n.t.Helper()
	n.must(errOf(n.DeclareExchange(n.t.Context(), router.ExchangeDeclaration{Vhost: "/", Name: name, Type: "fanout", AutoDelete: true})))
}

func (n *node) hasExchange(name string) bool {
	_, err := n.View().Exchange("/", name)
	return err == nil
}

func binding(source, queue, key string, arguments ...any) router.Binding {
	return router.Binding{Vhost: "/", Source: source, Destination: queue, Key: key, Arguments: table(arguments...)}
}

// bind binds a queue, which it declares.
func (n *node) bind(source, queue, key string, arguments ...any) {
	n.t.Helper()
	n.queue(queue)
	n.must(n.Bind(n.t.Context(), binding(source, queue, key, arguments...), client))
}

func (n *node) link(source, destination, key string) {
	n.t.Helper()
	b := binding(source, destination, key)
	b.ToExchange = true
	n.must(n.Bind(n.t.Context(), b, client))
}

func publication(exchange, key string, headers field.Table) (*message.Message, *message.Properties) {
	p := new(message.Properties)
	if headers != nil {
		p.SetHeaders(headers)
	}
	return &message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key)}, p
}

// route lists the queues reached in order of name, with a + after those that are delayed.
func (n *node) route(m *message.Message, p *message.Properties) string {
	n.t.Helper()
	targets, err := n.View().Route("/", m, p, nil)
	n.must(err)
	var names []string
	for _, target := range targets {
		name := target.Queue.Name
		if target.Delayed {
			name += "+"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (n *node) routes(exchange, key, want string, headers ...any) {
	n.t.Helper()
	if got := n.route(publication(exchange, key, table(headers...))); got != want {
		n.t.Errorf("exchange %q, key %q, headers %v: reached %q, want %q", exchange, key, table(headers...), got, want)
	}
}

func (n *node) snapshot() []byte {
	n.t.Helper()
	var b bytes.Buffer
	n.must(n.section.Snapshot()(&b))
	return b.Bytes()
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
