package amqp

import (
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

// A reader takes a connection's frames in order, and passes each to its channel. One goroutine owns it.
type reader struct {
	conn    *connection
	in      wire.Reader
	content assembler
}

func newReader(c *connection, maxMessageBytes int) *reader {
	r := &reader{conn: c}
	r.content = newAssembler(&r.in, maxMessageBytes)
	return r
}

// readAll handles frames until the connection must end, and returns why.
func (r *reader) readAll() error {
	for {
		if err := r.conn.Session().InBatch(r.handleBuffered); err != nil {
			return err
		}
		if err := netbuf.Await(r.conn, &r.in, 2*r.conn.terms.Heartbeat); err != nil {
			return err
		}
	}
}

// handleBuffered handles the whole frames that are in the read buffer.
func (r *reader) handleBuffered(batch *session.Batch) error {
	c, ctx := r.conn, r.conn.Context()
	for ctx.Err() == nil {
		if c.Alarmed() && r.atPublish() {
			if err := r.awaitAlarms(); err != nil {
				return err
			}
		}
		f, ok, err := r.in.Next(c.terms.FrameMax)
		if !ok {
			return err
		}
		c.AwaitOutbox()
		if err := r.handleFrame(batch, f); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// atPublish reports whether the next frame is a basic.publish.
func (r *reader) atPublish() bool {
	f, size, _ := wire.ParseFrame(r.in.Unread(), r.conn.terms.FrameMax)
	return size > 0 && f.Type == wire.FrameMethod && wire.MethodID(f.Payload) == wire.BasicPublishID
}

func (r *reader) handleFrame(batch *session.Batch, f wire.Frame) error {
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
		return nil
	case f.Type == wire.FrameHeartbeat, f.Type != wire.FrameMethod && f.Channel == 0:
		return reply.Errorf(reply.UnexpectedFrame, "type %d on channel %d", f.Type, f.Channel)
	case f.Type != wire.FrameMethod:
		if ch := r.conn.channels.find(f.Channel); ch != nil {
			return r.content.readContent(batch, ch, f)
		}
		if r.conn.channels.justClosedByClient(f.Channel) {
			return nil
		}
		return errNotMethod
	}
	id := wire.MethodID(f.Payload)
	err := r.handleMethod(batch, f, id)
	if err == nil {
		return nil
	}
	if coded, ok := reply.From(err); ok {
		return exception{coded, id, err}
	}
	return err
}

func (r *reader) handleMethod(batch *session.Batch, f wire.Frame, id wire.ID) error {
	if f.Channel == 0 {
		return r.handleConnectionMethod(batch, f.Payload)
	}
	if id == wire.ChannelOpenID {
		return r.handleChannelOpen(batch, f)
	}
	ch := r.conn.channels.find(f.Channel)
	switch {
	case ch != nil:
		return r.handleChannelMethod(batch, ch, id, f.Payload)
	case id == wire.ChannelCloseOkID:
		return nil // some clients answer a close twice
	case isAsynchronous(id) && r.conn.channels.justClosedByClient(f.Channel):
		return nil
	default:
		return reply.Errorf(reply.ChannelError, "expected 'channel.open'")
	}
}

// isAsynchronous reports whether a method's sender waits for no answer.
func isAsynchronous(id wire.ID) bool {
	return id == wire.BasicPublishID || id == wire.BasicAckID || id == wire.BasicNackID || id == wire.BasicRejectID
}

func (r *reader) handleConnectionMethod(batch *session.Batch, payload []byte) error {
	m, err := wire.Decode(payload)
	if err != nil {
		return err
	}
	switch m := m.(type) {
	case *wire.ConnectionClose:
		return errClientClose
	case *wire.ConnectionUpdateSecret:
		batch.Flush() // the source may take a while
		if err := r.conn.Renew(r.conn.Context(), m.Secret); err != nil {
			return err
		}
		r.conn.send(0, &wire.ConnectionUpdateSecretOk{})
		return nil
	default:
		return reply.Errorf(reply.ChannelError, "unexpected method in connection state running")
	}
}

func (r *reader) handleChannelOpen(batch *session.Batch, f wire.Frame) error {
	c := r.conn
	if _, err := wire.Decode(f.Payload); err != nil {
		return err
	}
	if old := c.channels.find(f.Channel); old != nil {
		old.commands.awaitIdle(batch) // its close may be under way
		r.content.drop(old)
		if old.Open() {
			return reply.Errorf(reply.ChannelError, "second 'channel.open' seen")
		}
		c.channels.remove(old, nil) // the client may never have answered our close, and has moved on
	}
	if open := c.channels.len(); open >= c.terms.ChannelMax {
		return reply.Errorf(reply.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", open, c.terms.ChannelMax)
	}
	return openChannel(c, f.Channel)
}

// handleChannelMethod passes a method frame on to the channel's commands.
func (r *reader) handleChannelMethod(batch *session.Batch, ch *channel, id wire.ID, payload []byte) error {
	if ch.partial != nil {
		if ch.Open() && !ch.partial.refused {
			return ch.partial.unexpectedFrame()
		}
		r.content.drop(ch)
	}
	switch {
	case id == wire.BasicPublishID:
		return r.content.readPublish(batch, ch, payload)
	case id == wire.BasicAckID && !ch.commands.Busy():
		return r.handleAcks(ch, payload)
	}
	m, err := wire.Decode(payload)
	if err == nil {
		ch.commands.submit(batch, command{id: id, bytes: len(payload), waits: waits(m), execute: func(*session.Batch) error { return ch.handle(m) }})
	}
	return err
}

// handleAcks handles an ack together with those of its channel that follow it in the read buffer.
func (r *reader) handleAcks(ch *channel, payload []byte) error {
	var m wire.BasicAck
	if err := m.Decode(payload); err != nil {
		return err
	}
	more := func() (session.Tags, bool) { return r.takeAck(ch.number) }
	ch.failOn(ch.Unacked.Settle(session.Ack, session.Tags{Tag: m.DeliveryTag, Multiple: m.Multiple}, more), wire.BasicAckID)
	return nil
}

// takeAck consumes the next frame in the read buffer if it is a sound basic.ack on the channel.
func (r *reader) takeAck(channel uint16) (session.Tags, bool) {
	var m wire.BasicAck
	f, size, _ := wire.ParseFrame(r.in.Unread(), r.conn.terms.FrameMax)
	if f.Type != wire.FrameMethod || f.Channel != channel || wire.MethodID(f.Payload) != wire.BasicAckID || m.Decode(f.Payload) != nil {
		return session.Tags{}, false
	}
	r.in.Skip(size)
	return session.Tags{Tag: m.DeliveryTag, Multiple: m.Multiple}, true
}
