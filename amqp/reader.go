package amqp

import (
	"errors"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

// shrinkAfter is the silence after which a connection gives its large read buffer back. It is no
// longer than the shortest heartbeat interval.
const shrinkAfter = time.Second

// read handles frames until the connection must end, and returns why.
func (c *connection) read() error {
	for c.ctx.Err() == nil {
		if c.mustBlock() {
			if err := c.block(); err != nil {
				return err
			}
		}
		f, ok, err := c.in.Next(c.frameMax)
		if ok {
			c.awaitRoom()
			err = c.handleFrame(f)
		} else if err == nil {
			c.session.Flush()
			err = c.fill()
		}
		if err != nil {
			return err
		}
	}
	return c.ctx.Err()
}

// fill waits for input. Silence is the sum of the timeouts spent here, so neither a reader that we
// have paused nor a stall of this process counts against the client.
func (c *connection) fill() error {
	for silence := time.Duration(0); c.heartbeat == 0 || silence < 2*c.heartbeat; {
		wait, deadline := c.heartbeat, time.Time{}
		if c.in.Shrinkable() {
			wait = shrinkAfter
		} else if wait > 0 {
			wait = min(wait, 2*c.heartbeat-silence)
		}
		if wait > 0 {
			deadline = time.Now().Add(wait)
		}
		_ = c.socket.SetReadDeadline(deadline)
		// Checked after the deadline is set, since that may have undone the one set by abort.
		if err := c.ctx.Err(); err != nil {
			return err
		}
		if err := c.in.Fill(c); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		silence += wait
		c.in.Shrink()
		c.publication = quorum.Publication{} // it points into the buffer
	}
	return errSilent
}

func (c *connection) handleFrame(f wire.Frame) error {
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
		return nil
	case f.Type == wire.FrameHeartbeat, f.Type != wire.FrameMethod && f.Channel == 0:
		return reply.Errorf(reply.UnexpectedFrame, "type %d on channel %d", f.Type, f.Channel)
	case f.Type != wire.FrameMethod:
		if ch := c.channel(f.Channel); ch != nil {
			return ch.readContent(f)
		}
		return errNotMethod
	}
	id := wire.MethodID(f.Payload)
	err := c.handleMethod(f, id)
	if err == nil {
		return nil
	}
	if fault, ok := reply.From(err); ok {
		return exception{fault, id, err}
	}
	return err
}

func (c *connection) handleMethod(f wire.Frame, id wire.ID) error {
	if f.Channel == 0 {
		return c.handleConnectionMethod(f.Payload)
	}
	if id == wire.ChannelOpenID {
		return c.openChannel(f)
	}
	ch := c.channel(f.Channel)
	switch {
	case ch != nil:
		return ch.readMethod(id, f.Payload)
	case id == wire.ChannelCloseOkID:
		return nil // some clients answer a close twice
	default:
		return reply.Errorf(reply.ChannelError, "expected 'channel.open'")
	}
}

func (c *connection) handleConnectionMethod(payload []byte) error {
	m, err := wire.Decode(payload)
	if err != nil {
		return err
	}
	switch m.(type) {
	case *wire.ConnectionClose:
		return errClientClose
	case *wire.ConnectionUpdateSecret:
		// Only a token expires. For a password there is nothing to renew, as in RabbitMQ.
		c.out.send(0, &wire.ConnectionUpdateSecretOk{})
		return nil
	default:
		return reply.Errorf(reply.ChannelError, "unexpected method in connection state running")
	}
}

func (c *connection) openChannel(f wire.Frame) error {
	if _, err := wire.Decode(f.Payload); err != nil {
		return err
	}
	if old := c.channel(f.Channel); old != nil {
		old.awaitIdle() // its close may be under way
		if old.dropPartial(); old.is(channelOpen) {
			return reply.Errorf(reply.ChannelError, "second 'channel.open' seen")
		}
		old.forget() // the client may never have answered our close, and has moved on
	}
	if open := c.channelCount(); open >= c.channelMax {
		return reply.Errorf(reply.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", open, c.channelMax)
	}
	if err := c.takeChannel(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channels[f.Channel] = newChannel(c, f.Channel)
	c.server.channelsOpened.Add(1)
	c.out.send(f.Channel, &wire.ChannelOpenOk{})
	return nil
}

// readMethod passes a method frame on to the channel's commands.
func (ch *channel) readMethod(id wire.ID, payload []byte) error {
	if ch.partial != nil {
		if ch.is(channelOpen) && !ch.partial.refused {
			return ch.partial.unexpectedFrame()
		}
		ch.dropPartial()
	}
	switch {
	case id == wire.BasicPublishID:
		return ch.readPublish(payload)
	case id == wire.BasicAckID && !ch.busy.Load():
		var m wire.BasicAck
		err := m.Decode(payload)
		if err == nil {
			ch.check(ch.settleAcks(m), id)
		}
		return err
	}
	m, err := wire.Decode(payload)
	if err == nil {
		ch.submit(command{id: id, bytes: len(payload), waits: waits(m), run: func() error { return ch.handle(m) }})
	}
	return err
}

// takeAck consumes the next frame in the read buffer if it is a sound basic.ack on the channel.
func (c *connection) takeAck(number uint16) (m wire.BasicAck, ok bool) {
	f, size, _ := wire.ParseFrame(c.in.Unread(), c.frameMax)
	if f.Type != wire.FrameMethod || f.Channel != number || wire.MethodID(f.Payload) != wire.BasicAckID || m.Decode(f.Payload) != nil {
		return m, false
	}
	c.in.Skip(size)
	return m, true
}
