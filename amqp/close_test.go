package amqp

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
)

// expectSilence fails if the node sends anything, or closes the socket, within a short while.
func (c *client) expectSilence() {
	c.t.Helper()
	must(c.t, c.socket.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	if err := c.in.Fill(c.socket); !errors.Is(err, os.ErrDeadlineExceeded) || len(c.in.Unread()) > 0 {
		c.t.Fatalf("got %q and %v, want an open socket with nothing in it", c.in.Unread(), err)
	}
}

func TestTheClientClosesTheSocketAfterCloseOk(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	call[*wire.ConnectionCloseOk](c, 0, &wire.ConnectionClose{})
	c.expectSilence()
	must(t, c.socket.Close())
	eventually(t, "the connection has ended", func() bool { return n.connectionCount() == 0 })
}

func TestAClientThatKeepsItsSocketAfterCloseOkIsCutOff(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	call[*wire.ConnectionCloseOk](c, 0, &wire.ConnectionClose{})
	go n.stop() // which shortens the wait
	c.expectHangUp()
}

// amqplib's close overtakes what its channels have buffered, and that still follows.
func TestPublishesBehindACloseDoNotResetTheSocket(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	c.fill("q", nil)
	publish := c.publishing(1, "q", false, noProperties, strings.Repeat("m", 100_000))
	c.write(publish)
	c.write(append(wire.Append(nil, 0, &wire.ConnectionClose{}), bytes.Repeat(publish, 200)...))
	receive[*wire.ConnectionCloseOk](c)
	n.dial(t).awaitCounts("q", 1, 0)
}

func TestClosesThatCrossAreBothAnswered(t *testing.T) {
	n := single(t)
	c := n.dial(t)
	call[*wire.ConnectionClose](c, 5, &wire.BasicQos{})
	call[*wire.ConnectionCloseOk](c, 0, &wire.ConnectionClose{})
	c.expectSilence()

	// Here the node has read the client's close by the time that a command before it fails.
	c = n.dial(t)
	c.write(wire.Append(wire.Append(wire.Append(nil, 1, &wire.QueueDeclare{Queue: "q", Durable: true, NoWait: true}),
		1, &wire.BasicQos{PrefetchSize: 1}), 0, &wire.ConnectionClose{}))
	c.expectConnectionClose(reply.NotImplemented, "prefetch_size")
	receive[*wire.ConnectionCloseOk](c)
}

func TestRepliesPrecedeCloseOk(t *testing.T) {
	c := single(t).dial(t)
	c.fill("a", nil)
	c.fill("b", nil)
	c.send(1, &wire.QueueDelete{Queue: "a"}, &wire.ChannelClose{})
	receive[*wire.QueueDeleteOk](c)
	receive[*wire.ChannelCloseOk](c)
	c.write(wire.Append(wire.Append(nil, 2, &wire.QueueDelete{Queue: "b"}), 0, &wire.ConnectionClose{}))
	receive[*wire.QueueDeleteOk](c)
	receive[*wire.ConnectionCloseOk](c)
}

// A client that closes when its consumer is cancelled would never read a later delete-ok.
func TestDeleteOkPrecedesTheCancelThatItCauses(t *testing.T) {
	c := single(t).dial(t)
	for range 5 {
		c.fill("q", nil)
		call[*wire.BasicConsumeOk](c, 1, &wire.BasicConsume{Queue: "q"})
		call[*wire.QueueDeleteOk](c, 1, &wire.QueueDelete{Queue: "q"})
		receive[*wire.BasicCancel](c)
	}
}

// A client's other threads may publish and ack until it has read close-ok.
func TestWhatFollowsAChannelsCloseSparesTheConnection(t *testing.T) {
	c := single(t).dial(t)
	c.fill("q", nil)
	call[*wire.ChannelCloseOk](c, 2, &wire.ChannelClose{})
	c.write(c.publishing(2, "q", false, noProperties, "late"))
	c.send(2, &wire.BasicAck{DeliveryTag: 1}, &wire.BasicNack{DeliveryTag: 2}, &wire.BasicReject{DeliveryTag: 3})
	c.awaitCounts("q", 0, 0)

	c.send(2, &wire.BasicQos{}) // its caller would wait for ever
	c.expectConnectionClose(reply.ChannelError, "expected 'channel.open'")
}
