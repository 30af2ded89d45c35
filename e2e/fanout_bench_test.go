//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var (
	fanoutQueues = flag.Int("fanout-queues", 2000, "how many queues BenchmarkWideFanout binds")
	fanoutBinary = flag.String("fanout-binary", "", "the warren that BenchmarkWideFanout runs, in place of this one")
)

// A wideLoad is some clients that each publish one message to a fanout.
type wideLoad struct {
	clients, bodyBytes int
	divisor            int  // of the number of queues, to spare the disk
	temporary          bool // the queues are
	transactional      bool
	consumed           bool // one connection consumes from all the queues
	nodeDown           bool
}

// BenchmarkWideFanout publishes to a fanout of 2,000 queues on three nodes with a memory limit of 400 MiB. It
// reports the most memory that a node had, and the longest that an unrelated publisher waited for a confirm.
// Each case writes 3 to 6 GiB.
func BenchmarkWideFanout(b *testing.B) {
	for _, each := range []struct {
		name string
		wideLoad
	}{
		{"8x64KiB", wideLoad{clients: 8, bodyBytes: 64 * kib}},
		{"1x512KiB", wideLoad{clients: 1, bodyBytes: 512 * kib}},
		{"1x16MiB", wideLoad{clients: 1, bodyBytes: 16 * mib, divisor: 16}},
		{"transactions", wideLoad{clients: 8, bodyBytes: 64 * kib, transactional: true}},
		{"temporary", wideLoad{clients: 1, bodyBytes: 512 * kib, temporary: true}},
		{"consumed", wideLoad{clients: 1, bodyBytes: 512 * kib, consumed: true}},
		{"node-down", wideLoad{clients: 1, bodyBytes: 512 * kib, nodeDown: true}},
	} {
		b.Run(each.name, func(b *testing.B) {
			for range b.N {
				each.run(b)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (w wideLoad) run(b *testing.B) {
	c := testcluster.New(b, 3)
	for _, n := range c.Nodes {
		n.Flags, n.Binary = append(n.Flags, "--memory-limit", "400MiB"), *fanoutBinary
	}
	c.Start()
	running := c.Nodes
	defer func() {
		for _, n := range running {
			n.Kill()
		}
	}()
	queues := w.declare(b, c)
	bystander := benchChannel(b, c.Nodes[0])
	_, err := bystander.QueueDeclare("bystander", true, false, false, false, nil)
	check(b, err)
	check(b, bystander.Confirm(false))

	if w.nodeDown {
		c.Nodes[2].Kill()
		running = running[:2]
	}
	var work sync.WaitGroup
	if w.consumed {
		w.consume(b, c.Nodes[1], queues, &work)
	}
	// A small message goes first, so that every queue has a leader when the clock starts.
	if err := publishConfirmed(bystander, "amq.fanout", "", nil); err != nil {
		b.Fatal(err)
	}
	idle, began := mostResident(running), time.Now()
	for i := range w.clients {
		ch := benchChannel(b, running[i%len(running)])
		work.Go(func() {
			if err := w.publish(ch); err != nil {
				b.Error(err)
			}
		})
	}
	done := make(chan struct{})
	go func() {
		work.Wait()
		close(done)
	}()
	var watchers sync.WaitGroup
	var peak int64
	var worst time.Duration
	watchers.Go(func() { every(done, func() { peak = max(peak, mostResident(running)) }) })
	every(done, func() {
		sent := time.Now()
		if err := publishConfirmed(bystander, "", "bystander", nil); err != nil {
			b.Error(err)
		}
		worst = max(worst, time.Since(sent))
	})
	watchers.Wait()
	b.ReportMetric(time.Since(began).Seconds(), "seconds")
	b.ReportMetric(float64(idle)/mib, "idle-MiB/node")
	b.ReportMetric(float64(peak)/mib, "peak-MiB/node")
	b.ReportMetric(worst.Seconds()*1e3, "bystander-worst-ms")
}

// declare spreads the queues over the nodes.
func (w wideLoad) declare(b *testing.B, c *testcluster.Cluster) (queues []string) {
	const channels = 24
	for i := range *fanoutQueues / max(w.divisor, 1) {
		queues = append(queues, fmt.Sprint("wide", i))
	}
	var declaring sync.WaitGroup
	for first := range channels {
		ch := benchChannel(b, c.Nodes[first%len(c.Nodes)])
		declaring.Go(func() {
			for i := first; i < len(queues); i += channels {
				_, err := ch.QueueDeclare(queues[i], !w.temporary, false, false, false, nil)
				if err == nil {
					err = ch.QueueBind(queues[i], "", "amq.fanout", false, nil)
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	declaring.Wait()
	return queues
}

func (w wideLoad) publish(ch *amqp.Channel) error {
	body := make([]byte, w.bodyBytes)
	if !w.transactional {
		if err := ch.Confirm(false); err != nil {
			return err
		}
		return publishConfirmed(ch, "amq.fanout", "", body)
	}
	if err := ch.Tx(); err != nil {
		return err
	}
	if err := ch.Publish("amq.fanout", "", false, false, amqp.Publishing{Body: body}); err != nil {
		return err
	}
	return ch.TxCommit()
}

func (w wideLoad) consume(b *testing.B, n *testcluster.Node, queues []string, work *sync.WaitGroup) {
	ch := benchChannel(b, n)
	for _, q := range queues {
		deliveries, err := ch.Consume(q, "", true, false, false, false, nil)
		check(b, err)
		work.Go(func() {
			for range 1 + w.clients {
				if _, open := <-deliveries; !open {
					b.Error("a consumer was closed")
				}
			}
		})
	}
}

func publishConfirmed(ch *amqp.Channel, exchange, key string, body []byte) error {
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: body})
	if err == nil && !confirm.Wait() {
		return fmt.Errorf("a message for %q was not confirmed", exchange+key)
	}
	return err
}

func mostResident(nodes []*testcluster.Node) (most int64) {
	for _, n := range nodes {
		most = max(most, n.ResidentBytes())
	}
	return most
}

// every calls f again and again, with short pauses, until done is closed.
func every(done <-chan struct{}, f func()) {
	for {
		f()
		select {
		case <-done:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}
