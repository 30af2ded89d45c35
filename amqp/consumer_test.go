package amqp

import (
	"encoding/base64"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

func ackTimeout(timeout time.Duration) field.Table {
	return field.Table{{Name: "x-consumer-timeout", Value: field.Int(timeout.Milliseconds())}}
}

func property(id message.Property, value string) []byte {
	var p message.Properties
	p.Set(id, []byte(value))
	return p.Append(nil)
}

func TestAckTimeoutCountsFromTheOldestUnacked(t *testing.T) {
	const timeout = time.Second
	c := single(t).dial(t)
	c.fill("q", ackTimeout(timeout), "acked")
	call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: "q"})
	first := c.expectDelivery("acked")
	time.Sleep(timeout / 10)
	start := time.Now()
	c.publish("q", "held")
	c.expectDelivery("held")
	c.send(2, &wire.BasicAck{DeliveryTag: first})
	c.expectChannelClose(reply.PreconditionFailed, "delivery acknowledgement on channel 2 timed out. Timeout value used: 1000 ms")
	if took := time.Since(start); took < timeout {
		t.Errorf("closed after %v", took)
	}
	c.awaitCounts("q", 1, 0)
}

func TestAckTimeoutFreesWhatWasNeverWritten(t *testing.T) {
	n := single(t)
	other, stuck := n.dial(t), n.dial(t)
	other.fill("q", ackTimeout(time.Second))
	other.fill("flood", nil, slices.Repeat([]string{strings.Repeat("m", messageLimit)}, 4)...)
	// With small socket buffers, the first of those messages cannot be written.
	for _, socket := range n.listener.open() {
		must(t, socket.SetWriteBuffer(16<<10))
	}
	must(t, stuck.socket.(*net.TCPConn).SetReadBuffer(16<<10))
	call[*wire.BasicConsumeOk](stuck, 2, &wire.BasicConsume{Queue: "q"})
	call[*wire.BasicConsumeOk](stuck, 1, &wire.BasicConsume{Queue: "flood", NoAck: true})
	receive[*wire.BasicDeliver](stuck) // the writer is now in a write that cannot end
	other.publish("q", "m")
	other.awaitCounts("q", 1, 0)
	if call[*wire.BasicGetOk](other, 1, &wire.BasicGet{Queue: "q"}).Redelivered {
		t.Error("a message that was never written is flagged")
	}
}

func TestPropertiesThatFitNoFrameStayInTheirQueue(t *testing.T) {
	n := single(t)
	wide := n.dial(t)
	wide.fill("q", nil)
	var p message.Properties
	p.SetHeaders(field.Table{{Name: "history", Value: field.String(strings.Repeat("h", wire.MinFrameMax))}})
	wide.write(wide.publishing(1, "q", false, p.Append(nil), "m"))
	wide.awaitCounts("q", 1, 0)

	for _, noAck := range []bool{false, true} {
		narrow := n.dialTuned(t, wire.ConnectionTuneOk{FrameMax: wire.MinFrameMax})
		call[*wire.BasicConsumeOk](narrow, 1, &wire.BasicConsume{Queue: "q", NoAck: noAck})
		narrow.expectChannelClose(reply.PreconditionFailed, "frame_max is 4096")
		wide.awaitCounts("q", 1, 0)
		narrow.send(2, &wire.BasicGet{Queue: "q", NoAck: noAck})
		narrow.expectChannelClose(reply.PreconditionFailed, "frame_max is 4096")
		wide.awaitCounts("q", 1, 0)
	}
	if call[*wire.BasicGetOk](wide, 1, &wire.BasicGet{Queue: "q"}).Redelivered {
		t.Error("a message that was never written is flagged")
	}
}

func TestFullChannelDrawsNothingFromOtherQueues(t *testing.T) {
	n := single(t)
	c, other := n.dial(t), n.dial(t)
	c.fill("a", nil, "a1")
	c.fill("b", nil, "b1", "b2")
	call[*wire.BasicQosOk](c, 1, &wire.BasicQos{PrefetchCount: 1, Global: true})
	call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "a"})
	tag := c.expectDelivery("a1")
	call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "b"})
	other.awaitCounts("b", 2, 1)

	c.send(1, &wire.BasicAck{DeliveryTag: tag})
	c.expectDelivery("b1")
	c.awaitCounts("a", 0, 1) // behind the lowered prefetch on a's lane
	c.publish("a", "a2")
	other.awaitCounts("a", 1, 1)
	other.awaitCounts("b", 1, 1)
}

