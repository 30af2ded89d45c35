// Package message holds a message as the bytes that its publisher sent, and a view of its properties
// that copies nothing.
//
// Invariant: those bytes are never written to, since many queues may share them. A change encodes new ones.
package message

import "github.com/warrenmq/warren/internal/codec"

// A Message is what was published. Properties is the content header from its flags on.
type Message struct {
	Exchange, RoutingKey []byte
	Properties, Body     []byte
	DeadLettered         bool // the broker wrote its x-death header, so that can be trusted
}

// Append encodes the message as it is stored. The result is never empty.
func (m *Message) Append(b []byte) []byte { return append(m.AppendHead(b), m.Body...) }

// AppendHead encodes all that comes before the body.
func (m *Message) AppendHead(b []byte) []byte {
	b = codec.AppendBool(b, m.DeadLettered)
	b = codec.AppendBytes(b, m.Exchange)
	b = codec.AppendBytes(b, m.RoutingKey)
	return codec.AppendBytes(b, m.Properties)
}

// Decode is the inverse of Append. The result aliases data.
func Decode(data []byte) (Message, error) {
	r := codec.NewReader(data)
	m := Message{DeadLettered: r.Bool(), Exchange: r.Bytes(), RoutingKey: r.Bytes(), Properties: r.Bytes(), Body: r.Rest()}
	return m, r.Err()
}
