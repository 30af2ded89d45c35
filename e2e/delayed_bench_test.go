//go:build linux

package e2e

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// BenchmarkDelayed holds a million delayed messages of 128 bytes in one queue
// and reports what they add to the memory of the node that grows most. With
// them in place, 1,000 more fall due each second, and it reports how late those
// reach a consumer. Leader, publisher and consumer are on three different nodes.
func BenchmarkDelayed(b *testing.B) {
	const (
		waiting = 1_000_000
		timed   = 20_000
		settle  = 5 * time.Second
	)
	for range b.N {
		c := testcluster.Start(b, 3)
		_, err := benchChannel(b, c.Nodes[0]).QueueDeclare(benchQueue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		check(b, err)
		publisher := benchChannel(b, c.Nodes[1])

		before := memoryOf(c)
		tomorrow := time.Now().Add(24 * time.Hour)
		publishDelayed(b, publisher, waiting, func(i int) time.Time {
			return tomorrow.Add(time.Duration(i*7919%waiting) * time.Second) // in no order
		})
		time.Sleep(settle)
		reportGrowth(b, before, memoryOf(c))

		consumer := benchChannel(b, c.Nodes[2])
		check(b, consumer.Qos(1000, 0, false))
		deliveries, err := consumer.Consume(benchQueue, "", false, false, false, false, nil)
		check(b, err)
		first := time.Now().Add(settle).Truncate(time.Millisecond)
		publishDelayed(b, publisher, timed, func(i int) time.Time { return first.Add(time.Duration(i) * time.Millisecond) })
		if time.Now().After(first) {
			b.Fatal("messages fell due before all were published")
		}
		late := lateness(b, deliveries, timed)
		for unit, d := range map[string]time.Duration{"min": late[0], "p50": late[timed/2], "p99": late[timed*99/100], "max": late[timed-1]} {
			b.ReportMetric(d.Seconds()*1e3, unit+"-late-ms")
		}
		c.Kill()
	}
	b.ReportMetric(0, "ns/op")
}

const benchQueue = "delayed"

func check(b testing.TB, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func benchChannel(b testing.TB, n *testcluster.Node) *amqp.Channel {
	conn, err := amqp.Dial(n.URL())
	check(b, err)
	ch, err := conn.Channel()
	check(b, err)
	return ch
}

type memory struct{ resident, heap int64 }

func memoryOf(c *testcluster.Cluster) (all []memory) {
	for _, n := range c.Nodes {
		resident := n.ResidentBytes() // first, as measuring the heap collects it
		all = append(all, memory{resident, n.HeapBytes()})
	}
	return all
}

// publishDelayed sends messages whose bodies start with the time at which they are due.
func publishDelayed(b *testing.B, ch *amqp.Channel, count int, due func(i int) time.Time) {
	publishMany(b, ch, benchQueue, count, func(i int) amqp.Publishing {
		m := deliverAt(due(i))
		m.Body = make([]byte, 128)
		binary.BigEndian.PutUint64(m.Body, uint64(due(i).UnixMilli()))
		return m
	})
}

// publishMany sends count messages to a queue, and returns when all are confirmed.
func publishMany(b testing.TB, ch *amqp.Channel, queue string, count int, message func(i int) amqp.Publishing) {
	const window = 2000
	check(b, ch.Confirm(false))
	var pending []*amqp.DeferredConfirmation
	for i := range count {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, message(i))
		check(b, err)
		pending = append(pending, confirm)
		for ; len(pending) > min(window, count-1-i); pending = pending[1:] {
			if !pending[0].Wait() {
				b.Fatal("a message was not confirmed")
			}
		}
	}
}

// lateness receives count messages and returns how late each was, sorted.
func lateness(b *testing.B, deliveries <-chan amqp.Delivery, count int) (late []time.Duration) {
	for range count {
		select {
		case d, ok := <-deliveries:
			if !ok {
				b.Fatal("the consumer was closed")
			}
			late = append(late, time.Since(time.UnixMilli(int64(binary.BigEndian.Uint64(d.Body)))))
			check(b, d.Ack(false))
		case <-time.After(stallLimit):
			b.Fatalf("only %d of %d messages came", len(late), count)
		}
	}
	slices.Sort(late)
	return late
}
