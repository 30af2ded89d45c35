//go:build unix

package main

import (
	"fmt"
	"log"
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
	// portOffset is added to the usual ports, so that a broker which is running already is no obstacle.
	portOffset = 200
	mib        = 1 << 20
)

var scripts = map[string]string{"rabbitmq": "rabbitmq-reference", "warren": "warren-cluster"}

// A cluster is three broker processes, driven through one of the scripts in tools/.
type cluster struct {
	broker, script, dir string
	urls                []string
	stop                func()
}

func startCluster(broker string) *cluster {
	dir, err := os.MkdirTemp("", "yardstick-")
	if err != nil {
		log.Fatal(err)
	}
	c := &cluster{broker: broker, script: filepath.Join(*tools, scripts[broker]), dir: dir}
	c.stop = sync.OnceFunc(func() {
		_ = exec.Command(c.script, "down", dir).Run()
		_ = os.RemoveAll(dir)
	})
	c.up()
	return c
}

// up starts all nodes, and returns when they are ready.
func (c *cluster) up() {
	c.urls = strings.Fields(c.run("up", c.dir, strconv.Itoa(nodes), strconv.Itoa(portOffset)))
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
	cmd := exec.Command(c.script, args...)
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
func (c *cluster) declare(count int) []string { return c.declareBy(1, count) }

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
				_, err := channels[i%nodes].QueueDeclare(names[i], true, false, false, false, amqp.Table{
					"x-queue-type": "quorum", "x-queue-leader-locator": "client-local", "x-quorum-initial-group-size": nodes,
				})
				c.must(err)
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
