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

// A Format is the protocol in which a message was published.
type Format uint8

// The formats. Their numbers are stored.
const (
	AMQP091 Format = iota
	AMQP10
	MQTT
	STOMP
	formatCount
)

var formatNames = [formatCount]string{"AMQP 0-9-1", "AMQP 1.0", "MQTT", "STOMP"}

// Known reports whether the format is one of this release's.
func (f Format) Known() bool { return f < formatCount }

// String is the protocol's name. The format must be Known.
func (f Format) String() string { return formatNames[f] }

// A Message is what was published.
type Message struct {
	Format               Format
	Exchange, RoutingKey []byte
	// Properties is an AMQP 0-9-1 content header, from its flags on, whatever the format. The broker routes,
	// expires and shows a message by it, and it is what every other protocol converts from.
	Properties []byte
	// Original is what the format's edge needs, beside Body, to give a consumer of its own protocol the
	// publisher's bytes. Nothing else reads it. AMQP091 has none.
	Original    []byte
	Body        []byte
	Annotations *Annotations // nil for most messages
}

// ContentBytes is the size of all that the publisher gave, but for the exchange and the routing key.
func (m *Message) ContentBytes() int { return len(m.Properties) + len(m.Original) + len(m.Body) }

// A stored message is
//
//	tag, exchange, routing key, properties, the original unless it is AMQP091, annotations if the tag says so, body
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
	tag, annotations := byte(m.Format)<<formatShift, m.Annotations.Encode()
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
	if m.Format != AMQP091 {
		b = codec.AppendBytes(b, m.Original)
	}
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
	if !m.Format.Known() {
		return Message{}, fmt.Errorf("a message is in format %d, which this release does not know", uint8(m.Format))
	}
	if m.Format != AMQP091 {
		m.Original = r.Bytes()
	}
	if tag&tagAnnotated != 0 {
		if m.Annotations, err = DecodeAnnotations(r.Bytes()); err != nil {
			return Message{}, err
		}
	}
	if tag&tagRestored != 0 {
		m.Annotate(func(a *Annotations) { a.Restored = true })
	}
	m.Body = r.Rest()
	return m, r.Err()
}