func TestSharedPrefetchHoldsAndKeepsEachQueuesOrder(t *testing.T) {
	const each, limit = 40, 3
	c := single(t).dial(t)
	queues, next := []string{"a", "b", "c"}, map[string]int{}
	var bodies []string
	for i := range each {
		bodies = append(bodies, strconv.Itoa(i))
	}
	for _, q := range queues {
		c.fill(q, nil, bodies...)
	}
	call[*wire.BasicQosOk](c, 1, &wire.BasicQos{PrefetchCount: limit, Global: true})
	for _, q := range queues {
		c.send(1, &wire.BasicConsume{Queue: q, Tag: q, NoWait: true})
	}
	for tag := uint64(1); tag <= each*3; tag++ {
		q := receive[*wire.BasicDeliver](c).ConsumerTag
		c.expectBody(bodies[next[q]])
		next[q]++
		if tag >= limit {
			c.ping(1)
			c.send(1, &wire.BasicAck{DeliveryTag: tag - limit + 1})
		}
	}
}

func TestTransactionHoldsReturnsUntilItsCommit(t *testing.T) {
	c := single(t).dial(t)
	call[*wire.TxSelectOk](c, 1, &wire.TxSelect{})
	c.write(c.publishing(1, "nowhere", true, noProperties, "rolled back"))
	call[*wire.TxRollbackOk](c, 1, &wire.TxRollback{})
	c.write(c.publishing(1, "nowhere", true, noProperties, "committed"))
	c.ping(1)
	call[*wire.BasicReturn](c, 1, &wire.TxCommit{})
	c.expectBody("committed")
	receive[*wire.TxCommitOk](c)
}

// replyAddress starts a direct reply-to consumer, and learns its address from a returned request.
func (c *client) replyAddress() string {
	call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: session.ReplyQueue, Tag: "replies", NoAck: true})
	c.write(c.publishing(1, "nowhere", true, property(message.ReplyTo, session.ReplyQueue), ""))
	receive[*wire.BasicReturn](c)
	properties, _ := c.content()
	var p message.Properties
	must(c.t, p.Parse(properties))
	return string(p.Get(message.ReplyTo))
}

func TestDirectReplyNeedsALiveAddress(t *testing.T) {
	n := single(t)
	requester, responder := n.dial(t), n.dial(t)
	name := requester.replyAddress()
	responder.write(responder.publishing(1, name, true, noProperties, "reply"))
	requester.expectDelivery("reply")

	// An address holds a node, its incarnation and a token, in 8, 8 and 16 bytes.
	const inNode, inToken = 7, 31
	altered := func(offset int) string {
		const prefix = session.ReplyQueue + "."
		address, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(name, prefix))
		must(t, err)
		address[offset]++
		return prefix + base64.RawURLEncoding.EncodeToString(address)
	}
	expectReturn := func(key string) {
		responder.write(responder.publishing(1, key, true, noProperties, "stray"))
		receive[*wire.BasicReturn](responder)
		responder.expectBody("stray")
	}
	expectReturn(altered(inToken))
	expectReturn(altered(inNode))
	expectReturn(session.ReplyQueue + ".malformed")
	call[*wire.BasicCancelOk](requester, 1, &wire.BasicCancel{Tag: "replies"})
	expectReturn(name)
	if dropped := n.Totals().DroppedReplies; dropped != 4 {
		t.Errorf("%d drops were counted", dropped)
	}
}

func TestDirectRepliesToAClientThatDoesNotReadAreDropped(t *testing.T) {
	n := single(t)
	requester, responder := n.dial(t), n.dial(t)
	name, body := requester.replyAddress(), strings.Repeat("m", messageLimit)
	for sent := 0; n.Totals().DroppedReplies == 0; sent++ {
		if sent > 128 {
			t.Fatal("128 MiB wait for the requester")
		}
		responder.publish(name, body)
		responder.ping(1)
	}
}

func TestAcksBeforeABadOneCount(t *testing.T) {
	c := single(t).dial(t)
	c.fill("q", nil, "1", "2", "3")
	call[*wire.BasicConsumeOk](c, 2, &wire.BasicConsume{Queue: "q"})
	first, second, third := c.expectDelivery("1"), c.expectDelivery("2"), c.expectDelivery("3")
	c.send(2, &wire.BasicAck{DeliveryTag: third}, &wire.BasicAck{DeliveryTag: first}, &wire.BasicAck{DeliveryTag: third},
		&wire.BasicAck{DeliveryTag: second})
	c.expectChannelClose(reply.PreconditionFailed, "unknown delivery tag 3")
	c.awaitCounts("q", 1, 0)
	call[*wire.BasicGetOk](c, 1, &wire.BasicGet{Queue: "q"})
	c.expectBody("2")
}

// Three times the window between two nodes passes, so the receipts must have opened it again.
func TestDirectRepliesBetweenNodesOutlastTheirWindow(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3)
	requester, responder := nodes[0].dial(t), nodes[1].dial(t)
	name, body := requester.replyAddress(), strings.Repeat("m", messageLimit)
	eventually(t, "the nodes are linked", func() bool { return nodes[1].Config.Node.Peers.Peer(nodes[0].Config.Node.ID()).Alive })
	for range 96 {
		responder.publish(name, body)
		requester.expectDelivery(body)
	}
}
