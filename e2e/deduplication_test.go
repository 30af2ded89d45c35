//go:build linux

package e2e

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

const windowQueue = "window"

// startWindow declares a queue that remembers keys for an hour, led by the first node.
func startWindow(t testing.TB) *testcluster.Cluster {
	c := testcluster.Start(t, 3)
	_, err := benchChannel(t, c.Nodes[0]).QueueDeclare(windowQueue, true, false, false, false, amqp.Table{"x-deduplication-window": 3_600_000})
	check(t, err)
	return c
}

// storedOf publishes messages with every stride-th ID below count, and returns how many the queue stored. It purges them.
func storedOf(t testing.TB, n *testcluster.Node, count, stride int) int {
	ch := benchChannel(t, n)
	publishMany(t, ch, windowQueue, count/stride, func(i int) amqp.Publishing { return amqp.Publishing{MessageId: strconv.Itoa(i * stride)} })
	stored, err := ch.QueuePurge(windowQueue, false)
	check(t, err)
	return stored
}

func TestKeysOnDiskReachANewReplicaAndOutliveARestart(t *testing.T) {
	const count = 30_000
	c := startWindow(t)
	if stored := storedOf(t, c.Nodes[1], count, 1); stored != count {
		t.Fatalf("%d of %d different messages were stored", stored, count)
	}
	c.Nodes[2].Kill()
	c.Nodes[2].Wipe()
	c.Nodes[2].Start()
	c.Kill()
	c.Nodes[1].Launch()
	c.Nodes[2].Start()
	if stored := storedOf(t, c.Nodes[2], count, 10); stored != 0 {
		t.Errorf("%d duplicates were stored", stored)
	}
}

// BenchmarkDeduplication puts five million keys into a window, and reports the rate and what they add to
// the heap of the node that grows most. Then it kills the leader, and sends one message in 1,000 again.
func BenchmarkDeduplication(b *testing.B) {
	const count = 5_000_000
	for range b.N {
		c := startWindow(b)
		before, start := memoryOf(c), time.Now()
		if stored := storedOf(b, c.Nodes[1], count, 1); stored != count {
			b.Fatalf("%d of %d different messages were stored", stored, count)
		}
		b.ReportMetric(count/time.Since(start).Seconds(), "messages/s")
		var heap int64
		for i, after := range memoryOf(c) {
			heap = max(heap, after.heap-before[i].heap)
		}
		b.ReportMetric(float64(heap)/mib, "heap-MiB/node")
		c.Nodes[0].Kill()
		if stored := storedOf(b, c.Nodes[1], count, 1000); stored != 0 {
			b.Errorf("%d duplicates were stored", stored)
		}
		c.Nodes[1].Kill()
		c.Nodes[2].Kill()
	}
	b.ReportMetric(0, "ns/op")
}
