package wire

import (
	"encoding/binary"

	"github.com/warrenmq/warren/internal/reply"
)

// A Method is a pointer to one of this package's method structs.
type Method interface {
	id() ID
	fields(*coder)
}

// MethodID returns the ID that starts a method frame's payload, or 0 if there is none.
func MethodID(payload []byte) ID {
	if len(payload) < 4 {
		return 0
	}
	return ID(binary.BigEndian.Uint32(payload))
}

// Decode reads a method frame's payload. Fields of type []byte alias it.
func Decode(payload []byte) (Method, error) {
	id := MethodID(payload)
	blank, ok := blanks[id]
	if !ok {
		return nil, reply.Errorf(reply.CommandInvalid, "unknown method %v", id)
	}
	m, c := blank(), decoder(payload)
	m.fields(&c)
	return m, c.finish(id)
}

// Append adds a method frame to b. A text too long for its field is cut.
func Append(b []byte, channel uint16, m Method) []byte {
	c := encoder(b, channel, m.id())
	m.fields(&c)
	return endFrame(c.data, len(b))
}

// The methods that come with every message have forms of their own, which allocate nothing.

// Decode reads a payload whose MethodID is BasicPublishID.
func (m *BasicPublish) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.finish(BasicPublishID)
}

// Decode reads a payload whose MethodID is BasicAckID.
func (m *BasicAck) Decode(payload []byte) error {
	c := decoder(payload)
	m.fields(&c)
	return c.finish(BasicAckID)
}

// Append adds the method's frame to b.
func (m *BasicAck) Append(b []byte, channel uint16) []byte {
	c := encoder(b, channel, BasicAckID)
	m.fields(&c)
	return endFrame(c.data, len(b))
}

// Append adds the method's frame to b.
func (m *BasicDeliver) Append(b []byte, channel uint16) []byte {
	c := encoder(b, channel, BasicDeliverID)
	m.fields(&c)
	return endFrame(c.data, len(b))
}

func decoder(payload []byte) coder {
	return coder{decoding: true, data: payload[4:]}
}

func encoder(b []byte, channel uint16, id ID) coder {
	return coder{data: binary.BigEndian.AppendUint32(appendFrameStart(b, FrameMethod, channel, 0), uint32(id))}
}

func (c *coder) finish(id ID) error {
	if c.err == nil && len(c.data) > 0 {
		c.err = errTrailing
	}
	if c.err != nil {
		return reply.Errorf(reply.FrameError, "cannot decode method %v: %v", id, c.err)
	}
	return nil
}
