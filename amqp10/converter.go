package amqp10

import (
	"slices"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/internal/message"
)

// A Converter lets a shovel convert between the protocols as this edge does for its clients.
type Converter struct{}

// FromPayload converts an encoded message. The result aliases it, and has no exchange or routing key.
func (Converter) FromPayload(payload []byte) (message.Message, error) {
	published, err := new(convert.Decoder).Decode(payload)
	return published.Message, err
}

// ToPayload encodes a message of any format.
func (Converter) ToPayload(m *message.Message) []byte {
	head, footer := convert.AppendHead(nil, m, false)
	return slices.Concat(head, m.Body, footer)
}
