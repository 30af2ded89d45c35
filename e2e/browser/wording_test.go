//go:build unix && browser

package browser

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestWordingAndLayout(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1)
	worker := connect(t, cluster.Nodes[0], "worker")
	declare(t, worker, "jobs", nil)
	consume(t, worker, "jobs")
	if connect(t, cluster.Nodes[0], "binder").QueueBind("jobs", "", "amq.headers", false, amqp.Table{"x-match": "both"}) == nil {
		t.Fatal("a binding with a bad x-match was accepted")
	}

	runScenarios(t, cluster, "wording.test.js")
}
