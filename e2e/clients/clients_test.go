//go:build unix && clients

package clients

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var (
	python    = flag.String("python", "/usr/bin/python3", "a Python that has pika, Celery and psycopg2")
	classpath = flag.String("classpath", "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar", "RabbitMQ's Java client, and SLF4J")
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m.Run)) }

func TestClientsCarryOnThroughALeadersDeath(t *testing.T) {
	c := testcluster.Start(t, 3)
	e, leader := On(t, c.URLs()), c.Nodes[0]
	ch := e.Chan(0)
	queue := func(name string) string { // led by the node that it is first declared through
		e.Must(Err(ch.QueueDeclare(name, true, false, false, false, nil)))
		return name
	}
	celery := func(name string, workerURLs ...string) *relay {
		start(t, name+" worker", *python, "-m", "celery", "--workdir", "python", "--app", "celery_relay", "--broker", strings.Join(workerURLs, ";"),
			"worker", "--queues", queue(name), "--hostname", name, "--concurrency", "1")
		return startRelay(t, name, *python, "python/celery_relay.py", name, e.URL(1))
	}
	elsewhere := []*relay{
		startRelay(t, "amqplib", "node", "node/relay.js", queue("amqplib"), e.URL(1), e.URL(2)),
		startRelay(t, "pika", *python, "python/pika_relay.py", queue("pika"), e.URL(1), e.URL(2)),
		startRelay(t, "java", "java", "-cp", *classpath, "java/Relay.java", queue("java"), e.URL(1), e.URL(2)),
		celery("celery", e.URL(2)),
	}
	// This worker loses its node too, and Celery takes it to the next.
	all := append(slices.Clip(elsewhere), celery("celery-on-the-leader", e.URL(0), e.URL(2)))

	begin(all)
	advance(all)
	replicas, err := leader.Replicas()
	e.Must(err)
	e.Equal("replicas on the node to kill", len(replicas), len(all))
	for _, r := range replicas {
		e.True(r.Leading, "%s does not lead %s", leader.Name, r.Queue)
	}

	leader.Kill()
	advance(elsewhere)
	leader.Start()
	advance(all)

	for _, r := range all {
		r.finish()
	}
	for _, r := range all {
		workers := 0
		if strings.HasPrefix(r.name, "celery") {
			workers = 1
		}
		e.Chan(1).WaitCounts(r.name, 0, workers)
	}
}
