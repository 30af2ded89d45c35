//go:build linux

package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	nodes = 3
	mib   = 1 << 20
)

// A broker is a product in one configuration.
type broker struct {
	name, script string
	env          []string
	jetStream    bool  // it speaks NATS, not AMQP
	clientPort   int   // where the first node listens for clients
	httpPort     int   // for those of its API
	mqttPort     int   // and for those of MQTT
	peerPorts    []int // for the other nodes, by TCP
	gossipPort   int   // and by UDP
}

var (
	warren     = broker{name: "warren", script: "warren-cluster", clientPort: 5672, httpPort: 15672, mqttPort: 1883, peerPorts: []int{7672, 8672}, gossipPort: 8672}
	rabbitMQ   = broker{name: "rabbitmq", script: "rabbitmq-reference", clientPort: 6672, httpPort: 16672, mqttPort: 2883, peerPorts: []int{26672}}
	allBrokers = []broker{
		rabbitMQ,
		warren,
		{name: "jetstream-sync", script: "jetstream-reference", clientPort: 4222, env: []string{"SYNC_INTERVAL=always"}, jetStream: true},
		{name: "jetstream", script: "jetstream-reference", clientPort: 4222, env: []string{"SYNC_INTERVAL="}, jetStream: true},
	}
)

// checkPortsFree keeps the load off a broker that is running already, which the scripts would take for their own.
func (b broker) checkPortsFree(offset int) error {
	for node := range nodes {
		listener, err := net.Listen("tcp4", addressOf("127.0.0.1", b.clientPort+offset+node).String())
		if err != nil {
			return err
		}
		_ = listener.Close()
	}
	return nil
}

// A cluster is three broker processes, driven through one of the scripts in tools/.
type cluster struct {
	broker    broker
	roundTrip time.Duration // between the nodes, through a proxy; zero for none
	offset    int           // of its ports
	dir       string
	urls      []string
	stop      func()
}

func startCluster(b broker, roundTrip time.Duration) *cluster {
	if err := b.checkPortsFree(*portOffset); err != nil {
		log.Fatalf("%v: choose another -offset", err)
	}
	dir, err := os.MkdirTemp("", "yardstick-")
	if err != nil {
		log.Fatal(err)
	}
	c, proxy := &cluster{broker: b, roundTrip: roundTrip, offset: *portOffset, dir: dir}, newProxy(roundTrip)
	c.stop = sync.OnceFunc(func() {
		_ = c.script("down", dir).Run()
		proxy.close()
		_ = os.RemoveAll(dir)
	})
	if roundTrip > 0 {
		c.must(proxy.listen(b))
	}
	c.up()
	return c
}

func (c *cluster) script(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(*tools, c.broker.script), args...)
	cmd.Env = append(os.Environ(), c.broker.env...)
	if c.roundTrip > 0 {
		cmd.Env = append(cmd.Env, "PROXY_HOST="+proxyHost)
	}
	return cmd
}

// up starts all nodes, and returns when they are ready.
func (c *cluster) up() {
	c.urls = strings.Fields(c.run("up", c.dir, strconv.Itoa(nodes), strconv.Itoa(c.offset)))
}

func (c *cluster) killAll() {
	for node := range nodes {
		c.signal(node, syscall.SIGKILL)
	}
	time.Sleep(time.Second)
}

// must ends the run on an error, and leaves no broker behind.
func (c *cluster) must(err error) {
	if err != nil {
		c.stop()
		log.Fatal(err)
	}
}

func (c *cluster) run(args ...string) string {
	cmd := c.script(args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	c.must(err)
	return string(out)
}

func (c *cluster) pid(node int) int {
	text, err := os.ReadFile(filepath.Join(c.dir, strconv.Itoa(node), "pid"))
	c.must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	c.must(err)
	return pid
}

func (c *cluster) signal(node int, s syscall.Signal) { c.must(syscall.Kill(c.pid(node), s)) }

// proc sums, over the nodes, the number that follows label in /proc/PID/file.
func (c *cluster) proc(file, label string) (sum float64) {
	for node := range nodes {
		sum += c.procOf(node, file, label)
	}
	return sum
}

func (c *cluster) procOf(node int, file, label string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", c.pid(node), file))
	c.must(err)
	return c.numberAfter(label, string(text))
}

// heapPerNode is resident memory without the page cache, in bytes.
func (c *cluster) heapPerNode() float64 { return c.proc("status", "RssAnon:") * 1024 / nodes }

// cpu is the user and system time that the three nodes have used.
func (c *cluster) cpu() (sum time.Duration) {
	for node := range nodes {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.pid(node)))
		c.must(err)
		_, rest, _ := strings.Cut(string(text), ") ")
		for _, field := range strings.Fields(rest)[11:13] {
			ticks, _ := strconv.Atoi(field)
			sum += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return sum
}

func (c *cluster) channel(node int) *amqp.Channel {
	conn, err := amqp.Dial(c.urls[node%nodes])
	c.must(err)
	ch, err := conn.Channel()
	c.must(err)
	return ch
}

// declare makes quorum queues q0, q1, ...; queue i is led by node i mod 3.
func (c *cluster) declare(count int) []string {
	if c.broker.jetStream {
		return c.createStreams(count)
	}
	return c.declareBy(1, count)
}

var quorumType = amqp.Table{"x-queue-type": "quorum", "x-queue-leader-locator": "client-local", "x-quorum-initial-group-size": nodes}

// declareBy is declare with so many clients at once.
func (c *cluster) declareBy(clients, count int) []string {
	names := make([]string, count)
	var declaring sync.WaitGroup
	for client := range clients {
		var channels [nodes]*amqp.Channel
		for node := range channels {
			channels[node] = c.channel(node)
		}
		declaring.Go(func() {
			for i := client; i < count; i += clients {
				names[i] = "q" + strconv.Itoa(i)
				c.must(declareQuorum(channels[i%nodes], names[i]))
			}
		})
	}
	declaring.Wait()
	return names
}

// await polls until done, for at most limit.
func (c *cluster) await(what string, limit time.Duration, done func() bool) {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.must(fmt.Errorf("gave up waiting for %s after %s", what, limit))
		}
	}
}
