//go:build unix && browser

package browser

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestLists(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, testcluster.AllProtocols)
	n := cluster.Nodes[0]
	misbehave(t, n)
	leaveMQTTState(t, n)
	connect(t, n, "old-reports") // as if it had been started again
	leaveRetrying(t, n)

	runScenarios(t, cluster, "lists.test.js")
}

// leaveRetrying leaves a queue whose two messages wait for their next delivery.
func leaveRetrying(t *testing.T, n *testcluster.Node) {
	mailer := connect(t, n, "mailer")
	declare(t, mailer, "mail", amqp.Table{"x-queue-type": "quorum", "x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000})
	deliveries := consume(t, mailer, "mail")
	for _, id := range []string{"mail-1", "mail-2"} {
		must(t, mailer.Publish("", "mail", false, false, amqp.Publishing{MessageId: id}))
		must(t, receive(t, deliveries).Reject(true))
	}
}
