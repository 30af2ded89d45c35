package mqtt

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

// shrinkAfter is the silence after which a connection gives its large read buffer back.
const shrinkAfter = time.Second

// A reader takes a connection's packets in order. One goroutine owns it, with all its parts.
type reader struct {
	conn    *connection
	in      packet.Reader
	silence time.Duration // spent waiting for input since the last came

	publisher  publisher
	subscriber subscriber
	journal    journal

	// What the client's acknowledgements have left for the next flush.
	settlements settlements
	pubrels     []packet.Ack
}

func newReader(c *connection) *reader {
	r := &reader{conn: c}
	r.publisher.conn, r.subscriber.conn, r.journal.conn = c, c, c
	return r
}

// readAll handles packets until the connection must end, and returns why.
func (r *reader) readAll() error {
	for {
		err := r.conn.Session().InBatch(func(batch *session.Batch) error {
			err := r.handleBuffered(batch)
			return cmp.Or(r.flush(batch), err) // what came before a DISCONNECT or a bad packet still counts
		})
		if err == nil {
			err = r.fill()
		}
		if err != nil {
			return err
		}
	}
}

// handleBuffered handles the whole packets that are in the read buffer.
func (r *reader) handleBuffered(batch *session.Batch) error {
	c, ctx := r.conn, r.conn.Context()
	for ctx.Err() == nil {
		if c.Alarmed() && r.in.At(packet.TypePublish) {
			if err := r.awaitAlarms(batch); err != nil {
				return err
			}
		}
		f, ok, err := r.in.Next(c.server.config.MaxPacketBytes)
		if !ok {
			return err
		}
		c.AwaitOutbox()
		if err := r.handle(batch, f); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (r *reader) handle(batch *session.Batch, f packet.Frame) error {
	switch f.Type {
	case packet.TypePublish:
		return r.handlePublish(batch, f)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubcomp:
		return r.handleAck(f)
	case packet.TypePubrel:
		return r.publisher.handlePubrel(f)
	case packet.TypeSubscribe:
		return r.handleSubscribe(batch, f)
	case packet.TypeUnsubscribe:
		if err := r.flush(batch); err != nil {
			return err
		}
		return r.subscriber.handleUnsubscribe(f)
	case packet.TypePingreq:
		return r.handlePingreq(f)
	case packet.TypeDisconnect:
		return r.handleDisconnect(f)
	case packet.TypeAuth:
		return r.handleAuth(batch, f)
	default:
		return packet.Errorf(packet.ProtocolError, "a connected client may not send %s", f.Type)
	}
}

func (r *reader) handlePublish(batch *session.Batch, f packet.Frame) error {
	p, err := packet.DecodePublish(f, r.conn.version)
	if err != nil {
		return err
	}
	if r.publisher.mustFlushBefore(p.QoS) {
		if err := r.flush(batch); err != nil {
			return err
		}
	}
	return r.publisher.handlePublish(batch, &p)
}

// handleAck takes the client's answer to a delivery.
func (r *reader) handleAck(f packet.Frame) error {
	ack, err := packet.DecodeAck(f, r.conn.version)
	if err != nil {
		return err
	}
	before, effect, wakes := r.conn.outbound.acknowledge(ack)
	if wakes {
		r.conn.Outbox.Wake()
	}
	if effect == released || effect == completed {
		r.settlements.add(before.tag, ack.Reason.Failed())
		if before.recorded {
			r.journal.advance(ack.PacketID, effect)
		}
	}
	switch {
	case ack.Type != packet.TypePubrec || ack.Reason.Failed():
	case effect == released || effect == repeated:
		r.pubrels = append(r.pubrels, packet.Ack{Type: packet.TypePubrel, PacketID: ack.PacketID})
	case effect == unknown:
		r.pubrels = append(r.pubrels, packet.Ack{Type: packet.TypePubrel, PacketID: ack.PacketID, Reason: packet.PacketIDNotFound})
	}
	return nil
}

func (r *reader) handleSubscribe(batch *session.Batch, f packet.Frame) error {
	if err := r.flush(batch); err != nil {
		return err
	}
	wantRetained, err := r.subscriber.handleSubscribe(f)
	if err != nil {
		return err
	}
	return r.subscriber.queueRetained(batch, wantRetained, func() error { return r.awaitAlarms(batch) })
}

// handleAuth renews the client's token.
func (r *reader) handleAuth(batch *session.Batch, f packet.Frame) error {
	c := r.conn
	if !c.renews {
		return packet.Errorf(packet.ProtocolError, "a client may not send AUTH unless its CONNECT has named the method %s", packet.TokenMethod)
	}
	token, err := packet.DecodeAuth(f)
	if err != nil {
		return err
	}
	if err := r.flush(batch); err != nil {
		return err
	}
	if err := c.Renew(c.Context(), token); err != nil {
		return err
	}
	c.Outbox.Send(packet.AppendAuthSuccess)
	return nil
}

func (r *reader) handlePingreq(f packet.Frame) error {
	err := packet.CheckPingreq(f, r.conn.version)
	if err == nil {
		r.conn.Outbox.Send(packet.AppendPingresp)
	}
	return err
}

func (r *reader) handleDisconnect(f packet.Frame) error {
	c := r.conn
	disconnect, err := packet.DecodeDisconnect(f, c.version)
	if err != nil {
		return err
	}
	if seconds := disconnect.SessionExpiry; seconds != nil {
		if c.expiry == 0 && *seconds > 0 {
			return packet.Errorf(packet.ProtocolError, "DISCONNECT may not give a session an expiry if CONNECT gave it none")
		}
		c.expiry = c.server.config.sessionExpiry(*seconds)
	}
	c.cancelsWill = disconnect.Reason == packet.Success
	return errDisconnected
}

// flush finishes what the packets since the last flush have begun. All that needs a commit shares one.
func (r *reader) flush(batch *session.Batch) error {
	c := r.conn
	r.settlements.flush(c.channel)
	err := r.publisher.flush(batch, &r.journal)
	pubrels := r.pubrels
	r.pubrels = nil
	if err != nil {
		c.Abort(err) // nothing more may be committed
		return err
	}
	if len(pubrels) > 0 {
		c.Outbox.Send(func(frames []byte) []byte {
			for _, pubrel := range pubrels {
				frames = pubrel.Append(frames, c.version)
			}
			return frames
		})
	}
	return nil
}

// fill waits for input, or for the writer's interruption. Silence is the sum of the waits here, so neither a
// reader that we have paused nor a stall of this process counts against the client.
func (r *reader) fill() error {
	c := r.conn
	for {
		if err := r.checkKeepAlive(); err != nil {
			return err
		}
		wait := max(r.maxSilence()-r.silence, 0) // 0 without a keep alive
		if r.in.Shrinkable() {
			wait = min(cmp.Or(wait, shrinkAfter), shrinkAfter)
		}
		start, deadline := time.Now(), time.Time{}
		if wait > 0 {
			deadline = start.Add(wait)
		}
		_ = c.Conn().SetReadDeadline(deadline)
		// Both are checked after the deadline is set, since that may have undone the one that came with them.
		if err := c.Context().Err(); err != nil || c.interrupted.Swap(false) {
			return err
		}
		if err := r.in.Fill(c); !errors.Is(err, os.ErrDeadlineExceeded) {
			r.silence = 0
			return err
		}
		r.silence += min(time.Since(start), wait)
		r.in.Shrink()
	}
}

func (r *reader) maxSilence() time.Duration { return r.conn.keepAlive * 3 / 2 }

func (r *reader) checkKeepAlive() error {
	if r.conn.keepAlive > 0 && r.silence >= r.maxSilence() {
		return packet.Errorf(packet.KeepAliveTimeout, "the client has sent nothing for 1.5 times its keep alive of %v", r.conn.keepAlive)
	}
	return nil
}
