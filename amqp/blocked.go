package amqp

import (
	"errors"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/netbuf"
	"github.com/warrenmq/warren/session"
)

// probeWait is how long a check of a blocked client takes.
const probeWait = 50 * time.Millisecond

var errGoneWhileBlocked = errors.New("the client went away while it was blocked")

// A blockedClient is the session.BlockedClient of a reader that has stopped at a publish.
type blockedClient struct {
	conn    *connection
	in      *wire.Reader
	silence time.Duration
}

func (b *blockedClient) Blocked(reason string) { b.notify(&wire.ConnectionBlocked{Reason: reason}) }
func (b *blockedClient) Unblocked()            { b.notify(&wire.ConnectionUnblocked{}) }

func (b *blockedClient) notify(m wire.Method) {
	if capable(b.conn.terms.ClientProperties, "connection.blocked") {
		b.conn.send(0, m)
	}
}

// Probe reads on while the buffer is not full, so that the client's end or its silence shows. After that
// it sends heartbeats, which fail once the socket is gone.
func (b *blockedClient) Probe() error {
	c := b.conn
	b.silence += session.ProbeInterval
	_ = c.Conn().SetReadDeadline(time.Now().Add(probeWait))
	for !b.in.Full() {
		switch err := b.in.Fill(c); {
		case err == nil:
			b.silence = 0
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return errGoneWhileBlocked
		case c.terms.Heartbeat > 0 && b.silence > 2*c.terms.Heartbeat:
			return netbuf.ErrSilent
		default:
			return nil
		}
	}
	if !c.Outbox.SendIfEmpty(wire.AppendHeartbeat) {
		return errGoneWhileBlocked
	}
	return nil
}
