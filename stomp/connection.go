package stomp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// A connection ends with one of these, with an error that its client is told of, or with an error of its socket.
var (
	errDisconnect    = errors.New("closed by the client")
	errChannelClosed = errors.New("the channel has closed")
)

// A connection is what the reader and the writer of one client share. It is its channel's session.ChannelEdge.
type connection struct {
	*session.Connection
	server   *Server
	protocol string // its listener's

	// Fixed by the handshake.
	version    frame.Version
	vhost      string
	sessionID  string
	heartbeats heartbeats
	channel    *session.Channel

	receipts      receipts
	subscriptions subscriptions
}

// serve is a connection's life, on the goroutine of its reader.
func (c *connection) serve() {
	if err := c.Secure(); err != nil {
		c.LogEnd(err, false)
		return
	}
	c.receipts.progress = make(chan struct{}, 1)
	r := newReader(c)
	err := r.handshake()
	var writing sync.WaitGroup
	writing.Go(newWriter(c).Run)
	if err == nil {
		err = r.readAll()
		c.channel.Close() // if it is failing, this waits until that has become the cause
	}
	c.Abort(err)
	c.Leave()
	c.close(&writing)
}

// close sends the last frames of a connection whose context has ended, and whose confirms have all been taken.
func (c *connection) close(writing *sync.WaitGroup) {
	cause, timeout := context.Cause(c.Context()), session.CloseTimeout
	if errors.Is(cause, errDisconnect) { // its receipt may be behind many messages
		timeout = session.FinishTimeout
	}
	_ = c.Conn().SetWriteDeadline(time.Now().Add(timeout))
	c.Outbox.Seal(func(frames []byte) []byte {
		if errors.Is(cause, errDisconnect) || errors.Is(cause, errRefused) {
			cause = c.receipts.shortfall(cause)
		}
		if e, told := asRefusal(cause); told {
			return e.frame().Append(frames, c.version)
		}
		return frames
	})
	c.Record(incident.Connection, cause)
	_, told := asRefusal(cause)
	c.LogEnd(cause, told)
	writing.Wait()
	c.HangUp()
}

func (c *connection) send(f *frame.Frame) {
	c.Outbox.Send(func(frames []byte) []byte { return f.Append(frames, c.version) })
}

// Render implements session.ChannelEdge.
func (c *connection) Render(m *message.Message) error {
	if m.Annotations != nil {
		*m = m.ForAMQP091()
	}
	return nil
}

// AppendReturn implements session.ChannelEdge. STOMP has no mandatory messages.
func (c *connection) AppendReturn(frames []byte, _ *message.Message) []byte { return frames }

// AppendConfirm implements session.ChannelEdge.
func (c *connection) AppendConfirm(frames []byte, confirm session.Confirm) []byte {
	c.receipts.confirm(confirm)
	return c.receipts.appendDue(frames, c.version)
}

// Failed implements session.ChannelEdge.
func (c *connection) Failed(err error) { c.Abort(err) }
