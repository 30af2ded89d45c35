package session

import (
	"crypto/tls"
	"errors"
	"log/slog"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
	"github.com/warrenmq/warren/internal/websocket"
)

// Secure does the handshakes that lie below the edge's protocol: TLS's, and then WebSocket's, as far as the listener
// has them. It records a client that it refuses. After an error nothing can be sent.
func (c *Connection) Secure() error {
	err := c.Socket.Secure()
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		c.Record(incident.Connection, fault.Errorf(fault.NotAllowed,
			"the client %s without TLS, but this port is for %s with TLS", describeOpening(plain.RecordHeader[:]), c.protocol))
	}
	if conn, ok := c.Conn().(*websocket.Conn); ok && err == nil {
		return c.upgrade(conn)
	}
	return err
}

func (c *Connection) upgrade(conn *websocket.Conn) error {
	err := conn.Upgrade()
	if other, ok := errors.AsType[*websocket.NotHTTPError](err); ok {
		return c.WrongProtocol(other.First)
	}
	if fault.Is(err, fault.NotAllowed) {
		c.Record(incident.Connection, err)
		c.Log(slog.LevelWarn, c.protocol+" connection refused", "reason", err.Error())
		return expected{err}
	}
	return err
}
