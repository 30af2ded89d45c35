package broker_test

import (
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warrenmq/warren/broker"
)

// BenchmarkStart is what an embedded broker costs a test: from an empty folder until it is ready, and closed again.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		node, err := broker.Start(broker.Config{DataDir: b.TempDir(), Logger: quiet})
		if err != nil {
			b.Fatal(err)
		}
		if err := node.AwaitReady(b.Context()); err != nil {
			b.Error(err)
		}
		if err := node.Close(); err != nil {
			b.Error(err)
		}
	}
}

func TestClosedNodeLeavesNoGoroutine(t *testing.T) {
	config, authority := withEveryListener(t)
	b := ready(t, config)
	var clients sync.WaitGroup
	for _, l := range listeners {
		conn, err := visitor{user: "guest", tls: trusting(authority, nil)}.logIn(t, b, l)
		must(t, err)
		clients.Go(func() {
			_, _ = io.Copy(io.Discard, conn) // until the node closes it
			_ = conn.Close()
		})
	}
	closeAtWork(t, b)
	clients.Wait()
	goleak.VerifyNone(t)
}

func TestClosedClusterLeavesNoGoroutine(t *testing.T) {
	var nodes []*broker.Broker
	var join []string
	for _, name := range []string{"a", "b", "c"} {
		node := start(t, broker.Config{Name: name, DataDir: t.TempDir(), ClusterSecret: "a secret for three nodes", BootstrapExpect: 3, Join: join})
		nodes, join = append(nodes, node), append(join, node.GossipAddr())
	}
	closeAtWork(t, nodes...)
	// memberlist cannot call off its probe of a peer that has stopped, and ends it by a timer.
	left := goleak.Find()
	for deadline := time.Now().Add(30 * time.Second); left != nil && time.Now().Before(deadline); {
		left = goleak.Find()
	}
	must(t, left)
}

// closeAtWork closes nodes that have clients, and messages that are ready, unacked and delayed.
func closeAtWork(t *testing.T, nodes ...*broker.Broker) {
	last := nodes[len(nodes)-1]
	publisher, consumer := connect(t, nodes[0]), connect(t, last)
	must(t, consumer.Qos(1, 0, false))
	for _, kind := range []string{"quorum", "stream", "classic"} {
		_, err := publisher.QueueDeclare(kind, kind != "classic", false, false, false, amqp.Table{"x-queue-type": kind})
		must(t, err)
		deliveries, err := consumer.Consume(kind, "", false, false, false, false, nil)
		must(t, err)
		for _, headers := range []amqp.Table{nil, nil, {"x-deliver-at": time.Now().Add(time.Hour)}} {
			must(t, publisher.Publish("", kind, false, false, amqp.Publishing{Headers: headers}))
		}
		if _, open := <-deliveries; !open { // it stays unacked
			t.Fatalf("the %s queue has delivered nothing", kind)
		}
	}
	for _, path := range []string{"/api/overview", "/api/queues", "/metrics"} {
		response, err := http.Get("http://guest:guest@" + last.HTTPAddr() + path)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", path, response.Status)
		}
	}

	for _, node := range nodes {
		must(t, node.Close())
	}
}
