package stomp

import (
	"errors"
	"os"
	"time"

	"github.com/warrenmq/warren/session"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

// probeWait is how long a check of a blocked client takes.
const probeWait = 50 * time.Millisecond

// awaitAlarms stops the reader until the cluster has no alarm. It may move the read buffer.
func (r *reader) awaitAlarms() error {
	if err := r.receiptAcks(); err != nil {
		return err
	}
	return r.conn.AwaitAlarms(&blockedClient{reader: r})
}

// A blockedClient is the session.BlockedClient of a reader that has stopped. STOMP has no frame to tell of that.
type blockedClient struct {
	*reader
	silence time.Duration
}

func (*blockedClient) Blocked(string) {}
func (*blockedClient) Unblocked()     {}

// Probe reads on while the buffer is not full, so that the client's end or its silence shows. After that
// it sends heartbeats, which fail once the socket is gone.
func (b *blockedClient) Probe() error {
	c, heartbeat := b.conn, b.conn.heartbeats.clients
	b.silence += session.ProbeInterval
	_ = c.Conn().SetReadDeadline(time.Now().Add(probeWait))
	for !b.in.Full() {
		switch err := b.in.Fill(c); {
		case err == nil:
			b.silence = 0
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return errGoneWhileBlocked
		case heartbeat > 0 && b.silence > 2*heartbeat:
			return errSilent
		default:
			return nil
		}
	}
	if !c.Outbox.SendIfEmpty(frame.AppendHeartbeat) {
		return errGoneWhileBlocked
	}
	return nil
}
