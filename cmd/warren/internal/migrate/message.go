package migrate

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/session"
)

const deliveryCountHeader = "x-delivery-count"

// A message is a delivery from the source on its way to the target.
type message struct {
	amqp.Delivery
	failures int64  // its deliveries that came back
	to       *queue // nil if it is not to arrive: see revive and isRetainedNotice
	position int    // in the journal
	// sentBefore says that an earlier run found room for it, and that the target may have it.
	sentBefore bool
}

// newMessage counts one failure for a redelivery from a classic queue of RabbitMQ's, which says only whether there were any.
func newMessage(d amqp.Delivery, to *queue) *message {
	m := &message{Delivery: d, to: to}
	if d.Redelivered {
		m.failures = max(1, integer(d.Headers[deliveryCountHeader]))
	}
	if exchange, found := d.Headers[exchangeHeader].(string); found && strings.HasPrefix(d.Exchange, workPrefix) { // it has come from Warren
		m.Exchange = exchange
		delete(m.Headers, exchangeHeader)
	}
	return m
}

// integer reads a header of any width, or 0.
func integer(value any) int64 {
	n, _ := amqptable.ValueToField(value).Int()
	return n
}

// digest is the same for every delivery of a message, so it leaves out the headers that a broker changes between them.
func (m *message) digest() uint64 {
	headers := slices.DeleteFunc(amqptable.ToField(m.Headers), func(e field.Entry) bool {
		return slices.Contains([]string{deliveryCountHeader, "x-acquired-count", deathsHeader, "CC", "BCC"}, e.Name) ||
			strings.HasPrefix(e.Name, firstDeathPrefix) || strings.HasPrefix(e.Name, lastDeathPrefix)
	})
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d %d ", []string{
		m.Exchange, m.RoutingKey, m.ContentType, m.ContentEncoding, m.CorrelationId, m.ReplyTo,
		m.Expiration, m.MessageId, m.Type, m.UserId, m.AppId, string(headers.Append(nil)),
	}, m.Priority, m.Timestamp.Unix())
	hash.Write(m.Body)
	return binary.BigEndian.Uint64(hash.Sum(nil))
}

// publishing is the message's properties and body, with headers that may be added to.
func (m *message) publishing() amqp.Publishing {
	headers := amqp.Table{}
	for name, value := range m.Headers {
		// A count that only a migration has raised is not the message's own.
		isOurs := name == deliveryCountHeader && m.Redelivered && m.failures == 0
		if !isOurs && name != session.RestoreHeader && name != session.TicketHeader {
			headers[name] = value
		}
	}
	return amqp.Publishing{
		Headers: headers, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding,
		DeliveryMode: m.DeliveryMode, Priority: m.Priority, CorrelationId: m.CorrelationId, ReplyTo: m.ReplyTo,
		Expiration: m.Expiration, MessageId: m.MessageId, Timestamp: m.Timestamp,
		Type: m.Type, UserId: m.UserId, AppId: m.AppId, Body: m.Body,
	}
}
