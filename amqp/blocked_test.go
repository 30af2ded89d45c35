package amqp

import (
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/cluster/alarm"
	"github.com/warrenmq/warren/session/connstats"
)

var (
	plenty      = &alarm.Usage{}
	lowOnDisk   = &alarm.Usage{DiskFreeLimit: 1}
	lowOnMemory = &alarm.Usage{MemoryUsed: 1}
)

func (n *testNode) awaitAlarms(t *testing.T, want ...alarm.Alarm) {
	t.Helper()
	eventually(t, "the node knows of the alarms", func() bool { return slices.Equal(n.Config.Alarms.Raised(), want) })
}

func (n *testNode) state(c *client) string {
	name := c.socket.LocalAddr().String() + " -> " + n.addr
	for _, found := range n.Connections(connstats.Query{Name: &name}) {
		return found.State
	}
	return "gone"
}

func (c *client) expectBlocked(reason string) {
	c.t.Helper()
	if m := receive[*wire.ConnectionBlocked](c); m.Reason != reason {
		c.t.Fatalf("blocked as %q, want %q", m.Reason, reason)
	}
}

func TestPublishersStayBlockedUntilEveryAlarmClears(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	n := nodes[0]
	publisher, consumer := n.dial(t), n.dial(t)
	publisher.fill("q", nil, "before")
	call[*wire.ConfirmSelectOk](publisher, 1, &wire.ConfirmSelect{})

	nodes[1].Usage.Store(lowOnDisk)
	nodes[2].Usage.Store(lowOnDisk)
	n.awaitAlarms(t, alarm.Alarm{Node: "node1", Resource: alarm.Disk}, alarm.Alarm{Node: "node2", Resource: alarm.Disk})
	publisher.publish("q", "during")
	publisher.expectBlocked("low on disk")

	call[*wire.BasicConsumeOk](consumer, 2, &wire.BasicConsume{Queue: "q"})
	consumer.send(2, &wire.BasicAck{DeliveryTag: consumer.expectDelivery("before")})

	nodes[1].Usage.Store(plenty)
	n.awaitAlarms(t, alarm.Alarm{Node: "node2", Resource: alarm.Disk})
	consumer.awaitCounts("q", 0, 1)
	if p, c := n.state(publisher), n.state(consumer); p != connstats.Blocked || c != connstats.Blocking {
		t.Fatalf("with one alarm left the publisher is %s and the consumer %s", p, c)
	}

	nodes[2].Usage.Store(plenty)
	receive[*wire.ConnectionUnblocked](publisher)
	receive[*wire.BasicAck](publisher)
	consumer.expectDelivery("during")

	// A node that dies with its alarm on does not block the others for good.
	nodes[2].Usage.Store(lowOnMemory)
	n.awaitAlarms(t, alarm.Alarm{Node: "node2", Resource: alarm.Memory})
	publisher.publish("q", "after")
	publisher.expectBlocked("low on memory")
	nodes[2].stop()
	receive[*wire.ConnectionUnblocked](publisher)
	consumer.expectDelivery("after")
}

// flood writes until the node has stopped reading.
func (c *client) flood(frames []byte) {
	c.t.Helper()
	for written := 0; ; written += len(frames) {
		must(c.t, c.socket.SetWriteDeadline(time.Now().Add(time.Second)))
		if _, err := c.socket.Write(frames); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		} else if err != nil || written > 128<<20 { // far more than the kernel's buffers
			c.t.Fatalf("wrote %d bytes: %v", written, err)
		}
	}
}

func TestBlockedPublisherThatDiesIsNoticed(t *testing.T) {
	n := single(t)
	observer := n.dial(t)
	observer.fill("q", nil, "1", "2", "3", "4")
	beating := wire.ConnectionTuneOk{FrameMax: wire.MaxFrameMax, Heartbeat: 2}
	n.Usage.Store(lowOnDisk)
	n.awaitAlarms(t, alarm.Alarm{Node: "node0", Resource: alarm.Disk})
	block := func(c *client) *client {
		call[*wire.BasicGetOk](c, 1, &wire.BasicGet{Queue: "q"})
		c.content()
		c.publish("q", "never taken")
		c.expectBlocked("low on disk")
		return c
	}

	must(t, block(n.dial(t)).socket.Close())
	// This one's close cannot arrive, as it stands behind all that was not read.
	full := block(n.dial(t))
	full.flood(full.publishing(1, "q", false, noProperties, strings.Repeat("m", 100_000)))
	must(t, full.socket.(*net.TCPConn).Close())
	alive := block(n.dialTuned(t, beating))
	block(n.dialTuned(t, beating)) // and falls silent

	eventually(t, "the dead have given their messages back", func() bool {
		alive.write(wire.AppendHeartbeat(nil))
		return call[*wire.QueueDeclareOk](observer, 1, &wire.QueueDeclare{Queue: "q", Passive: true}).Messages == 3
	})
	n.Usage.Store(plenty)
	receive[*wire.ConnectionUnblocked](alive)
	observer.awaitCounts("q", 4, 0)
}
