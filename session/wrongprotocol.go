package session

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/incident"
)

// WrongProtocol records that a client's first bytes are not its port's protocol, and returns the error to end it with.
func (c *Connection) WrongProtocol(first []byte) error {
	err := fault.Errorf(fault.NotAllowed, "the client %s, but this port is for %s", describeOpening(first), c.protocol)
	c.Record(incident.Connection, err)
	return expected{err}
}

// describeOpening tells a protocol by the first bytes that its clients send.
func describeOpening(first []byte) string {
	begins := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(first, []byte(prefix)) })
	}
	switch {
	case begins("\x16\x03"):
		return "speaks TLS"
	case begins("AMQP\x00\x00\x09\x01"):
		return "speaks AMQP 0-9-1"
	case begins("AMQP\x00\x01\x00\x00", "AMQP\x03\x01\x00\x00"):
		return "speaks AMQP 1.0"
	case begins("GET ", "POST ", "PUT ", "HEAD ", "DELETE ", "OPTIONS ", "PRI * HT"):
		return "speaks HTTP or WebSocket"
	case begins("CONNECT\n", "CONNECT\r", "STOMP\n", "STOMP\r"):
		return "speaks STOMP"
	case begins("\x10") && bytes.Contains(first[:min(len(first), 12)], []byte("MQ")):
		return "speaks MQTT"
	}
	return fmt.Sprintf("begins with %+q", first[:min(len(first), 8)])
}
