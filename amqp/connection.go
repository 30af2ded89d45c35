package amqp

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/session"
)

var errClientClose = errors.New("closed by the client")

// A connection is what the reader, the writer and the workers of one client share.
type connection struct {
	*session.Connection
	terms    session.Terms // fixed by the handshake
	library  library       // likewise
	channels channelTable
	workers  work.Workers
}

// serveConnection is a connection's life, on the goroutine of its reader. listening ends with its listener.
func (s *Server) serveConnection(listening context.Context, client *session.Connection) {
	c := &connection{Connection: client, terms: session.Terms{FrameMax: handshakeFrameMax + client.TokenBytes(), OutlivesToken: true}}
	r := newReader(c, s.sessions.Limits().MaxMessageBytes)
	h := handshake{server: s, conn: c, in: &r.in}
	err := h.perform()
	if errors.Is(err, errVersion10) {
		s.handOver(client, r.in.Unread())
		return
	}
	var writing sync.WaitGroup
	writing.Go(newWriter(c).Run)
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
		if !ch.commands.Busy() {
			ch.Close()
		} else if ch.commands.hasBacklog() || errors.Is(cause, errClientClose) {
			grace = session.FinishTimeout
		}
	}
	timer := time.AfterFunc(grace, func() { c.Abort(cause) })
	c.workers.Wait()
	timer.Stop()
}

// send queues a method whatever the state of its channel.
func (c *connection) send(channel uint16, m wire.Method) { c.Outbox.Send(encoder(channel, m)) }

func encoder(channel uint16, m wire.Method) session.Encoder {
	return func(frames []byte) []byte { return wire.Append(frames, channel, m) }
}
