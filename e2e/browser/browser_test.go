//go:build unix && browser

package browser

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m.Run)) }

func TestConsole(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3, testcluster.AllProtocols)
	misbehave(t, cluster.Nodes[1])
	fanOut(t, cluster.Nodes[1])
	publishBatch(t, cluster.Nodes[1])
	holdKeys(t, cluster.Nodes[1])
	leaveMQTTState(t, cluster.Nodes[1])

	runScenarios(t, cluster, "console.test.js")
}

// runScenarios runs a file of scenarios against a cluster, with further variables for it.
func runScenarios(t *testing.T, cluster *testcluster.Cluster, file string, env ...string) {
	t.Helper()
	type node struct {
		Name        string `json:"name"`
		URL         string `json:"url"`
		WebSTOMPURL string `json:"webStompUrl"`
		Pid         int    `json:"pid"`
	}
	var nodes []node
	for _, n := range cluster.Nodes {
		nodes = append(nodes, node{n.Name, "http://" + n.HTTPAddr + "/", n.WebSTOMPURL(), n.Pid()})
	}
	encoded, err := json.Marshal(nodes)
	must(t, err)

	scenarios := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", file)
	scenarios.Env = slices.Concat(os.Environ(), env, []string{"CONSOLE_NODES=" + string(encoded)})
	scenarios.Stdout, scenarios.Stderr = t.Output(), t.Output()
	must(t, scenarios.Run())
}

// misbehave plays the AMQP clients that the scenarios find: one that never acks, and one whose declaration conflicts.
func misbehave(t *testing.T, n *testcluster.Node) {
	printer := connect(t, n, "printer")
	_, err := printer.QueueDeclare("invoices", true, false, false, false, amqp.Table{"x-max-length": 100})
	must(t, errors.Join(err, printer.Qos(1, 0, false)))
	for _, body := range []string{"first", "second"} {
		must(t, printer.Publish("", "invoices", false, false, amqp.Publishing{Body: []byte(body)}))
	}
	_, err = printer.Consume("invoices", "printing", false, false, false, false, nil)
	must(t, err)

	outdated := amqp.Table{"x-max-length": 5, "x-message-ttl": 60_000}
	if _, err := connect(t, n, "old-reports").QueueDeclare("invoices", true, false, false, false, outdated); err == nil {
		t.Fatal("a conflicting declaration was accepted")
	}
}

// fanOut publishes one message to three queues, in a transaction. One acks it, one requeues and then rejects it,
// and one has no consumer.
func fanOut(t *testing.T, n *testcluster.Node) {
	till, packer := connect(t, n, "till"), connect(t, n, "<b id=planted>packer</b>")
	must(t, till.ExchangeDeclare("sales", "fanout", true, false, false, false, nil))
	declare(t, till, "packing.dead", amqp.Table{"x-retain": "1h"})
	for queue, arguments := range map[string]amqp.Table{
		"billing":    {"x-retain": "1h"},
		"packing":    {"x-retain": "1h", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "packing.dead"},
		"statistics": nil,
	} {
		declare(t, till, queue, arguments)
		must(t, till.QueueBind(queue, "", "sales", false, nil))
	}
	must(t, till.Tx())
	must(t, till.Publish("sales", "sale.made", false, false, amqp.Publishing{MessageId: "sale-1", CorrelationId: "basket-7"}))
	must(t, till.TxCommit())

	must(t, receive(t, consume(t, connect(t, n, "biller"), "billing")).Ack(false))
	parcels := consume(t, packer, "packing")
	must(t, receive(t, parcels).Reject(true))
	must(t, receive(t, parcels).Reject(false))
}

// publishBatch gives one correlation ID to more messages than a trace can hold.
func publishBatch(t *testing.T, n *testcluster.Node) {
	const queue, maxTraced = "bulk, 100%", 1000
	importer := connect(t, n, "importer")
	declare(t, importer, queue, nil)
	for i := range maxTraced + 1 {
		must(t, importer.Publish("", queue, false, false, amqp.Publishing{MessageId: "row-" + strconv.Itoa(i), CorrelationId: "batch-1"}))
	}
}

// holdKeys leaves an ordered queue with one key behind a parked message, and one behind an unacked one.
func holdKeys(t *testing.T, n *testcluster.Node) {
	const defaultDeliveryLimit = 20
	clerk := connect(t, n, "clerk")
	declare(t, clerk, "accounts", amqp.Table{"x-queue-type": "quorum", "x-ordered-by": "header:account"})
	publish := func(key string, ids ...string) {
		for _, id := range ids {
			must(t, clerk.Publish("", "accounts", false, false, amqp.Publishing{Headers: amqp.Table{"account": key}, MessageId: id, Body: []byte(id)}))
		}
	}
	deliveries := consume(t, clerk, "accounts")
	publish("<b id=planted>A</b>", "a1", "a2", "a3")
	for range defaultDeliveryLimit + 1 {
		must(t, receive(t, deliveries).Reject(true))
	}
	publish("B", "b1", "b2")
	if got := receive(t, deliveries).MessageId; got != "b1" {
		t.Fatalf("got %s, though a1 should be parked and hold up its key", got)
	}
}

func declare(t *testing.T, channel *amqp.Channel, queue string, arguments amqp.Table) {
	t.Helper()
	_, err := channel.QueueDeclare(queue, true, false, false, false, arguments)
	must(t, err)
}

func consume(t *testing.T, channel *amqp.Channel, queue string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	return deliveries
}

func receive(t *testing.T, deliveries <-chan amqp.Delivery) (d amqp.Delivery) {
	t.Helper()
	select {
	case d = <-deliveries:
	case <-time.After(time.Minute):
		t.Fatal("no message was delivered")
	}
	return d
}

func connect(t *testing.T, n *testcluster.Node, name string) *amqp.Channel {
	t.Helper()
	connection, err := amqp.DialConfig(n.URL(), amqp.Config{Properties: amqp.Table{"connection_name": name}})
	must(t, err)
	t.Cleanup(func() { _ = connection.Close() }) // a scenario may have closed it
	channel, err := connection.Channel()
	must(t, err)
	return channel
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
