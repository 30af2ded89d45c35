package amqp

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

const (
	// finishTimeout is how long commands that were read may still wait on the cluster once their
	// connection is ending. It outlasts a failover.
	finishTimeout = 10 * time.Second
)

var errClientClose = errors.New("closed by the client")

// unusualEnds are worth a warning, since the client is not told of them.
var unusualEnds = []error{netbuf.ErrSilent, errGoneWhileBlocked, session.ErrUnread, session.ErrTLS}

// A connection is what the reader, the writer and the workers of one client share.
type connection struct {
	*session.Connection
	terms    session.Terms // fixed by the handshake
	library  library       // likewise
	channels channelTable
	workers  workers
}

// serveConnection is a connection's life, on the goroutine of its reader. listening ends with its listener.
func (s *Server) serveConnection(listening context.Context, client *session.Connection) {
	c := &connection{Connection: client, terms: session.Terms{FrameMax: handshakeFrameMax}}
	r := newReader(c, s.sessions.Limits().MaxMessageBytes)
	h := handshake{server: s, conn: c, in: &r.in}
	err := h.perform()
	if errors.Is(err, errVersion10) {
		s.handOver(client, r.in.Unread())
		return
	}
	var writing sync.WaitGroup
	writing.Go(newWriter(c).writeAll)
	if err == nil {
		err = r.readAll()
		c.finishCommands(err)
	}
	c.Abort(err)
	c.Leave()
	end := closing{conn: c, in: &r.in, writing: &writing, greeted: h.greeted, tuned: h.tuned, clientClosed: errors.Is(err, errClientClose)}
	end.perform(listening)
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
