package broker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/warrenmq/warren/broker"
)

const memberSecret = "a secret for several nodes"

// awaitProbes has the test end only when its goroutines have. memberlist cannot call off its probe of a
// peer that has just stopped, which so outlives Close by a few seconds at most.
func awaitProbes(t *testing.T) {
	others := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		for deadline := time.Now().Add(testTimeout); ; {
			if err := goleak.Find(others); err == nil || time.Now().After(deadline) {
				must(t, err)
				return
			}
		}
	})
}

func awaitAll(t *testing.T, nodes ...*broker.Broker) {
	t.Helper()
	for _, b := range nodes {
		must(t, awaitReady(t, b))
	}
}

// stop closes a node in the background, and returns a wait for that which reports whether it is over.
func stop(b *broker.Broker) (over func(time.Duration) bool) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = b.Close() // the test's cleanup gets the same result
	}()
	return func(limit time.Duration) bool {
		select {
		case <-closed:
			return true
		case <-time.After(limit):
			return false
		}
	}
}

func TestOnlyTheNamedFoundersFound(t *testing.T) {
	awaitProbes(t)
	a := start(t, broker.Config{Name: "a", DataDir: t.TempDir(), ClusterSecret: memberSecret, BootstrapExpect: 2})
	node := func(name string) *broker.Broker {
		return start(t, broker.Config{
			Name: name, DataDir: t.TempDir(), ClusterSecret: memberSecret, Join: []string{a.GossipAddr()}, Founders: []string{"a", "b"},
		})
	}
	nodes := []*broker.Broker{a, node("c"), node("d")}
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	for _, b := range nodes {
		if err := b.AwaitReady(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "found or join") {
			t.Fatalf("with a founder missing, got %v", err)
		}
	}
	nodes = append(nodes, node("b"))
	awaitAll(t, nodes...)
	must(t, connect(t, nodes[0]).ExchangeDeclare("shared", "fanout", true, false, false, false, nil))
	for _, b := range nodes {
		must(t, connect(t, b).ExchangeDeclarePassive("shared", "fanout", true, false, false, false, nil))
	}
}

func TestStoppingNodeStaysWhileAMajorityDependsOnIt(t *testing.T) {
	awaitProbes(t)
	configs := map[string]broker.Config{}
	for _, name := range []string{"a", "b", "c"} {
		configs[name] = broker.Config{Name: name, DataDir: t.TempDir(), ClusterSecret: memberSecret, BootstrapExpect: 3, StopPatience: time.Hour}
	}
	a := start(t, configs["a"])
	startNode := func(name string) *broker.Broker {
		config := configs[name]
		config.Join = []string{a.GossipAddr()}
		return start(t, config)
	}
	b, c := startNode("b"), startNode("c")
	ch := connect(t, a)
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	awaitAll(t, b, c)

	if !stop(b)(testTimeout) {
		t.Fatal("a node that can be spared does not stop")
	}
	stopped := stop(c)
	if stopped(500 * time.Millisecond) {
		t.Fatal("a node has stopped and taken the majority with it")
	}
	_, err = ch.QueuePurge("q", false) // it takes a commit
	must(t, err)
	b = startNode("b")
	if !stopped(testTimeout) {
		t.Fatal("a node stays although the other is back")
	}
	must(t, b.Ready())

	// With c gone, the other two need each other, but are both told to stop.
	first, second := stop(a), stop(b)
	if !first(testTimeout) || !second(testTimeout) {
		t.Fatal("two nodes that are stopping wait for each other")
	}
}
