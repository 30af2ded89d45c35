//go:build unix && browser

package browser

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m.Run)) }

func TestConsole(t *testing.T) {
	cluster := testcluster.Start(t, 3)
	misbehave(t, cluster.Nodes[1])

	type node struct {
		Name string `json:"name"`
		URL  string `json:"url"`
		Pid  int    `json:"pid"`
	}
	var nodes []node
	for _, n := range cluster.Nodes {
		nodes = append(nodes, node{n.Name, "http://" + n.HTTPAddr + "/", n.Pid()})
	}
	encoded, err := json.Marshal(nodes)
	must(t, err)

	scenarios := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", "console.test.js")
	scenarios.Env = append(os.Environ(), "CONSOLE_NODES="+string(encoded))
	scenarios.Stdout, scenarios.Stderr = t.Output(), t.Output()
	must(t, scenarios.Run())
	for _, killed := range cluster.Nodes[1:] { // by the last scenarios. Any other exit fails the test
		killed.Wait()
	}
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
