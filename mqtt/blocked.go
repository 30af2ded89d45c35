package mqtt

import (
	"cmp"

	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

// awaitAlarms returns when the cluster takes publishes again.
func (r *reader) awaitAlarms(batch *session.Batch) error {
	if err := r.flush(batch); err != nil {
		return err
	}
	return r.conn.AwaitAlarms(session.BlockedClient{Probe: func() error { return r.probe(batch) }})
}

// probe reads on while the buffer is not full. It answers the pings and takes the acknowledgements that wait
// behind the publish, so that the client stays connected and goes on consuming.
func (r *reader) probe(batch *session.Batch) error {
	c := r.conn
	ended := r.readAhead()
	var err error
	r.in.Extract(c.server.config.MaxPacketBytes, func(f packet.Frame) bool {
		passes := f.Type == packet.TypePingreq || f.Type == packet.TypePuback || f.Type == packet.TypePubrec || f.Type == packet.TypePubcomp
		if passes {
			err = cmp.Or(err, r.handle(batch, f))
		}
		if f.Type == packet.TypeDisconnect { // the socket's end may be seen before its turn comes
			disconnect, err := packet.DecodeDisconnect(f, c.version)
			c.cancelsWill = err == nil && disconnect.Reason == packet.Success
		}
		return passes
	})
	// A ping may be stuck behind the buffer. And only a write can show that the socket is gone.
	if r.in.Full() {
		ended = cmp.Or(ended, c.ProbeByWriting(packet.AppendPingresp))
	}
	return cmp.Or(err, r.flush(batch), ended)
}

func (r *reader) readAhead() error {
	heard, err := r.conn.ReadAhead(&r.in)
	if heard {
		r.silence = 0
	}
	if err != nil || r.in.Full() {
		return err
	}
	err = r.checkKeepAlive()
	r.silence += session.ProbeInterval
	return err
}
