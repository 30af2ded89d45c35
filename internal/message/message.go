// Package message holds a message in its envelope: the publisher's own bytes, the format that they are
// in, and what the broker has to say of the message, apart from them.
//
// Invariant: nothing that a Message refers to is ever written to, since many queues may share it. The
// publisher's bytes stay as they came for the message's whole life, and only a consumer is shown the two merged.
package message

import (
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
)

// A Format is the protocol whose encoding a message's properties and body are in.
type Format uint8

// The formats. Their numbers are stored.
const (
	AMQP091 Format = iota // Properties is the content header, from its flags on
	formatCount
)

// A Message is what was published.
type Message struct {
	Format               Format
	Exchange, RoutingKey []byte
	Properties, Body     []byte
	Annotations          *Annotations // nil for most messages
}

// A stored message is
//
//	tag, exchange, routing key, properties, annotations if the tag says so, body
//
// The tag is one byte: the format above these two bits.
const (
	tagRestored  = 1 << iota // Annotations.Restored
	tagAnnotated             // the other annotations follow
	formatShift  = iota
)

// Append encodes the message as it is stored. The result is never empty.
func (m *Message) Append(b []byte) []byte { return append(m.AppendHead(b), m.Body...) }

// AppendHead encodes all that comes before the body.
func (m *Message) AppendHead(b []byte) []byte {
	tag, annotations := byte(m.Format)<<formatShift, m.Annotations.encode()
	if m.Annotations != nil && m.Annotations.Restored {
		tag |= tagRestored
	}
	if annotations != nil {
		tag |= tagAnnotated
	}
	b = append(b, tag)
	b = codec.AppendBytes(b, m.Exchange)
	b = codec.AppendBytes(b, m.RoutingKey)
	b = codec.AppendBytes(b, m.Properties)
	if annotations != nil {
		b = codec.AppendBytes(b, annotations)
	}
	return b
}

// Decode is the inverse of Append. The result aliases data.
func Decode(data []byte) (m Message, err error) {
	r := codec.NewReader(data)
	tag := r.Byte()
	m = Message{Format: Format(tag >> formatShift), Exchange: r.Bytes(), RoutingKey: r.Bytes(), Properties: r.Bytes()}
	if m.Format >= formatCount {
		return Message{}, fmt.Errorf("a message is in format %d, which this release does not know", m.Format)
	}
	if tag&tagAnnotated != 0 {
		if m.Annotations, err = decodeAnnotations(r.Bytes()); err != nil {
			return Message{}, err
		}
	}
	if tag&tagRestored != 0 {
		m.Annotate(func(a *Annotations) { a.Restored = true })
	}
	m.Body = r.Rest()
	return m, r.Err()
}
