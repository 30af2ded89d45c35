package mesh

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/cluster/internal/meshpb"
)

const (
	testCluster = 7
	testWait    = 30 * time.Second
)

type testMesh struct {
	*Mesh
	linked, suspected atomic.Int64
	refusal           atomic.Pointer[error]
	log               logBuffer
	skew              atomic.Int64
}

func (m *testMesh) awaitRefusal(t testing.TB) error {
	t.Helper()
	eventually(t, "the node is refused", func() bool { return m.refusal.Load() != nil })
	return *m.refusal.Load()
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// newMesh returns a mesh that has not started.
func newMesh(t testing.TB, id NodeID, changes ...func(*Config)) *testMesh {
	t.Helper()
	keys, err := DeriveKeys("a secret for tests")
	if err != nil {
		t.Fatal(err)
	}
	listener := listen(t)
	m := new(testMesh)
	config := Config{
		Self: id, Incarnation: 1, Keys: keys, Listener: listener, Address: listener.Addr().String(),
		Status:    func() *meshpb.NodeStatus { return &meshpb.NodeStatus{Node: uint64(id)} },
		Refused:   func(err error) { m.refusal.Store(&err) },
		WallClock: func() time.Time { return time.Now().Add(time.Duration(m.skew.Load())) },
		Logger:    slog.New(slog.NewTextHandler(&m.log, nil)),
	}
	for _, change := range changes {
		change(&config)
	}
	m.Mesh = New(config)
	m.Watch(func(event PeerEvent) {
		if event.Kind == PeerLinked {
			m.linked.Add(1)
		} else {
			m.suspected.Add(1)
		}
	})
	t.Cleanup(m.Close)
	return m
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// join starts meshes, each knowing only those before it, and waits for all their links.
func join(t testing.TB, meshes ...*testMesh) {
	t.Helper()
	for i, m := range meshes {
		m.Start()
		m.SetCluster(testCluster)
		for _, earlier := range meshes[:i] {
			m.SetAddress(earlier.Self(), 1, earlier.config.Address)
		}
	}
	for _, m := range meshes {
		eventually(t, "all links are up", func() bool { return m.linked.Load() >= int64(4*(len(meshes)-1)) })
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testWait); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A proxy stands before a mesh, and can hold up or cut what is sent to it.
type proxy struct {
	flowing sync.RWMutex // locked to hold up
	mu      sync.Mutex
	conns   []net.Conn
	forget  func() // the latest connection
}

func (p *proxy) before(t testing.TB) func(*Config) {
	return func(c *Config) {
		listener, target := listen(t), c.Address
		c.Address = listener.Addr().String()
		t.Cleanup(func() { _ = listener.Close(); p.cut() })
		go func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				go p.serve(client, target)
			}
		}()
	}
}

func (p *proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var forgotten atomic.Bool
	p.mu.Lock()
	p.conns = append(p.conns, client, server)
	p.forget = func() { forgotten.Store(true); _ = server.Close() }
	p.mu.Unlock()
	go func() { _, _ = io.Copy(gate{server, &p.flowing}, client); _ = server.Close() }()
	_, _ = io.Copy(client, server)
	if forgotten.Load() {
		_, _ = io.Copy(io.Discard, client)
	}
}

// forgetLatest drops a connection without a word to its client, as a firewall does.
func (p *proxy) forgetLatest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget()
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

type gate struct {
	to   io.Writer
	open *sync.RWMutex
}

func (g gate) Write(p []byte) (int, error) {
	g.open.RLock()
	to := g.to
	g.open.RUnlock()
	return to.Write(p)
}
