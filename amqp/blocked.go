package amqp

import (
	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/session"
)

// awaitAlarms stops the reader at a publish, and tells a client that has asked for that.
func (r *reader) awaitAlarms() error {
	c := r.conn
	client := session.BlockedClient{Probe: c.NewProbe(&r.in, 2*c.terms.Heartbeat, wire.AppendHeartbeat)}
	if capable(c.terms.ClientProperties, "connection.blocked") {
		client.Blocked = func(reason string) { c.send(0, &wire.ConnectionBlocked{Reason: reason}) }
		client.Unblocked = func() { c.send(0, &wire.ConnectionUnblocked{}) }
	}
	return c.AwaitAlarms(client)
}
