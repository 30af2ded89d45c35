package amqp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

// memoryInUse is for tests that are not parallel.
func memoryInUse() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}

func (c *client) expectHangUp() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c.socket); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("the node never hung up")
	}
}

func TestHandshakeHasOneDeadline(t *testing.T) {
	n := singleAdjusted(t, func(c *session.Config) { c.HandshakeTimeout = 2 * time.Second })
	silent, busy := n.socket(t), n.greeted(t)
	eventually(t, "a client that sends only heartbeats is cut off", func() bool {
		_, err := busy.socket.Write(wire.AppendHeartbeat(nil))
		return err != nil
	})
	silent.expectHangUp()
}

func TestUnfinishedHandshakesCannotKeepClientsOut(t *testing.T) {
	const minHandshakes = 16
	n := singleAdjusted(t, func(c *session.Config) { c.MaxConnections, c.HandshakeTimeout = 2*minHandshakes, time.Hour })
	for range minHandshakes + 10 {
		n.socket(t)
	}
	n.dial(t).ping(1)
	eventually(t, "the handshakes are bounded", func() bool { return n.connectionCount() <= minHandshakes+1 })
}

func TestLargeHandshakeFrameIsRefusedAtItsHeader(t *testing.T) {
	c := single(t).greeted(t)
	c.write(binary.BigEndian.AppendUint32([]byte{byte(wire.FrameMethod), 0, 0}, 2*handshakeFrameMax))
	c.expectConnectionClose(reply.FrameError, "")
}

func TestThousandsOfChannels(t *testing.T) {
	n := startCluster(t, 1)[0]
	c := n.dial(t)
	before := memoryInUse()
	var opens []byte
	for number := uint16(3); number <= DefaultChannelMax; number++ {
		opens = wire.Append(opens, number, &wire.ChannelOpen{})
	}
	c.write(opens)
	for range DefaultChannelMax - 2 {
		receive[*wire.ChannelOpenOk](c)
	}
	if each := (memoryInUse() - before) / DefaultChannelMax; each > 2<<10 {
		t.Errorf("an idle channel holds %d bytes", each)
	}
	c.send(DefaultChannelMax+1, &wire.ChannelOpen{})
	c.expectConnectionClose(reply.NotAllowed, "channel_max (2047)")
	if totals := n.Totals(); totals.Channels != 0 || totals.Churn.ChannelsClosed != DefaultChannelMax {
		t.Errorf("afterwards: %+v", totals)
	}
}

func TestConsumersAreBounded(t *testing.T) {
	c := singleAdjusted(t, func(c *session.Config) { c.MaxConsumers = 1 }).dial(t)
	c.fill("q", nil)
	call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "q", Tag: "a"})
	call[*wire.BasicCancelOk](c, 1, &wire.BasicCancel{Tag: "a"})
	call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "q"})
	call[*wire.ChannelCloseOk](c, 1, &wire.ChannelClose{})
	call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: "q"})
	c.send(2, &wire.BasicConsume{Queue: "q"})
	c.expectConnectionClose(reply.NotAllowed, "consumers per connection")
}

func TestTransactionsShareTheConnectionsLimit(t *testing.T) {
	c := singleAdjusted(t, func(c *session.Config) { c.MaxTransactionBytes = 1500 }).dial(t)
	c.fill("q", nil)
	publish := func(channel uint16) {
		c.write(c.publishing(channel, "q", false, noProperties, strings.Repeat("m", 1000)))
	}
	call[*wire.TxSelectOk](c, 1, &wire.TxSelect{})
	call[*wire.TxSelectOk](c, 2, &wire.TxSelect{})
	publish(1)
	call[*wire.TxCommitOk](c, 1, &wire.TxCommit{})
	publish(1)
	call[*wire.TxRollbackOk](c, 1, &wire.TxRollback{})
	publish(1)
	c.ping(1)
	publish(2)
	c.expectChannelClose(reply.PreconditionFailed, "the open transactions on this connection exceed")
	c.send(2, &wire.ChannelCloseOk{})
	call[*wire.TxCommitOk](c, 1, &wire.TxCommit{})
	publish(1)
	call[*wire.TxCommitOk](c, 1, &wire.TxCommit{})
	c.awaitCounts("q", 3, 0)
}

// nested returns a table, with its length, that is as deep as fits into the size.
func nested(size int) (table []byte) {
	const levelBytes = 6
	for depth := size / levelBytes; depth > 0; depth-- {
		table = append(binary.BigEndian.AppendUint32(table, uint32(depth*levelBytes)), 0, 'F')
	}
	return append(table, 0, 0, 0, 0)
}

// deepened replaces the one empty table of a method's frame, which starts at the offset, with a deep one.
func deepened(frame []byte, offset, size int) []byte {
	frame = bytes.Join([][]byte{frame[:offset], nested(size), frame[offset+4:]}, nil)
	binary.BigEndian.PutUint32(frame[3:], uint32(len(frame)-wire.FrameOverhead))
	return frame
}

func TestVeryDeepTables(t *testing.T) {
	n := single(t)
	const tooDeep = "nested more than 64 deep"

	c := n.greeted(t)
	c.write(deepened(wire.Append(nil, 0, &wire.ConnectionStartOk{Mechanism: "PLAIN"}), 11, 8000))
	c.expectConnectionClose(reply.FrameError, tooDeep)

	c = n.greeted(t)
	c.send(0, &wire.ConnectionStartOk{Mechanism: "AMQPLAIN", Response: string(nested(8000)[4:])})
	c.expectConnectionClose(reply.SyntaxError, "AMQPLAIN")

	c = n.dial(t)
	declare := wire.Append(nil, 1, &wire.QueueDeclare{Queue: "q"})
	c.write(deepened(declare, len(declare)-5, 120_000))
	c.expectConnectionClose(reply.FrameError, tooDeep)

	c = n.dial(t)
	c.write(c.publishing(1, "q", false, append([]byte{0x20, 0}, nested(120_000)...), "m"))
	c.expectConnectionClose(reply.FrameError, tooDeep)

	var deepest field.Table
	for range field.MaxDepth - 1 {
		deepest = field.Table{{Name: "t", Value: field.Nested(deepest)}}
	}
	n.dial(t).fill("q", deepest, "the limit itself is allowed")
}

func TestClientThatNeverReadsItsRepliesIsDropped(t *testing.T) {
	n := singleAdjusted(t, func(c *session.Config) { c.UnreadTimeout = 100 * time.Millisecond })
	c := n.dial(t)
	frames := c.publishing(1, "nowhere", true, noProperties, strings.Repeat("m", 100_000))
	var err error
	for err == nil {
		_, err = c.socket.Write(frames)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the node never hung up")
	}
	eventually(t, "the connection has ended", func() bool { return n.connectionCount() == 0 })
}

func TestConsumerThatNeverReadsDrawsLittle(t *testing.T) {
	n := single(t)
	const count, size = 400, 100_000
	c, deaf := n.dial(t), n.dial(t)
	c.fill("q", nil)
	call[*wire.BasicConsumeOk](deaf, 1, &wire.BasicConsume{Queue: "q", NoAck: true})
	for range count {
		c.publish("q", strings.Repeat("m", size))
	}
	// Its credit and the kernel's buffers hold some. The rest is there for a consumer that reads.
	call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: "q", NoAck: true})
	for range count / 2 {
		receive[*wire.BasicDeliver](c)
		c.content()
	}
}
