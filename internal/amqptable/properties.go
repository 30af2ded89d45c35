package amqptable

import (
	"encoding/binary"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/message"
)

func textsOf(p *amqp.Publishing) map[message.Property]*string {
	return map[message.Property]*string{
		message.ContentType: &p.ContentType, message.ContentEncoding: &p.ContentEncoding, message.CorrelationID: &p.CorrelationId,
		message.ReplyTo: &p.ReplyTo, message.Expiration: &p.Expiration, message.MessageID: &p.MessageId,
		message.Type: &p.Type, message.UserID: &p.UserId, message.AppID: &p.AppId,
	}
}

func octetsOf(p *amqp.Publishing) map[message.Property]*uint8 {
	return map[message.Property]*uint8{message.DeliveryMode: &p.DeliveryMode, message.Priority: &p.Priority}
}

// PropertiesOf converts all of a publishing but its body. As in the library, what is empty is absent.
func PropertiesOf(publishing *amqp.Publishing) (p message.Properties) {
	for id, text := range textsOf(publishing) {
		if *text != "" {
			p.Set(id, []byte(*text))
		}
	}
	for id, octet := range octetsOf(publishing) {
		if *octet != 0 {
			p.Set(id, []byte{*octet})
		}
	}
	if !publishing.Timestamp.IsZero() {
		p.Set(message.Timestamp, binary.BigEndian.AppendUint64(nil, uint64(publishing.Timestamp.Unix())))
	}
	if len(publishing.Headers) > 0 {
		p.SetHeaders(ToField(publishing.Headers))
	}
	return p
}

// PublishingOf is the inverse of PropertiesOf.
func PublishingOf(p *message.Properties, body []byte) amqp.Publishing {
	publishing := amqp.Publishing{Body: body}
	for id, text := range textsOf(&publishing) {
		*text = string(p.Get(id))
	}
	for id, octet := range octetsOf(&publishing) {
		if p.Has(id) {
			*octet = p.Get(id)[0]
		}
	}
	if p.Has(message.Timestamp) {
		publishing.Timestamp = time.Unix(int64(binary.BigEndian.Uint64(p.Get(message.Timestamp))), 0)
	}
	if p.Has(message.Headers) {
		publishing.Headers = FromField(p.Headers())
	}
	return publishing
}
