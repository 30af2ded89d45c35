//go:build unix

package e2e

import (
	"archive/zip"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// firstCluster is the data folders of three nodes of the first release, which were killed at the same
// moment under load. Like the dataFolders, it is never written again.
const firstCluster = "testdata/cluster-1.zip"

var writeCluster = flag.String("write-cluster", "", "have TestEarlierClusterOpensWhole write this new `archive` and check it, in place of "+firstCluster)

// The archive has this file beside the folders. It holds a line for each load, with its name and how many
// of its operations the clients had seen succeed before the kill.
const answeredFile = "answered.txt"

// A load repeats a numbered operation until the nodes are killed.
type load struct {
	name string
	// start prepares the load, and returns its operation.
	start func(ch *Chan) func(number int) error
	// check is given how many operations had been answered. The next may have taken effect too.
	check func(e *Env, ch *Chan, answered int)
}

var loads = []load{
	publishingLoad(0), publishingLoad(1), publishingLoad(2),
	{"bindings", func(ch *Chan) func(int) error {
		ch.NamedQueue("bound", nil)
		return func(number int) error { return ch.QueueBind("bound", strconv.Itoa(number), "amq.direct", false, nil) }
	}, func(e *Env, ch *Chan, answered int) {
		for _, key := range Numbers(0, answered-1) {
			e.True(ch.Routes("amq.direct", key, nil), "binding %s of %d is lost", key, answered)
		}
	}},
}

// publishingLoad confirms one message after another, to a queue whose first ten are delivered and not acked.
func publishingLoad(number int) load {
	const unacked = 10
	queue := "published-" + strconv.Itoa(number)
	return load{queue, func(ch *Chan) func(int) error {
		ch.Pub("", ch.NamedQueue(queue, Table{"x-queue-type": "quorum"}), slices.Repeat([]string{"unacked"}, unacked)...)
		ch.Conn.Chan().Prefetch(unacked).Sub(queue, nil).Gets(slices.Repeat([]string{"unacked"}, unacked)...)
		return func(number int) error {
			confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, Text(strconv.Itoa(number)))
			if err == nil && !confirm.Wait() {
				return amqp.ErrClosed
			}
			return err
		}
	}, func(e *Env, ch *Chan, answered int) {
		ch.Pub("", queue, "new")
		consumer := ch.Prefetch(0).Sub(queue, nil)
		for _, d := range consumer.Gets(slices.Repeat([]string{"unacked"}, unacked)...) {
			e.True(d.Redelivered, "an unacked message is not flagged")
		}
		consumer.Gets(Numbers(0, answered-1)...)
		next := string(consumer.Next().Body)
		if next == strconv.Itoa(answered) {
			next = string(consumer.Next().Body)
		}
		e.Equal("the message after the confirmed ones", next, "new")
	}}
}

// The nodes have other addresses than those that wrote the folders, and find each other by --join.
func TestEarlierClusterOpensWhole(t *testing.T) {
	name := firstCluster
	if *writeCluster != "" {
		name = *writeCluster
		t.Run("write", func(t *testing.T) { writeClusterFolders(t, name) })
	}
	t.Parallel()
	c := testcluster.New(t, 3)
	e := On(t, c.URLs())
	archive, err := zip.OpenReader(name)
	e.Must(err)
	defer archive.Close()
	for _, node := range c.Nodes {
		folder, err := fs.Sub(archive, node.Name)
		e.Must(err)
		e.Must(os.CopyFS(node.DataDir, folder))
	}
	c.Start()

	for i, vhost := range []string{snapshotted, logged} {
		checkStock(t, c.Nodes[i+1], vhost, archive.File[0].Modified)
	}
	for _, node := range c.Nodes {
		checkUndamaged(e, node)
	}

	// What the new release has made of the folders must outlast another kill, and serve without one node.
	c.Kill()
	c.Start()
	c.Nodes[0].Kill()
	text, err := fs.ReadFile(archive, answeredFile)
	e.Must(err)
	for line := range strings.Lines(string(text)) {
		var name string
		var answered int
		e.Must(Err(fmt.Sscan(line, &name, &answered)))
		t.Run(name, func(t *testing.T) {
			load := loads[slices.IndexFunc(loads, func(l load) bool { return l.name == name })]
			e := On(t, c.URLs())
			load.check(e, e.Chan(1), answered)
		})
	}
	e.Chan(2).Queue(nil)
	for _, node := range c.Nodes[1:] {
		e.Equal(node.Name+"'s damaged metadata", node.Metric(`warren_damage_found_total{part="metadata"}`), 0.0)
	}
}

func writeClusterFolders(t *testing.T, name string) {
	// Enough for the metadata's log to be compacted after a snapshot, and for the loads to be under way.
	const changesBeforeSnapshot, answersBeforeKill = 1100, 200
	useWritingBinary(t)
	c := testcluster.Start(t, 3)
	root := stockIn(t, c.Nodes[0], "")

	fillStock(t, c.Nodes[0], snapshotted)
	for number := range changesBeforeSnapshot {
		root.call("PUT global-parameters/filler", fmt.Sprintf(`{"value": %d}`, number))
	}
	root.forceMetadataSnapshot()
	fillStock(t, c.Nodes[1], logged)

	e := On(t, c.URLs())
	answered := make([]atomic.Int64, len(loads))
	var running sync.WaitGroup
	var operations []func(int) error
	for i, load := range loads {
		operations = append(operations, load.start(e.Chan(i%len(c.Nodes))))
	}
	for i, operation := range operations {
		running.Go(func() {
			for operation(int(answered[i].Load())) == nil {
				answered[i].Add(1)
			}
		})
	}
	for i, load := range loads {
		c.Nodes[0].Await("the load "+load.name+" has run", func() error {
			if count := answered[i].Load(); count < answersBeforeKill {
				return fmt.Errorf("it has had %d answers", count)
			}
			return nil
		})
	}
	c.Kill()
	running.Wait()

	var text []byte
	for i, load := range loads {
		text = fmt.Appendln(text, load.name, answered[i].Load())
	}
	dir := filepath.Dir(c.Nodes[0].DataDir)
	e.Must(os.WriteFile(filepath.Join(dir, answeredFile), text, 0o600))
	writeArchive(e, name, dir, c.Nodes)
}
