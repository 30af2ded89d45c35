package amqp10

import (
	"log/slog"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/session"
)

// A channel is an AMQP 1.0 session, and that protocol's side of a session.Channel.
type channel struct {
	*session.Channel
	conn     *connection
	number   uint16
	commands commands

	// The owner's.
	links    map[uint32]*link // by handle, until the client has detached them
	outcomes outcomes

	// Guarded by connection.mu.
	ended     bool
	windows   windows
	output    output
	confirms  confirms
	consumers map[string]*link     // by consumer tag
	unsettled map[uint32]unsettled // our deliveries, by ID
	commits   commits
}

// handleBegin opens a channel. Only the reader calls it.
func (c *connection) handleBegin(batch *session.Batch, f *frame) error {
	var begin wire.Begin
	if err := begin.Decode(f.fields); err != nil {
		return err
	}
	if old := c.findChannel(f.Channel); old != nil {
		old.commands.awaitIdle(batch) // its end may be under way
	}
	switch {
	case int(f.Channel) > c.terms.ChannelMax:
		return wire.Errorf(wire.FramingError, "channel %d exceeds the channel-max of %d", f.Channel, c.terms.ChannelMax)
	case c.findChannel(f.Channel) != nil:
		return wire.Errorf(wire.IllegalState, "channel %d has a session already", f.Channel)
	case begin.RemoteChannel.Set:
		return wire.Errorf(wire.IllegalState, "the begin on channel %d answers one that was not sent", f.Channel)
	}
	ch := &channel{
		conn: c, number: f.Channel, links: map[uint32]*link{}, consumers: map[string]*link{}, unsettled: map[uint32]unsettled{},
		windows: windows{nextIncomingID: begin.NextOutgoingID, remoteIncoming: begin.IncomingWindow},
	}
	ch.commands.ch, ch.commands.Workers = ch, &c.workers
	ch.confirms.awaited = map[uint64]awaitedConfirm{}
	var err error
	if ch.Channel, err = c.OpenChannel(ch.number, ch); err != nil {
		return err
	}
	c.Outbox.Send(ch.appendBegin)
	return ch.SelectConfirms()
}

// appendBegin also lists the channel. Both are one step for the writer, which so sends no flow ahead of the begin.
func (ch *channel) appendBegin(frames []byte) []byte {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channels[ch.number] = ch
	ch.markDue() // for the writer to hold its deliveries, if it holds those of the others
	flow := ch.windows.announce(c.alarmed)
	return wire.AppendFrame(frames, ch.number, &wire.Begin{
		RemoteChannel: wire.Some(ch.number), IncomingWindow: flow.IncomingWindow, OutgoingWindow: flow.OutgoingWindow, HandleMax: maxLinks - 1,
	})
}

// handle takes a frame of the channel. An error ends the connection.
func (ch *channel) handle(batch *session.Batch, f *frame) error {
	if f.code == wire.EndCode {
		ch.commands.finishSlowly(batch, ch.end)
		return nil
	}
	if !ch.Open() { // the client has yet to see our end
		return nil
	}
	switch f.code {
	case wire.TransferCode:
		return ch.handleTransfer(batch, f)
	case wire.DispositionCode:
		return ch.handleDisposition(f)
	case wire.FlowCode:
		return ch.handleFlow(batch, f)
	case wire.AttachCode:
		return ch.handleAttach(batch, f)
	default:
		return ch.handleDetach(batch, f)
	}
}

// end answers the client's end, unless that was itself the answer to ours.
func (ch *channel) end() {
	ch.Close()
	ch.markEnded()
	ch.Drain()
	for _, l := range ch.links {
		if !l.closed {
			l.dropPartial()
			l.dropReplies()
			l.deleteTemporaryQueue()
		}
	}
	clear(ch.links)
	ch.Remove(encoder(ch.number, &wire.End{}))
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channels[ch.number] == ch {
		delete(c.channels, ch.number)
	}
}

// markEnded keeps the writer from adding transfers and flows. Confirms still go out.
func (ch *channel) markEnded() {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.ended = true
	ch.dropWaiting(func(*link) bool { return true })
}

// Failed implements session.ChannelEdge.
func (ch *channel) Failed(err error) {
	c := ch.conn
	if isFatal(err) {
		c.Abort(err)
		return
	}
	told := c.report(incident.Channel, err)
	ch.markEnded()
	ch.Out.Seal(encoder(ch.number, &wire.End{Error: told}))
	c.Log(slog.LevelWarn, "AMQP 1.0 session ended", "channel", ch.number, "reason", told.Error())
}

// Render implements session.ChannelEdge. Any message can be sent, and the writer converts it as it encodes it.
func (ch *channel) Render(*message.Message) error { return nil }

// AppendReturn implements session.ChannelEdge. No message is mandatory: one without a queue is released.
func (ch *channel) AppendReturn(frames []byte, _ *message.Message) []byte { return frames }

// send queues a frame that is neither a transfer nor a flow.
func (ch *channel) send(p wire.Performative) {
	encoded := wire.AppendFrame(nil, ch.number, p)
	if limit := ch.conn.peerFrameMax; len(encoded) > limit {
		ch.conn.Abort(wire.Errorf(wire.FrameSizeTooSmall, "an answer takes a frame of %d bytes, and the client's limit is %d", len(encoded), limit))
		return
	}
	ch.Out.Send(func(frames []byte) []byte { return append(frames, encoded...) })
}

func encoder(channel uint16, p wire.Performative) session.Encoder {
	return func(frames []byte) []byte { return wire.AppendFrame(frames, channel, p) }
}
