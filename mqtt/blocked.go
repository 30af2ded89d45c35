package mqtt

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/warrenmq/warren/mqtt/internal/packet"
	"github.com/warrenmq/warren/session"
)

// probeWait is how long a check of a blocked client takes.
const probeWait = 50 * time.Millisecond

var errGoneWhileBlocked = errors.New("the client went away while it was blocked")

// awaitAlarms returns when the cluster takes publishes again.
func (r *reader) awaitAlarms(batch *session.Batch) error {
	if err := r.flush(batch); err != nil {
		return err
	}
	return r.conn.AwaitAlarms(blockedClient{r, batch})
}

// A blockedClient is the session.BlockedClient of a reader that has stopped at a publish. MQTT has no way to tell it so.
type blockedClient struct {
	*reader
	batch *session.Batch
}

func (blockedClient) Blocked(string) {}
func (blockedClient) Unblocked()     {}

// Probe reads on while the buffer is not full. It answers the pings and takes the acknowledgements that wait
// behind the publish, so that the client stays connected and goes on consuming.
func (b blockedClient) Probe() error {
	c := b.conn
	ended := b.readAhead()
	var err error
	b.in.Extract(c.server.config.MaxPacketBytes, func(f packet.Frame) bool {
		passes := f.Type == packet.TypePingreq || f.Type == packet.TypePuback || f.Type == packet.TypePubrec || f.Type == packet.TypePubcomp
		if passes {
			err = cmp.Or(err, b.handle(b.batch, f))
		}
		if f.Type == packet.TypeDisconnect { // the socket's end may be seen before its turn comes
			disconnect, err := packet.DecodeDisconnect(f, c.version)
			c.cancelsWill = err == nil && disconnect.Reason == packet.Success
		}
		return passes
	})
	// A ping may be stuck behind the buffer. And only a write can show that the socket is gone.
	if b.in.Full() && !c.Outbox.SendIfEmpty(packet.AppendPingresp) {
		return errGoneWhileBlocked
	}
	return cmp.Or(err, b.flush(b.batch), ended)
}

func (b blockedClient) readAhead() error {
	c := b.conn
	_ = c.Conn().SetReadDeadline(time.Now().Add(probeWait))
	for !b.in.Full() {
		switch err := b.in.Fill(c); {
		case err == nil:
			b.silence = 0
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return errGoneWhileBlocked
		default:
			err := b.checkKeepAlive()
			b.silence += session.ProbeInterval
			return err
		}
	}
	return nil
}
