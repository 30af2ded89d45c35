//go:build unix && clients

package clients

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

var (
	python    = flag.String("python", "/usr/bin/python3", "a Python that has pika, Celery, psycopg2, Qpid Proton and stomp.py")
	classpath = flag.String("classpath", "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar", "RabbitMQ's Java client, and SLF4J")
)

func TestMain(m *testing.M) { os.Exit(testcluster.Main(m.Run)) }

func TestClientsCarryOnThroughALeadersDeath(t *testing.T) {
	c := testcluster.Start(t, 3, testcluster.AllProtocols)
	e, leader := On(t, c.URLs()), c.Nodes[0]
	ch := e.Chan(0)
	queue := func(name string) string { // led by the node that it is first declared through
		e.Must(Err(ch.QueueDeclare(name, true, false, false, false, nil)))
		return name
	}
	amqp10 := func(node int) string { return "amqp://guest:guest@" + c.Nodes[node].AMQPAddr }
	mqtt := func(node int) string { return "mqtt://guest:guest@" + c.Nodes[node].MQTTAddr }
	stomp := func(node int) string { return "stomp://guest:guest@" + c.Nodes[node].STOMPAddr }
	session := func(name, qos string) string { // its queue is led by the node through which it first subscribes
		output, err := exec.CommandContext(t.Context(), "mosquitto_sub", "--url", mqtt(0)+"/"+name, "--id", name, "--qos", qos, "--disable-clean-session", "-E").CombinedOutput()
		e.True(err == nil && len(output) == 0, "mosquitto_sub: %v: %s", err, output)
		return name
	}
	celery := func(name string, workerURLs ...string) *relay {
		start(t, name+" worker", *python, "-m", "celery", "--workdir", "python", "--app", "celery_relay", "--broker", strings.Join(workerURLs, ";"),
			"worker", "--queues", queue(name), "--hostname", name, "--concurrency", "1")
		return startRelay(t, name, *python, "python/celery_relay.py", name, e.URL(1))
	}
	elsewhere := []*relay{
		startRelay(t, "amqplib", "node", "node/amqplib_relay.js", queue("amqplib"), e.URL(1), e.URL(2)),
		startRelay(t, "pika", *python, "python/pika_relay.py", queue("pika"), e.URL(1), e.URL(2)),
		startRelay(t, "java", "java", "-cp", *classpath, "java/Relay.java", queue("java"), e.URL(1), e.URL(2)),
		celery("celery", e.URL(2)),
		startRelay(t, "proton", *python, "python/proton_relay.py", queue("proton"), amqp10(1), amqp10(2)),
		startRelay(t, "rhea", "node", "node/rhea_relay.js", queue("rhea"), amqp10(1), amqp10(2)),
		startRelay(t, "stomp.py", *python, "python/stomp_relay.py", queue("stomp.py"), stomp(1), stomp(2)),
		startRelay(t, "mosquitto", "shell/mosquitto_relay.sh", session("mosquitto", "1"), mqtt(1), mqtt(2)),
		startRelay(t, "mqttjs", "node", "node/mqtt_relay.js", session("mqttjs", "2"), mqtt(1), mqtt(2)),
		// These two clients lose their node too, and take their sessions to others.
		startRelay(t, "roaming", "node", "node/mqtt_relay.js", session("roaming", "2"), mqtt(0)+","+mqtt(1), mqtt(0)+","+mqtt(2)),
	}
	// This worker loses its node too, and Celery takes it to the next.
	all := append(slices.Clip(elsewhere), celery("celery-on-the-leader", e.URL(0), e.URL(2)))

	begin(all)
	advance(all)
	replicas, err := leader.Replicas()
	e.Must(err)
	queues := map[*relay]string{}
	for _, r := range all {
		i := slices.IndexFunc(replicas, func(q testcluster.Replica) bool {
			return q.Queue == r.name || strings.HasPrefix(q.Queue, "mqtt-subscription-"+r.name+"qos")
		})
		e.True(i >= 0 && replicas[i].Leading, "%s does not lead the queue of %s: %+v", leader.Name, r.name, replicas)
		queues[r] = replicas[i].Queue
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
		e.Chan(1).WaitCounts(queues[r], 0, workers)
	}
}
