//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// memorySettles is how long a node takes to give back what a burst has left.
const memorySettles = 10 * time.Second

var orderedByHeader = amqp.Table{"x-ordered-by": "header:key"}

// BenchmarkRates passes the same messages through a plain queue, one that is ordered and one that retains, in
// turn, and reports the medians of five rounds. The messages have 1 KiB, an ID and one of 10,000 keys.
func BenchmarkRates(b *testing.B) {
	const rounds, count, keys = 5, 400_000, 10_000
	body := make([]byte, 1024)
	message := func(i int) amqp.Publishing {
		return amqp.Publishing{MessageId: strconv.Itoa(i), Headers: amqp.Table{"key": strconv.Itoa(i * 7919 % keys)}, Body: body}
	}
	for range b.N {
		c := testcluster.Start(b, 3)
		admin := benchChannel(b, c.Nodes[0])
		rate := func(queue string, arguments amqp.Table) float64 {
			_, err := admin.QueueDeclare(queue, true, false, false, false, arguments)
			check(b, err)
			start := time.Now()
			passThrough(b, c, queue, 0, count, message)
			perSecond := count / time.Since(start).Seconds()
			_, err = admin.QueueDelete(queue, false, false, false)
			check(b, err)
			return perSecond
		}
		rate("warm-up", nil)
		var plain, ordered, retained []float64
		for round := range rounds {
			plain = append(plain, rate(fmt.Sprint("plain-", round), nil))
			ordered = append(ordered, rate(fmt.Sprint("ordered-", round), orderedByHeader)/plain[round])
			retained = append(retained, rate(fmt.Sprint("retained-", round), amqp.Table{"x-retain": "24h"})/plain[round])
		}
		b.Logf("plain: %.0f a second; of that, ordered: %.2f, and retained: %.2f", plain, ordered, retained)
		b.ReportMetric(median(plain), "plain-messages/s")
		b.ReportMetric(median(ordered), "ordered/plain")
		b.ReportMetric(median(retained), "retained/plain")
		c.Kill()
	}
	b.ReportMetric(0, "ns/op")
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// passThrough publishes the messages from one number up to another on the second node, and returns when four
// consumers on the third have acked them all, one by one.
func passThrough(b *testing.B, c *testcluster.Cluster, queue string, from, to int, message func(i int) amqp.Publishing) {
	const consumers, prefetch = 4, 500
	var left atomic.Int64
	left.Store(int64(to - from))
	var running sync.WaitGroup
	var channels []*amqp.Channel
	done := make(chan struct{})
	for range consumers {
		ch := benchChannel(b, c.Nodes[2])
		check(b, ch.Qos(prefetch, 0, false))
		deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
		check(b, err)
		channels = append(channels, ch)
		running.Go(func() {
			for d := range deliveries {
				if d.Ack(false) == nil && left.Add(-1) == 0 {
					close(done)
				}
			}
		})
	}
	publishMany(b, benchChannel(b, c.Nodes[1]), queue, to-from, func(i int) amqp.Publishing { return message(from + i) })
	for waiting := true; waiting; {
		before := left.Load()
		select {
		case <-done:
			waiting = false
		case <-time.After(stallLimit):
			if left.Load() == before {
				b.Fatalf("%d messages of %s never came", before, queue)
			}
		}
	}
	for _, ch := range channels {
		check(b, ch.Close())
	}
	running.Wait()
}

// BenchmarkWaitingKeys leaves a million messages of 128 bytes in an ordered queue, each with a key of its own.
// It reports what they add to the node that grows most, and the most that any node then takes.
func BenchmarkWaitingKeys(b *testing.B) {
	const count = 1_000_000
	body := make([]byte, 128)
	for range b.N {
		c := testcluster.Start(b, 3)
		_, err := benchChannel(b, c.Nodes[0]).QueueDeclare("keys", true, false, false, false, orderedByHeader)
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
