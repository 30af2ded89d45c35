package stomp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	// finishTimeout is how long frames that were read may still wait on the cluster once their connection is
	// ending. It outlasts a failover.
	finishTimeout = 10 * time.Second
	// closeTimeout is how long a client has to take the last frames and to close its socket.
	closeTimeout = 2 * time.Second
)

// A connection ends with one of these, with an error that its client is told of, or with an error of its socket.
var (
	errDisconnect       = errors.New("closed by the client")
	errSilent           = errors.New("missed heartbeats from the client")
	errGoneWhileBlocked = errors.New("the client went away while it was blocked")
	errChannelClosed    = errors.New("the channel has closed")
)

// unusualEnds are worth a warning, since the client is not told of them.
var unusualEnds = []error{errSilent, errGoneWhileBlocked, session.ErrUnread, session.ErrTLS}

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
		c.logEnd(err)
		return
	}
	c.receipts.progress = make(chan struct{}, 1)
	r := newReader(c)
	err := r.handshake()
	var writing sync.WaitGroup
	writing.Go(newWriter(c).writeAll)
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
	cause, timeout := context.Cause(c.Context()), closeTimeout
	if errors.Is(cause, errDisconnect) { // its receipt may be behind many messages
		timeout = finishTimeout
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
	c.logEnd(cause)
	writing.Wait()
	// To close the socket with input unread would reset it, and the client might never see the last frames.
	// A WebSocket has its own closing handshake.
	if socket, ok := c.Conn().(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		_ = c.Conn().SetReadDeadline(time.Now().Add(closeTimeout))
		_, _ = io.Copy(io.Discard, c.Conn())
	}
}

func (c *connection) logEnd(cause error) {
	_, told := asRefusal(cause)
	level := slog.LevelDebug
	if told && !session.IsExpected(cause) || slices.ContainsFunc(unusualEnds, func(end error) bool { return errors.Is(cause, end) }) {
		level = slog.LevelWarn
	}
	c.Log(level, c.protocol+" connection closed", "reason", cause.Error())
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
