package amqp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

func TestNodeWithoutLeaseRefusesClearly(t *testing.T) {
	t.Parallel()
	n := startAdjusted(t, "lonely", 3, func(c *session.Config) { c.ServiceTimeout = 200 * time.Millisecond })
	c := n.tuned(t, wire.ConnectionTuneOk{FrameMax: wire.MinFrameMax})
	c.expectConnectionClose(reply.ConnectionForced, "node 'lonely' is not in touch with a majority")
}

func TestShutdownConfirmsThenCloses(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	c.fill("q", nil)
	call[*wire.ConfirmSelectOk](c, 1, &wire.ConfirmSelect{})
	c.write(wire.Append(c.publishing(1, "q", false, noProperties, "m"), 0, &wire.ConnectionUpdateSecret{Secret: "s"}))
	confirmed := false
	for wire.MethodID(c.frame().Payload) == wire.BasicAckID {
		confirmed = true
	}
	go n.stop()
	if !confirmed {
		receive[*wire.BasicAck](c)
	}
	c.expectConnectionClose(reply.ConnectionForced, "shutdown")
}

func TestWithoutAMajority(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	n := nodes[0]
	waiting, leaving := n.dial(t), n.dial(t)
	paused := n.dialTuned(t, wire.ConnectionTuneOk{FrameMax: wire.MinFrameMax, Heartbeat: 1})
	beat := func() { paused.write(wire.AppendHeartbeat(nil)); time.Sleep(10 * time.Millisecond) }
	go nodes[1].stop()
	go nodes[2].stop()
	eventually(t, "the lease has ended", func() bool { beat(); return !n.Config.Node.Metadata.Leased() })

	// A publish pauses the reader, so the client's silence proves nothing.
	paused.publish("q", "m")
	silentSince := time.Now()

	// A method that waits holds up its own channel and no other.
	waiting.send(1, &wire.QueueDeclare{Queue: "q", Durable: true}, &wire.BasicQos{})
	waiting.ping(2)
	waiting.ping(2)

	// It ends with its connection.
	leaving.send(1, &wire.QueueDeclare{Queue: "q", Durable: true})
	must(t, leaving.socket.Close())
	eventually(t, "the lost connection has ended", func() bool { return n.connectionCount() == 2 })

	must(t, paused.socket.SetReadDeadline(silentSince.Add(3*time.Second)))
	if _, err := io.Copy(io.Discard, paused.socket); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the paused client was dropped: %v", err)
	}
}

func TestPublishesBehindASlowMethodOutliveTheSocket(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	const count = 3000 // more than the backlog holds
	data := wire.Append(nil, 1, &wire.QueueDeclare{Queue: "q", Durable: true, NoWait: true})
	c.write(append(data, bytes.Repeat(c.publishing(1, "q", false, noProperties, strings.Repeat("m", 2000)), count)...))
	must(t, c.socket.Close())
	eventually(t, "the connection has ended", func() bool { return n.connectionCount() == 0 })
	n.dial(t).awaitCounts("q", count, 0)
}

func TestChannelNumberIsReusedWithoutWaiting(t *testing.T) {
	c := single(t).dial(t)
	c.fill("q", nil, "m")
	c.send(1, &wire.ChannelClose{}, &wire.ChannelOpen{}, &wire.BasicGet{Queue: "q"})
	receive[*wire.ChannelCloseOk](c)
	receive[*wire.ChannelOpenOk](c)
	receive[*wire.BasicGetOk](c)
}

func TestOversizeMessageIsRefusedAtItsHeader(t *testing.T) {
	c := single(t).dial(t)
	c.write(wire.AppendHeader(wire.Append(nil, 1, &wire.BasicPublish{}), 1, 1<<63, noProperties))
	c.expectChannelClose(reply.PreconditionFailed, "message size 9223372036854775808 is larger than configured max size 1048576")
	c.send(1, &wire.ChannelCloseOk{})
	call[*wire.ChannelOpenOk](c, 1, &wire.ChannelOpen{})
}

func TestUnfinishedContentIsBounded(t *testing.T) {
	c := single(t).dial(t)
	body := strings.Repeat("m", messageLimit)
	for channel := uint16(3); channel < 3+partialMessages+1; channel++ {
		call[*wire.ChannelOpenOk](c, channel, &wire.ChannelOpen{})
		frames := c.publishing(channel, "q", false, noProperties, body)
		lastFrame := wire.FrameOverhead + len(body)%(c.frameMax-wire.FrameOverhead)
		c.write(frames[:len(frames)-lastFrame])
	}
	c.expectChannelClose(reply.ContentTooLarge, "unfinished messages")
	c.ping(1)
}

func TestClientThatReadsNoReturnsIsPaused(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	c.flood(c.publishing(1, "nowhere", true, noProperties, strings.Repeat("m", 100_000)))
	n.dial(t).fill("q", nil, "others are served")
	must(t, c.socket.Close())
	eventually(t, "the connection has ended", func() bool { return n.connectionCount() == 1 })
}

func TestIdleConnectionsHoldLittle(t *testing.T) {
	n := startCluster(t, 1)[0]
	const count = 50
	before, body := memoryInUse(), strings.Repeat("m", 100_000)
	for range count {
		c := n.dial(t)
		c.write(c.publishing(1, "nowhere", true, noProperties, body))
		receive[*wire.BasicReturn](c)
		c.expectBody(body)
		c.in.Shrink()
	}
	eventually(t, "a connection holds under 50 KiB, its client included", func() bool { return (memoryInUse()-before)/count < 50<<10 })
	t.Logf("%d bytes a connection", (memoryInUse()-before)/count)
}

// Valid frames in a random order, some of them damaged, must cost no more than their own connection.
func TestRandomFramesLoseNothing(t *testing.T) {
	n := single(t)
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	observer := n.dial(t)
	observer.fill("q", nil, "1", "2", "3", "4", "5")
	methods := []wire.Method{
		&wire.ChannelOpen{}, &wire.ChannelClose{}, &wire.ChannelCloseOk{}, &wire.ConfirmSelect{}, &wire.TxSelect{}, &wire.TxSelect{},
		&wire.TxCommit{}, &wire.TxRollback{}, &wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicQos{Global: true},
		&wire.BasicConsume{Queue: "q", Tag: "a"}, &wire.BasicConsume{Queue: "q"}, &wire.BasicConsume{Queue: session.ReplyQueue, NoAck: true},
		&wire.BasicCancel{Tag: "a"}, &wire.BasicGet{Queue: "q"}, &wire.BasicGet{Queue: "q"}, &wire.BasicRecover{Requeue: true},
		&wire.BasicNack{Multiple: true, Requeue: true}, &wire.BasicReject{DeliveryTag: 1, Requeue: true},
	}
	for range 100 {
		c := n.dial(t)
		var data []byte
		for range 20 {
			channel := uint16(1 + r.IntN(2))
			if r.IntN(5) > 0 {
				data = wire.Append(data, channel, methods[r.IntN(len(methods))])
				continue
			}
			frames := c.publishing(channel, "nowhere", true, noProperties, "body")
			if r.IntN(4) == 0 {
				frames[11+r.IntN(len(frames)-11)] = byte(r.Uint32())
			}
			data = append(data, frames...)
		}
		c.write(data)
		time.Sleep(time.Duration(r.IntN(10)) * time.Millisecond)
		must(t, c.socket.Close())
	}
	eventually(t, "the connections have ended", func() bool { return n.connectionCount() == 1 })
	observer.awaitCounts("q", 5, 0)
}
