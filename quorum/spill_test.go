package quorum

import (
	"bytes"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/router"
)

var spillMessages = flag.Int("spill.messages", 100_000, "how many messages of 1 KiB a forgotten temporary queue gets")

// An alarmedNode has alarms that its test raises.
type alarmedNode struct {
	trioNode
	alarms *alarm.Monitor
	short  atomic.Bool // of both memory and disk
	log    string
}

func startAlarmedNodes(t *testing.T, count int) (nodes []*alarmedNode) {
	var join []string
	for i := range count {
		dir, n := t.TempDir(), &alarmedNode{log: filepath.Join(t.TempDir(), "log")}
		log, err := os.Create(n.log)
		succeed(t, err)
		logger := slog.New(slog.NewTextHandler(log, nil))
		node, err := cluster.Open(cluster.Config{
			Name: fmt.Sprint("node", i), DataDir: dir, RPCAddr: "127.0.0.1:0", GossipAddr: "127.0.0.1:0",
			Secret: "the secret of " + t.Name(), Join: join, BootstrapExpect: count, Logger: logger,
		})
		succeed(t, err)
		n.Service, err = Open(Config{Node: node, Router: router.Mount(node.Metadata, node.Features), DataDir: dir, Logger: logger})
		succeed(t, err)
		n.alarms, err = alarm.New(alarm.Config{Node: node, Weigh: n.Reports.Weigh, Logger: logger, Measure: func(alarm.State) (alarm.Usage, error) {
			if n.short.Load() {
				return alarm.Usage{MemoryUsed: 1, DiskFreeLimit: 1}, nil
			}
			return alarm.Usage{}, nil
		}})
		succeed(t, err)
		t.Cleanup(func() {
			for _, stop := range []func() error{n.alarms.Close, n.Close, node.Close, log.Close} {
				succeed(t, stop())
			}
		})
		succeed(t, node.Start())
		n.Start()
		n.alarms.Start()
		nodes, join = append(nodes, n), []string{node.GossipAddr()}
	}
	for _, n := range nodes {
		waitUntil(t, "a node is ready", func() bool {
			return len(n.node.Members.List()) == count && n.node.Metadata.Leased() && n.Readiness.Ready()
		})
	}
	return nodes
}

func (n *alarmedNode) logged(text string) bool {
	log, _ := os.ReadFile(n.log)
	return bytes.Contains(log, []byte(text))
}

func (n *alarmedNode) spillFiles() []string {
	names, _ := filepath.Glob(filepath.Join(n.node.Folder.SpillDir(), "*"))
	return names
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func kibibyte(number int) string { return fmt.Sprintf("%-1024d", number) }

func (c *trioClient) temporary(name string, messages int) *router.Queue {
	q := c.declared(router.QueueDeclaration{Name: name})
	for i := range messages {
		c.send(q, kibibyte(i))
	}
	c.confirmed()
	return q
}

// It is not parallel, since it measures the whole heap.
func TestAForgottenTemporaryQueueSpillsToDisk(t *testing.T) {
	n := startAlarmedNodes(t, 1)[0]
	c, before := n.connect(t), liveHeap()
	q := c.temporary("forgotten", *spillMessages)
	grown := liveHeap() - before
	t.Logf("%d messages take %d MiB of memory and %d files", *spillMessages, grown>>20, len(n.spillFiles()))
	if grown > 48<<20 {
		t.Fatalf("the heap has grown by %d MiB", grown>>20)
	}

	count := 0
	succeed(t, exportWhole(c.ctx, c.client, q, func(m Stored) error {
		if string(m.Message.Body) != kibibyte(count) {
			return fmt.Errorf("message %d is %.20q", count, m.Message.Body)
		}
		count++
		return nil
	}))
	if count != *spillMessages {
		t.Fatalf("%d messages are left", count)
	}

	// What the disk loses is counted and logged, and does not hold up the rest.
	file, err := os.OpenFile(n.spillFiles()[0], os.O_WRONLY, 0)
	succeed(t, err)
	_, err = file.WriteAt(make([]byte, 16), 0)
	succeed(t, err)
	succeed(t, file.Close())
	var first Delivery
	for ok := false; !ok; {
		first, _, ok, err = c.Get(c.ctx, q, false)
		succeed(t, err)
	}
	report, _ := n.Reports.Of(q.ID)
	if lost := int(report.Dropped["damaged"]); lost == 0 || string(first.Message.Body) != kibibyte(lost) || !n.logged("a message is lost") {
		t.Errorf("%d messages count as lost, and the first is %.20q", lost, first.Message.Body)
	}

	succeed(t, n.router.RemoveQueues(c.ctx, q.ID))
	waitUntil(t, "the files are gone", func() bool { return len(n.spillFiles()) == 0 })
}

func TestAnAlarmNamesTheHeaviestQueuesOnEveryNode(t *testing.T) {
	t.Parallel()
	nodes := startAlarmedNodes(t, 2)
	c := nodes[0].connect(t)
	for i := range 7 {
		c.temporary(fmt.Sprint("temporary", i), 10*i)
	}
	durable := c.queue("durable")
	c.fill(durable, 100)
	memory, disk := alarm.Alarm{Node: "node0", Resource: alarm.Memory}, alarm.Alarm{Node: "node0", Resource: alarm.Disk}
	names := func(n *alarmedNode, a alarm.Alarm) (text string) {
		for _, q := range n.alarms.Heaviest(a) {
			text += fmt.Sprintf("%s:%d ", strings.TrimPrefix(q.Name, t.Name()), q.Messages)
		}
		return text
	}

	nodes[0].short.Store(true)
	for _, n := range nodes {
		waitUntil(t, "the alarms name queues", func() bool {
			return names(n, memory) == "temporary6:60 temporary5:50 temporary4:40 temporary3:30 temporary2:20 " && names(n, disk) == "durable:100 "
		})
		if !n.logged("temporary6") {
			t.Error("the log does not name the heaviest queue")
		}
	}
	nodes[0].short.Store(false)
	for _, n := range nodes {
		waitUntil(t, "the names go with the alarms", func() bool { return names(n, memory)+names(n, disk) == "" })
	}
}
