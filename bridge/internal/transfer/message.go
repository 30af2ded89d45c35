package transfer

import (
	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/linkwire"
)

const (
	deliveryCountHeader = "x-delivery-count"
	streamOffsetHeader  = "x-stream-offset"
)

// A Message is a delivery on its way.
type Message struct {
	Exchange, RoutingKey string
	Redelivered          bool
	// DeliveryCount is the source's count of failed deliveries, which is taken out of the headers.
	DeliveryCount int64
	amqp.Publishing
	// Original is the message in the form of AMQP 1.0, if an end speaks that.
	Original      *amqp10.Message
	originalBytes int
	nextOffset    int64 // one past its offset in a stream, or 0
	fault         error // of its conversion
}

func messageOf(d *amqp.Delivery) Message {
	return Message{Exchange: d.Exchange, RoutingKey: d.RoutingKey, Redelivered: d.Redelivered, Publishing: amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		DeliveryMode: d.DeliveryMode, Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
		Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}}
}

// Header returns one header's value.
func (m *Message) Header(name string) (field.Value, bool) {
	value, found := m.Headers[name]
	return amqptable.ValueToField(value), found
}

// SetHeader adds or replaces one header.
func (m *Message) SetHeader(name string, value field.Value) {
	if m.Headers == nil {
		m.Headers = amqp.Table{}
	}
	m.Headers[name] = amqptable.ValueFromField(value)
}

// removeSourceHeaders takes out what the source has added for its consumer.
func (m *Message) removeSourceHeaders(keepTicket bool) {
	if offset, found := m.Headers[streamOffsetHeader].(int64); found {
		m.nextOffset = offset + 1
		delete(m.Headers, streamOffsetHeader)
	}
	if m.Redelivered {
		m.DeliveryCount, _ = amqptable.ValueToField(m.Headers[deliveryCountHeader]).Int()
		delete(m.Headers, deliveryCountHeader)
	}
	if !keepTicket {
		delete(m.Headers, linkwire.TicketHeader)
	}
}

// memoryBytes is about what the message takes while it is held.
func (m *Message) memoryBytes() int {
	const fixed, perField = 700, 40
	properties, fields := m.propertiesBytes()
	return fixed + fields*perField + len(m.Exchange) + len(m.RoutingKey) + properties + len(m.Body) + m.originalBytes
}

// propertiesBytes is the size of the encoded properties, and the number of values in the headers.
func (m *Message) propertiesBytes() (bytes, fields int) {
	bytes = 2 + min(int(m.DeliveryMode), 1) + min(int(m.Priority), 1)
	for _, text := range [...]string{m.ContentType, m.ContentEncoding, m.CorrelationId, m.ReplyTo, m.Expiration, m.MessageId, m.Type, m.UserId, m.AppId} {
		bytes += min(len(text), 1) + len(text)
	}
	if !m.Timestamp.IsZero() {
		bytes += 8
	}
	if len(m.Headers) > 0 {
		bytes += valueBytes(m.Headers, &fields)
	}
	return bytes, fields
}

// valueBytes is the size of a value's encoding without its type. It counts the values in fields.
func valueBytes(value any, fields *int) (bytes int) {
	*fields++
	switch v := value.(type) {
	case nil:
		return 0
	case bool, int8, uint8:
		return 1
	case int16, uint16:
		return 2
	case int, int32, uint32, float32:
		return 4
	case amqp.Decimal:
		return 5
	case string:
		return 4 + len(v)
	case []byte:
		return 4 + len(v)
	case amqp.Table:
		for name, item := range v {
			bytes += 2 + len(name) + valueBytes(item, fields)
		}
		return 4 + bytes
	case []any:
		for _, item := range v {
			bytes += 1 + valueBytes(item, fields)
		}
		return 4 + bytes
	}
	return 8
}
