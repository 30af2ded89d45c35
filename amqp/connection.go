package amqp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/session"
)

const (
	// finishTimeout is how long commands that were read may still wait on the cluster once their
	// connection is ending. It outlasts a failover.
	finishTimeout = 10 * time.Second
	// closeTimeout is how long a client has to take the last frames and to answer a close.
	closeTimeout = 2 * time.Second
)

// A connection ends with one of these, with an exception, or with an error of its socket.
var (
	errClientClose = errors.New("closed by the client")
	errSilent      = errors.New("missed heartbeats from the client")
)

// unusualEnds are worth a warning, since the client is not told of them.
var unusualEnds = []error{errSilent, errGoneWhileBlocked, session.ErrUnread, session.ErrTLS}

// A connection is what the reader, the writer and the workers of one client share.
type connection struct {
	*session.Connection
	terms    session.Terms // fixed by the handshake
	channels channelTable
	workers  workers
}

// serveConnection is a connection's life, on the goroutine of its reader.
func (s *Server) serveConnection(client *session.Connection) {
	c := &connection{Connection: client, terms: session.Terms{FrameMax: handshakeFrameMax}}
	r := newReader(c, s.sessions.Limits().MaxMessageBytes)
	h := handshake{server: s, conn: c, in: &r.in}
	err := h.perform()
	var writing sync.WaitGroup
	writing.Go(newWriter(c).writeAll)
	if err == nil {
		err = r.readAll()
		c.finishCommands(err)
	}
	c.Abort(err)
	c.Leave()
	c.close(&r.in, h.greeted)
	writing.Wait()
}

// finishCommands lets the commands that were read take effect.
func (c *connection) finishCommands(cause error) {
	grace := time.Duration(0)
	for _, ch := range c.channels.all() {
		if !ch.commands.busy() {
			ch.Close()
		} else if ch.commands.hasBacklog() || errors.Is(cause, errClientClose) {
			grace = finishTimeout
		}
	}
	timer := time.AfterFunc(grace, func() { c.Abort(cause) })
	c.workers.running.Wait()
	timer.Stop()
}

// close sends the last frame, and waits for its answer if it needs one. A client that was not greeted
// does not speak AMQP 0-9-1, and is sent nothing.
func (c *connection) close(in *wire.Reader, greeted bool) {
	_ = c.Conn().SetDeadline(time.Now().Add(closeTimeout))
	cause := context.Cause(c.Context())
	e, isException := asException(cause)
	c.logEnd(cause, isException)
	if isException {
		c.Record(incident.Connection, e.source)
	}
	switch {
	case errors.Is(cause, errClientClose):
		c.Outbox.Seal(encoder(0, &wire.ConnectionCloseOk{}))
	case isException && greeted:
		c.Outbox.Seal(encoder(0, &wire.ConnectionClose{Code: uint16(e.reply.Code), Text: e.reply.Text, Cause: e.method}))
		c.awaitCloseOk(in)
	default:
		c.Outbox.Seal(nil)
		c.Cut()
	}
}

// awaitCloseOk discards input. To close the socket with input unread would reset it, and the client
// might never see why it was closed.
func (c *connection) awaitCloseOk(in *wire.Reader) {
	for {
		f, ok, err := in.Next(wire.MaxFrameMax)
		switch id := wire.MethodID(f.Payload); {
		case err != nil:
			_, _ = io.Copy(io.Discard, c.Conn())
			return
		case !ok:
			if err := in.Fill(c); err != nil {
				return
			}
		case f.Type == wire.FrameMethod && (id == wire.ConnectionCloseOkID || id == wire.ConnectionCloseID):
			return
		}
	}
}

func (c *connection) logEnd(cause error, isException bool) {
	level := slog.LevelDebug
	if isException && !session.IsExpected(cause) || slices.ContainsFunc(unusualEnds, func(end error) bool { return errors.Is(cause, end) }) {
		level = slog.LevelWarn
	}
	c.Log(level, "AMQP connection closed", "reason", cause.Error())
}

// send queues a method whatever the state of its channel.
func (c *connection) send(channel uint16, m wire.Method) { c.Outbox.Send(encoder(channel, m)) }

func encoder(channel uint16, m wire.Method) session.Encoder {
	return func(frames []byte) []byte { return wire.Append(frames, channel, m) }
}

// A channelTable finds a connection's channels by number.
type channelTable struct {
	mu       sync.Mutex
	byNumber map[uint16]*channel
}

func (t *channelTable) find(number uint16) *channel {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byNumber[number]
}

func (t *channelTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byNumber)
}

func (t *channelTable) all() []*channel {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byNumber))
}

func (t *channelTable) add(ch *channel) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byNumber == nil {
		t.byNumber = map[uint16]*channel{}
	}
	t.byNumber[ch.number] = ch
}

// remove ends a closed channel, with last as its last frame unless that is nil. It is one step for the
// reader, so that a client which has seen close-ok finds the channel's number free.
func (t *channelTable) remove(ch *channel, last session.Encoder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ch.closing.Store(false)
	ch.Remove(last)
	if t.byNumber[ch.number] == ch {
		delete(t.byNumber, ch.number)
	}
}
