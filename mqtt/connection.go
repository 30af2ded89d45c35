package mqtt

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/session/mqttstate"
)

var errDisconnected = errors.New("closed by the client")

// terms are what CONNECT has fixed.
type terms struct {
	version         packet.Version // 0 until it is known
	vhost, clientID string
	keepAlive       time.Duration // 0: none
	maxPacketBytes  int           // that the client takes
	topicAliases    int           // likewise
	renews          bool          // the client may send AUTH
	// durable says that the session outlasts this connection, or has outlasted an earlier one.
	durable bool
}

// A connection is what the reader and the writer of one client share. It is the session.ChannelEdge of its channel.
type connection struct {
	*session.Connection
	server *Server
	terms
	channel *session.Channel

	subscriptions subscriptionTable
	inbound       inbound
	outbound      outbound
	interrupted   atomic.Bool // the writer has work for the reader
	lastPacket    []byte      // set before the outbox is sealed

	// The reader's own.
	claim       *mqttstate.Claim
	expiry      time.Duration // of the session
	cancelsWill bool
}

func newConnection(server *Server, client *session.Connection) *connection {
	return &connection{Connection: client, server: server, terms: terms{maxPacketBytes: packet.MaxBytes}}
}

// serve is a connection's life, on the goroutine of its reader.
func (c *connection) serve(protocol string) {
	r := newReader(c)
	var writing sync.WaitGroup
	err := r.handshake(protocol)
	accepted := err == nil
	if accepted {
		writing.Go(newWriter(c).Run)
		err = r.readAll()
	}
	c.Abort(err)
	r.journal.close()
	c.Leave()
	if c.claim != nil {
		c.claim.Release(accepted && !c.cancelsWill, c.expiry)
	}

	_ = c.Conn().SetDeadline(time.Now().Add(session.CloseTimeout))
	c.lastPacket = c.explainEnd(accepted)
	c.Outbox.Seal(nil)
	writing.Wait()
	if !accepted && len(c.lastPacket) > 0 {
		_, _ = c.Write(c.lastPacket)
	}
	c.awaitHangUp(err)
}

// explainEnd tells operators why the connection ends, and returns the packet that tells the client, if there is one.
func (c *connection) explainEnd(accepted bool) []byte {
	cause := context.Cause(c.Context())
	reason, isRefusal := reasonOf(cause)
	c.LogEnd(cause, isRefusal, "client_id", c.clientID)
	if !isRefusal {
		return nil
	}
	c.Record(incident.Connection, cause)
	refusal := packet.Refusal{Reason: reason, Text: cause.Error(), MaxBytes: c.maxPacketBytes}
	if accepted {
		return refusal.AppendDisconnect(nil, c.version)
	}
	refusal.Reason = forConnack(reason)
	return refusal.AppendConnack(nil, c.version)
}

// awaitHangUp lets a client that has been told something read it.
func (c *connection) awaitHangUp(cause error) {
	if errors.Is(cause, errDisconnected) || errors.Is(cause, io.EOF) {
		return
	}
	if c.version == 0 {
		c.Cut()
		return
	}
	c.HangUp()
}

// interruptReader has the reader commit what outbound has for it, even if the client sends nothing.
func (c *connection) interruptReader() {
	if !c.interrupted.Swap(true) && c.Context().Err() == nil {
		_ = c.Conn().SetReadDeadline(time.Unix(1, 0))
	}
}

// Render leaves a message as it is. The writer converts it, since the result depends on its queue.
func (c *connection) Render(*message.Message) error { return nil }

// AppendReturn has nothing to do, since no publish is mandatory.
func (c *connection) AppendReturn(frames []byte, _ *message.Message) []byte { return frames }

// AppendConfirm leaves the answer to the writer, which keeps them in order.
func (c *connection) AppendConfirm(frames []byte, confirm session.Confirm) []byte {
	c.inbound.confirm(confirm)
	return frames
}

// Failed ends the connection with its only channel.
func (c *connection) Failed(err error) { c.Abort(err) }
