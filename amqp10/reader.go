package amqp10

import (
	"errors"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

// alarmGraceBytes is how much of a client's transfers is still read after an alarm has shut its windows: about
// what can be on its way. After that none of its input is read until the alarm clears.
const alarmGraceBytes = 4 << 20

// A reader takes a connection's frames in order, and passes each to its channel. One goroutine owns it.
type reader struct {
	conn       *connection
	in         input
	frame      frame
	current    *channel // that of the latest frame; the only one that may hold outcomes back
	graceBytes int      // what is left of alarmGraceBytes
}

// readAll handles frames until the connection must end, and returns why.
func (r *reader) readAll() error {
	c := r.conn
	for {
		if err := c.Session().InBatch(r.handleBuffered); err != nil {
			return err
		}
		if err := netbuf.Await(c, &r.in, c.terms.Heartbeat); errors.Is(err, netbuf.ErrSilent) {
			return wire.Errorf(wire.ResourceLimitExceeded, "the client has sent nothing for %v", c.terms.Heartbeat)
		} else if err != nil {
			return err
		}
	}
}

// handleBuffered handles the whole frames that are in the read buffer.
func (r *reader) handleBuffered(batch *session.Batch) error {
	defer r.leaveChannel()
	c, ctx, f := r.conn, r.conn.Context(), &r.frame
	for ctx.Err() == nil {
		if ok, err := r.in.next(f, c.terms.FrameMax); !ok {
			return err
		}
		if err := r.obeyAlarms(f); err != nil {
			return err
		}
		c.AwaitOutbox()
		if err := r.handleFrame(batch, f); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// leaveChannel passes on the outcomes that the current channel has gathered.
func (r *reader) leaveChannel() {
	if ch := r.current; ch != nil && !ch.commands.Busy() {
		ch.flushOutcomes()
	}
	r.current = nil
}

// obeyAlarms stops at a transfer from a client that ignores its shut windows.
func (r *reader) obeyAlarms(f *frame) error {
	switch {
	case !r.conn.Alarmed():
		r.graceBytes = alarmGraceBytes
	case f.code != wire.TransferCode:
	case f.Size <= r.graceBytes:
		r.graceBytes -= f.Size
	default:
		r.leaveChannel()
		return r.conn.AwaitAlarms(session.BlockedClient{Probe: func() error { return r.conn.ProbeByWriting(appendHeartbeat) }})
	}
	return nil
}

func (r *reader) handleFrame(batch *session.Batch, f *frame) error {
	switch {
	case f.Type != wire.AMQPFrame || f.code == wire.OpenCode || f.code > wire.CloseCode:
		return wire.Errorf(wire.IllegalState, "%s in a frame of type %d cannot follow the open", f.code, f.Type)
	case f.code == wire.CloseCode:
		return errClientClose
	case f.code == wire.BeginCode:
		r.leaveChannel()
		return r.conn.handleBegin(batch, f)
	case r.current == nil || r.current.number != f.Channel:
		r.leaveChannel()
		r.current = r.conn.findChannel(f.Channel)
	}
	if r.current == nil {
		return wire.Errorf(wire.IllegalState, "%s came on channel %d, which has no session", f.code, f.Channel)
	}
	return r.current.commands.submit(batch, f)
}
