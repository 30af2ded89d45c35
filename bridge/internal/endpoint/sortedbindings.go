package endpoint

import (
	"bytes"
	"encoding/binary"
	"net"

	"github.com/warrenmq/warren/internal/field"
)

const (
	protocolHeaderBytes = 8
	// A frame has its type, its channel and its payload's size before the payload, and one byte after it.
	frameHeaderBytes, frameSizeOffset = 7, 3
	methodFrame                       = 1
)

// The class and method numbers of exchange.bind and exchange.unbind.
var exchangeBind, exchangeUnbind = []byte{0, 40, 0, 30}, []byte{0, 40, 0, 40}

// sortedBindings is a connection that writes the arguments of exchange.bind and exchange.unbind in their canonical order.
//
// The client library writes each table in a random order, and RabbitMQ takes nested tables that differ in their order
// for different. It would confirm an unbind and remove nothing, and keep a binding once for each time it is repeated.
type sortedBindings struct {
	net.Conn
	greeted bool
	pending []byte // the start of a frame
}

// Write holds a frame back until it is whole.
func (c *sortedBindings) Write(p []byte) (int, error) {
	var out []byte
	rest := append(c.pending, p...)
	if !c.greeted && len(rest) >= protocolHeaderBytes {
		out, rest, c.greeted = append(out, rest[:protocolHeaderBytes]...), rest[protocolHeaderBytes:], true
	}
	for c.greeted && len(rest) >= frameHeaderBytes {
		size := frameHeaderBytes + int(binary.BigEndian.Uint32(rest[frameSizeOffset:])) + 1
		if len(rest) < size {
			break
		}
		out, rest = append(out, sortArguments(rest[:size])...), rest[size:]
	}
	c.pending = bytes.Clone(rest)
	if len(out) > 0 {
		if _, err := c.Conn.Write(out); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// NetConn is for cut.
func (c *sortedBindings) NetConn() net.Conn {
	if secure, ok := c.Conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn()
	}
	return c.Conn
}

// sortArguments is given a whole frame of the library's making. It returns any other than a binding's as it is.
func sortArguments(frame []byte) []byte {
	payload := frame[frameHeaderBytes:]
	if frame[0] != methodFrame || !bytes.HasPrefix(payload, exchangeBind) && !bytes.HasPrefix(payload, exchangeUnbind) {
		return frame
	}
	at := frameHeaderBytes + len(exchangeBind) + 2 // past a reserved field
	for range 3 {                                  // the destination, the source and the key
		at += 1 + int(frame[at])
	}
	at++ // no-wait
	end := len(frame) - 1
	arguments, err := field.Parse(frame[at+4 : end])
	if err != nil {
		return frame
	}
	encoded := arguments.Canonical().Append(nil)
	sorted := binary.BigEndian.AppendUint32(bytes.Clone(frame[:at]), uint32(len(encoded)))
	sorted = append(sorted, encoded...)
	binary.BigEndian.PutUint32(sorted[frameSizeOffset:], uint32(len(sorted)-frameHeaderBytes))
	return append(sorted, frame[end])
}
