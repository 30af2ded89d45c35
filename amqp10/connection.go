package amqp10

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/session"
)

var errClientClose = errors.New("closed by the client")

// A connection is what the reader, the writer and the workers of one client share.
type connection struct {
	*session.Connection
	maxMessageBytes int
	workers         work.Workers
	partialBytes    atomic.Int64 // of the unfinished messages on all links
	pairs           atomic.Int32 // links from the management node

	// Fixed by the handshake.
	terms           session.Terms
	peerFrameMax    int           // the largest frame that we may send
	peerIdleTimeout time.Duration // the longest that we may be silent; 0: no limit

	mu           sync.Mutex // also guards parts of each channel and link
	channels     map[uint16]*channel
	due          []*channel // those for which the writer has flows or waiting transfers to encode
	waitingBytes int        // of the transfers that wait for a window, on all channels
	alarmed      bool       // the channels' incoming windows are shut
}

// ServeConnection is a connection's life, on the goroutine of its reader. read is all that the client has sent so far.
func (s *Server) ServeConnection(client *session.Connection, read []byte) {
	client.SwitchProtocol(protocol)
	c := &connection{
		Connection: client, maxMessageBytes: s.sessions.Limits().MaxMessageBytes, peerFrameMax: wire.MinMaxFrameBytes,
		channels: map[uint16]*channel{},
	}
	r := &reader{conn: c}
	for first := bytes.NewReader(read); first.Len() > 0; {
		_ = r.in.Fill(first) // it fails only at the end
	}
	h := handshake{server: s, conn: c, in: &r.in}
	err := h.perform()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(newWriter(c).Run)
	if err == nil {
		err = r.readAll()
		c.finishCommands(err)
	}
	c.Abort(err)
	c.Leave()
	c.close(&h, errors.Is(err, errClientClose))
}

func (c *connection) findChannel(number uint16) *channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.channels[number]
}

func (c *connection) allChannels() []*channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.channels))
}

// finishCommands lets the frames that were read take effect, and then stops all channels.
func (c *connection) finishCommands(cause error) {
	grace := time.Duration(0)
	for _, ch := range c.allChannels() {
		if !ch.commands.Busy() {
			ch.Close()
		} else if ch.commands.hasBacklog() || errors.Is(cause, errClientClose) {
			grace = session.FinishTimeout
		}
	}
	timer := time.AfterFunc(grace, func() { c.Abort(cause) })
	c.workers.Wait()
	timer.Stop()
	for _, ch := range c.allChannels() {
		ch.markEnded()
	}
}

// close sends the last frames of a connection whose context has ended, and returns when its socket may be closed.
// To close that with input unread would reset it, and the client might never see them.
func (c *connection) close(h *handshake, clientClosed bool) {
	_ = c.Conn().SetDeadline(time.Now().Add(session.CloseTimeout))
	cause := context.Cause(c.Context())
	told := c.report(incident.Connection, cause)
	c.LogEnd(cause, told != nil)

	switch {
	case told == nil && !clientClosed:
		c.Outbox.Seal(nil)
		c.Cut()
	case !h.greeted: // SASL has no close
		c.Outbox.Seal(nil)
		if h.refused {
			_, _ = io.Copy(io.Discard, c.Conn())
		}
	default:
		var last []byte
		if !h.opened { // a close must follow an open
			last = wire.AppendFrame(last, 0, h.refusingOpen())
		}
		last = wire.AppendFrame(last, 0, &wire.Close{Error: told})
		c.Outbox.Seal(func(frames []byte) []byte { return append(frames, last...) })
		if !clientClosed {
			c.awaitClose(h.in)
		}
	}
}

// awaitClose discards input until the client's close, the end of its socket, or the deadline.
func (c *connection) awaitClose(in *input) {
	for f := new(frame); f.code != wire.CloseCode; {
		switch ok, err := in.next(f, c.terms.FrameMax); {
		case err != nil:
			_, _ = io.Copy(io.Discard, c.Conn())
			return
		case !ok && in.Fill(c) != nil:
			return
		}
	}
}
