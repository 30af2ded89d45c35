//go:build unix && browser

package browser

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestOutcomes(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1)
	hoard(t, cluster.Nodes[0])
	keepMisrouting(t, cluster.Nodes[0])
	runScenarios(t, cluster, "outcomes.test.js")
}

// hoard plays a consumer that has no prefetch, acks its first message and none of the next 40.
func hoard(t *testing.T, n *testcluster.Node) {
	const held = 40
	mailer := connect(t, n, "mailer")
	declare(t, mailer, "mails", nil)
	for range 1 + held {
		must(t, mailer.Publish("", "mails", false, false, amqp.Publishing{}))
	}
	deliveries := consume(t, mailer, "mails")
	first := receive(t, deliveries)
	for range held {
		receive(t, deliveries)
	}
	must(t, first.Ack(false))
}

// keepMisrouting publishes mandatory messages that have no queue until the test ends, so that they have a rate.
func keepMisrouting(t *testing.T, n *testcluster.Node) {
	till := connect(t, n, "till")
	must(t, till.ExchangeDeclare("receipts", "direct", true, false, false, false, nil))
	go func() {
		for t.Context().Err() == nil && till.Publish("receipts", "printed", true, false, amqp.Publishing{}) == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}()
}
