package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	testSecret = "a secret for tests"
	testWait   = 30 * time.Second
)

// The tests mostly wait for leases to end, so more of them can run at once than there are cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

// A journal is a section that lists its commands, and answers each with its place in the list.
type journal struct {
	mu        sync.Mutex
	commands  []string
	restores  int
	snapshots atomic.Int64 // that have been written
}

func (j *journal) Apply(_ uint64, command []byte) ([]byte, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.commands = append(j.commands, string(command))
	return strconv.AppendInt(nil, int64(len(j.commands)-1), 10), nil
}

func (j *journal) Snapshot() func(io.Writer) error {
	commands := j.list()
	return func(w io.Writer) error {
		defer j.snapshots.Add(1)
		return json.NewEncoder(w).Encode(commands)
	}
}

func (j *journal) Restore(r io.Reader) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.commands = nil
	j.restores++
	data, err := io.ReadAll(r)
	return errors.Join(err, json.Unmarshal(data, &j.commands))
}

func (j *journal) list() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.commands)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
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

type testNode struct {
	*Node
	t       testing.TB
	journal *journal
	log     *logBuffer
}

func testConfig(t testing.TB, name string, expect int, join ...string) Config {
	return Config{
		Name: name, DataDir: t.TempDir(), RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
		Secret: testSecret, Join: join, BootstrapExpect: expect,
	}
}

func open(t testing.TB, config Config) *testNode {
	t.Helper()
	n := &testNode{t: t, journal: new(journal), log: new(logBuffer)}
	config.Logger = slog.New(slog.NewTextHandler(n.log, nil))
	var err error
	n.Node, err = Open(config)
	if err != nil {
		t.Fatal(err)
	}
	n.Metadata.Mount("journal", n.journal)
	t.Cleanup(func() {
		n.stop()
		if t.Failed() {
			t.Logf("%s, incarnation %d:\n%s", n.Name(), n.Incarnation(), n.log)
		}
	})
	return n
}

func start(t testing.TB, config Config) *testNode {
	t.Helper()
	n := open(t, config)
	if err := n.Start(); err != nil {
		t.Fatal(err)
	}
	return n
}

func (n *testNode) stop() {
	if err := n.Close(); err != nil {
		n.t.Error(err)
	}
}

// restart starts the node's folder again, on new ports.
func (n *testNode) restart(join ...string) *testNode {
	n.t.Helper()
	n.stop()
	config := n.config
	config.Join = join
	return start(n.t, config)
}

// startCluster starts nodes a, b, c and so on, each joining those before it.
func startCluster(t testing.TB, size int) []*testNode {
	t.Helper()
	var nodes []*testNode
	for i := range size {
		nodes = append(nodes, start(t, testConfig(t, string(rune('a'+i)), size, seeds(nodes...)...)))
	}
	awaitCaughtUp(t, nodes...)
	return nodes
}

func seeds(nodes ...*testNode) (addresses []string) {
	for _, n := range nodes {
		addresses = append(addresses, n.GossipAddr())
	}
	return addresses
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testWait); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func awaitCaughtUp(t testing.TB, nodes ...*testNode) {
	t.Helper()
	for _, n := range nodes {
		eventually(t, n.Name()+" has caught up", n.Metadata.CaughtUp)
	}
}

// split returns the metadata leader, and the other nodes.
func split(t testing.TB, nodes []*testNode) (leader *testNode, others []*testNode) {
	t.Helper()
	var i int
	eventually(t, "a node leads", func() bool {
		i = slices.IndexFunc(nodes, func(n *testNode) bool { return n.Metadata.Leading() })
		return i >= 0
	})
	return nodes[i], slices.Delete(slices.Clone(nodes), i, i+1)
}

// record proposes a command and returns its place in the journal. It may be called from any goroutine.
func (n *testNode) record(format string, args ...any) (place int) {
	ctx, cancel := context.WithTimeout(context.Background(), testWait)
	defer cancel()
	result, err := n.Metadata.Propose(ctx, "journal", fmt.Appendf(nil, format, args...))
	if err == nil {
		place, err = strconv.Atoi(string(result))
	}
	if err != nil {
		n.t.Errorf("propose on %s: %v", n.Name(), err)
	}
	return place
}

func wantMembers(t testing.TB, nodes ...*testNode) {
	t.Helper()
	var want []Member
	for _, n := range nodes {
		want = append(want, Member{ID: n.ID(), Name: n.Name(), Level: n.config.level})
	}
	for _, n := range nodes {
		eventually(t, fmt.Sprintf("%s has the members %v", n.Name(), want), func() bool { return slices.Equal(n.Members.List(), want) })
		if n.ClusterName() != nodes[0].ClusterName() {
			t.Errorf("%s is in %s, and %s in %s", n.Name(), n.ClusterName(), nodes[0].Name(), nodes[0].ClusterName())
		}
	}
}
