package amqp

import (
	"log/slog"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

// A channel is AMQP's side of a session.Channel: it opens and closes it, and encodes what that sends.
type channel struct {
	*session.Channel
	conn    *connection
	number  uint16
	closing atomic.Bool // we have sent channel.close, and ignore all but its answer

	partial  *partial // the reader's
	commands commands
	topology topology
}

func openChannel(c *connection, number uint16) (err error) {
	ch := &channel{conn: c, number: number, topology: topology{conn: c}}
	ch.commands.ch, ch.commands.Workers = ch, &c.workers
	ch.Channel, err = c.OpenChannel(number, ch)
	if err == nil {
		c.channels.add(ch)
		c.send(number, &wire.ChannelOpenOk{})
	}
	return err
}

// handleClose answers the client's channel.close.
func (ch *channel) handleClose() {
	if ch.Close() {
		ch.Drain()
		ch.conn.channels.noteClosedByClient(ch.number)
		ch.conn.channels.remove(ch, encoder(ch.number, &wire.ChannelCloseOk{}))
	} else if ch.closing.Load() { // the closes crossed; the client still answers ours
		ch.conn.send(ch.number, &wire.ChannelCloseOk{})
	}
}

// failOn closes the channel, or the connection, if a method has failed.
func (ch *channel) failOn(err error, method wire.ID) {
	if err == nil {
		return
	}
	if e := newException(err, method); e.reply.Code.Hard() {
		ch.Close()
		ch.conn.Abort(e)
	} else {
		ch.Fail(e)
	}
}

// Failed implements session.ChannelEdge.
func (ch *channel) Failed(err error) {
	e, ok := asException(err)
	if !ok {
		e = newException(err, 0)
	}
	if e.reply.Code.Hard() {
		ch.conn.Abort(e)
		return
	}
	ch.closing.Store(true)
	ch.conn.Record(incident.Channel, e.source)
	ch.Out.Seal(encoder(ch.number, &wire.ChannelClose{Code: uint16(e.reply.Code), Text: e.reply.Text, Cause: e.method}))
	level := slog.LevelDebug
	if e.method == 0 { // no call of the client's returns this error, so it may go unseen
		level = slog.LevelWarn
	}
	ch.conn.Log(level, "AMQP channel closed", "channel", ch.number, "reason", e.reply.Text)
}

// Render implements session.ChannelEdge. AMQP cannot split properties over frames, so the broker's headers
// give way where they would not fit. It refuses only a message whose publisher had larger frames.
func (ch *channel) Render(m *message.Message) error {
	c := ch.conn
	if m.Annotations != nil {
		*m = m.ForAMQP091()
	}
	m.Translate(c.library.dialect)
	maxBytes := c.terms.FrameMax - wire.HeaderOverhead
	if len(m.Properties) <= maxBytes || c.library.readsAnyFrame || m.Fit(maxBytes) {
		return nil
	}
	return reply.Errorf(reply.PreconditionFailed,
		"a message's properties need a frame of %d bytes, but this connection's frame_max is %d; connect with a larger frame_max to receive it",
		wire.HeaderOverhead+len(m.Properties), c.terms.FrameMax)
}

// AppendReturn implements session.ChannelEdge.
func (ch *channel) AppendReturn(frames []byte, m *message.Message) []byte {
	method := &wire.BasicReturn{Code: uint16(reply.NoRoute), Text: reply.NoRoute.String(), Exchange: m.Exchange, RoutingKey: m.RoutingKey}
	return ch.appendWithContent(frames, method, m)
}

func (ch *channel) appendWithContent(frames []byte, method wire.Method, m *message.Message) []byte {
	return wire.AppendContent(wire.Append(frames, ch.number, method), ch.number, m.Properties, m.Body, ch.conn.terms.FrameMax)
}

// AppendConfirm implements session.ChannelEdge.
func (ch *channel) AppendConfirm(frames []byte, confirm session.Confirm) []byte {
	return appendConfirm(frames, ch.number, confirm)
}

func appendConfirm(frames []byte, channel uint16, confirm session.Confirm) []byte {
	if confirm.Accepted {
		return (&wire.BasicAck{DeliveryTag: confirm.Tag, Multiple: confirm.Multiple}).Append(frames, channel)
	}
	return wire.Append(frames, channel, &wire.BasicNack{DeliveryTag: confirm.Tag, Multiple: confirm.Multiple})
}
