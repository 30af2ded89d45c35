//go:build linux

package e2e

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// memorySettles is how long a node takes to give back what a burst has left.
const memorySettles = 10 * time.Second

// BenchmarkWaitingKeys leaves a million messages of 128 bytes in an ordered queue, each with a key of its own.
// It reports what they add to the node that grows most, and the most that any node then takes.
func BenchmarkWaitingKeys(b *testing.B) {
	const count = 1_000_000
	body := make([]byte, 128)
	for range b.N {
		c := testcluster.Start(b, 3)
		_, err := benchChannel(b, c.Nodes[0]).QueueDeclare("keys", true, false, false, false, amqp.Table{"x-ordered-by": "header:key"})
		check(b, err)
		before := memoryOf(c)
		publishMany(b, benchChannel(b, c.Nodes[1]), "keys", count, func(i int) amqp.Publishing {
			return amqp.Publishing{Headers: amqp.Table{"key": "customer-" + strconv.Itoa(i)}, Body: body}
		})
		time.Sleep(memorySettles)
		after := memoryOf(c)
		reportGrowth(b, before, after)
		b.ReportMetric(float64(max(after[0].resident, after[1].resident, after[2].resident))/mib, "whole-resident-MiB/node")
		c.Kill()
	}
	b.ReportMetric(0, "ns/op")
}

// reportGrowth reports the growth of the node that has grown most.
func reportGrowth(b *testing.B, before, after []memory) {
	var resident, heap int64
	for i := range after {
		resident, heap = max(resident, after[i].resident-before[i].resident), max(heap, after[i].heap-before[i].heap)
	}
	b.ReportMetric(float64(resident)/mib, "resident-MiB/node")
	b.ReportMetric(float64(heap)/mib, "heap-MiB/node")
}
