//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	. "github.com/warrenmq/warren/e2e/internal/harness"
	"github.com/warrenmq/warren/e2e/internal/testcluster"
)

// bulk is the size of the messages that move the log on.
const bulk = 256 * kib

// forceLeadership leaves node 2 as the only survivor with the whole log of f's
// queue, so that it must lead and read every body from its own disk.
func forceLeadership(e *Env, c *testcluster.Cluster, f *flow) {
	c.Nodes[1].Kill()
	f.fill(e.Chan(2), 1)
	c.Nodes[0].Kill()
	c.Nodes[1].Start()
}

func TestFollowerCatchesUpAfterTheLogMovedOn(t *testing.T) {
	e, c := own(t)
	in, out := e.Chan(0), e.Chan(1)
	backlog, traffic := newFlow(e, in.Queue(nil), 16*kib), newFlow(e, in.Queue(nil), bulk)
	backlog.fill(in, 100)
	c.Nodes[2].Kill()

	backlog.pass(in, out, 500)
	for range 4 { // the backlog ends up spread over segments that are otherwise dead
		backlog.fill(in, 500)
		traffic.pass(in, out, 80*mib/bulk)
	}

	c.Nodes[2].Start()
	forceLeadership(e, c, backlog)
	backlog.consume(e.Chan(2))
	backlog.finish()
	traffic.pass(e.Chan(1), e.Chan(2), 10)
}

func TestFrozenFollowerStallsNobody(t *testing.T) {
	e, c := own(t)
	in, out := e.Chan(0), e.Chan(1)
	f := newFlow(e, in.Queue(nil), bulk)
	f.pass(in, out, 10)
	c.Nodes[2].Freeze()

	f.pass(in, out, 320*mib/bulk)
	for _, n := range c.Nodes[:2] {
		heap := n.HeapBytes()
		e.True(heap < 192*mib, "%s holds %d MiB after 320 MiB went past a frozen peer", n.Name, heap/mib)
	}
	f.fill(in, 40)

	c.Nodes[2].Thaw()
	forceLeadership(e, c, f)
	f.consume(e.Chan(2))
	f.finish()
}

var heldMiB = flag.Int("held-mib", 512, "how many MiB pass the held message in TestHeldMessagePinsNoDisk")

// Node 1 is frozen for the last third of the traffic, and until the others have settled.
func TestHeldMessagePinsNoDisk(t *testing.T) {
	t.Parallel()
	const allowance = 256 * mib
	e, c := own(t)
	in, holder := e.Chan(0), e.Chan(2)
	q := in.Queue(nil)
	in.Pub("", q, "held")
	holder.Prefetch(1).Sub(q, nil).Gets("held")
	closed := holder.NotifyClose(make(chan *amqp.Error, 1))
	defer func() {
		if t.Failed() && len(closed) > 0 {
			t.Log("the holder's channel was closed:", <-closed)
		}
	}()

	f, out, third := newFlow(e, q, bulk), e.Chan(2), *heldMiB*mib/bulk/3
	f.pass(in, out, 2*third)
	c.Nodes[1].Freeze()
	f.pass(in, out, third)
	ended := time.Now()
	settles := func(n *testcluster.Node) {
		var used int64
		n.Await("its disk use is within the allowance", func() error {
			used = n.DiskBytes()
			if used > allowance {
				return fmt.Errorf("it uses %d MiB", used/mib)
			}
			return nil
		})
		t.Logf("%s uses %d MiB, %v after the traffic", n.Name, used/mib, time.Since(ended).Round(100*time.Millisecond))
	}
	settles(c.Nodes[0])
	settles(c.Nodes[2])
	c.Nodes[1].Thaw()
	settles(c.Nodes[1])

	c.Kill()
	c.Start()
	e.True(e.Chan(1).Prefetch(1).Sub(q, nil).Gets("held")[0].Redelivered, "the held message is not flagged")
}

func TestStreamIsReadBackAfterARestart(t *testing.T) {
	const entries = 3000
	e, c := own(t)
	ch := e.Chan(0)
	q := ch.Queue(Table{"x-queue-type": "stream"})
	for offset := range entries {
		ch.Pub("", q, strconv.Itoa(offset)) // one at a time, so that each is a log entry
	}

	c.Kill()
	c.Start()

	e.Chan(1).Pub("", q, strconv.Itoa(entries))
	for node, first := range []int{0, 1234, entries - 1} {
		reader := e.Chan(node).Prefetch(500).Sub(q, Table{"x-stream-offset": int64(first)})
		for offset := first; offset <= entries; offset++ {
			d := reader.Gets(strconv.Itoa(offset))[0]
			e.Equal("x-stream-offset", d.Headers["x-stream-offset"], int64(offset))
			e.Must(d.Ack(false))
		}
	}
}

func TestLengthLimitsTrimWithFlatMemory(t *testing.T) {
	e, c := own(t)
	ch := e.Chan(0)

	short := newFlow(e, ch.Queue(Table{"x-max-length": 10}), 4*kib)
	short.fill(ch, 40_000)
	ch.WaitCounts(short.queue, 10, 0)
	for _, n := range c.Nodes {
		heap := n.HeapBytes()
		e.True(heap < 128*mib, "%s holds %d MiB for ten messages", n.Name, heap/mib)
	}
	short.received.Store(40_000 - 10)
	short.consume(ch)
	short.finish()

	// One publish pushes out tens of thousands.
	small := newFlow(e, ch.Queue(Table{"x-max-length-bytes": mib}), 16)
	small.fill(ch, 30_000)
	ch.WaitCounts(small.queue, 30_000, 0)
	e.True(ch.Offer("", small.queue, false, Msg{Body: make([]byte, mib)}), "the large message was nacked")
	ch.WaitCounts(small.queue, 1, 0)
	e.Equal("size of the last message", len(ch.Take(small.queue).Body), mib)
}
