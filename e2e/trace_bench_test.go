//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// BenchmarkTrace passes ten million messages of 256 bytes through a queue that retains them. It reports how much more
// memory a node takes then than after the first million, and how long a trace takes: for an early message, a
// late one and one that never was, through a node that does not lead the queue.
func BenchmarkTrace(b *testing.B) {
	const few, many = 1_000_000, 10_000_000
	body := make([]byte, 256)
	message := func(i int) amqp.Publishing {
		return amqp.Publishing{MessageId: "order-" + strconv.Itoa(i), CorrelationId: "cart-" + strconv.Itoa(i/3), Body: body}
	}
	for range b.N {
		c := testcluster.Start(b, 3)
		_, err := benchChannel(b, c.Nodes[0]).QueueDeclare("orders", true, false, false, false, amqp.Table{"x-retain": "24h"})
		check(b, err)
		passThrough(b, c, "orders", 0, few, message)
		time.Sleep(memorySettles)
		before := memoryOf(c)
		passThrough(b, c, "orders", few, many, message)
		time.Sleep(memorySettles)
		reportGrowth(b, before, memoryOf(c))

		var seconds []float64
		for i := range 20 {
			seconds = append(seconds, timeTrace(b, c.Nodes[1], fmt.Sprint("message_id=order-", i*(many-1)/19), 1))
		}
		seconds = append(seconds, timeTrace(b, c.Nodes[1], "correlation_id=cart-7", 3), timeTrace(b, c.Nodes[1], "message_id=none", 0))
		b.ReportMetric(median(seconds)*1e3, "median-trace-ms")
		b.ReportMetric(slices.Max(seconds)*1e3, "slowest-trace-ms")
		c.Kill()
	}
	b.ReportMetric(0, "ns/op")
}

// timeTrace returns the seconds that a trace takes. It must tell the whole story of so many messages.
func timeTrace(b *testing.B, n *testcluster.Node, query string, messages int) float64 {
	start := time.Now()
	response, err := http.Get(n.APIURL() + "/api/trace/%2F?" + query)
	check(b, err)
	defer response.Body.Close()
	var entries []struct{ Event string }
	check(b, json.NewDecoder(response.Body).Decode(&entries))
	seconds := time.Since(start).Seconds()

	var events []string
	for _, e := range entries {
		events = append(events, e.Event)
	}
	slices.Sort(events)
	want := slices.Sorted(slices.Values(strings.Fields(strings.Repeat("published delivered acked ", messages))))
	if !slices.Equal(events, want) || response.Header.Get("Warren-Incomplete") != "" {
		b.Fatalf("the trace of %s has %v, with the headers %v", query, events, response.Header)
	}
	return seconds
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
