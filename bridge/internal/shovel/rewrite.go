package shovel

import (
	"fmt"
	"maps"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/bridge/internal/transfer"
	"github.com/warrenmq/warren/internal/amqptable"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/router/linkspec"
)

const (
	copiesHeader    = "CC"
	forwardHeader   = "x-shovelled"
	timestampHeader = "x-shovelled-timestamp"
)

// rewriter addresses each message for a destination of AMQP 0-9-1, and sets what the shovel adds.
func (r *run) rewriter() func(*transfer.Message) bool {
	to := r.Destination
	if to.Protocol == linkspec.AMQP10 {
		return nil
	}
	exchange, key := to.Exchange, to.ExchangeKey
	if to.Queue != "" {
		exchange, key = new(""), &to.Queue
	}
	hop := r.hop()
	return func(m *transfer.Message) bool {
		m.Exchange, m.RoutingKey = valueOr(exchange, m.Exchange), valueOr(key, m.RoutingKey)
		if to.Queue != "" {
			delete(m.Headers, copiesHeader) // its keys would name further queues, perhaps the source
		}
		setProperties(&m.Publishing, &to.PublishProperties)
		if m.Headers == nil && (to.AddForwardHeaders || to.AddTimestampHeader) {
			m.Headers = amqp.Table{}
		}
		if to.AddForwardHeaders {
			earlier, _ := m.Headers[forwardHeader].([]any)
			m.Headers[forwardHeader] = append([]any{hop}, earlier...)
		}
		if to.AddTimestampHeader {
			m.Headers[timestampHeader] = time.Now().Unix()
		}
		return true
	}
}

// hop is this shovel's entry in x-shovelled, with RabbitMQ's names.
func (r *run) hop() amqp.Table {
	hop := amqp.Table{
		"shovelled-by": r.ClusterName(), "shovel-type": "dynamic", "shovel-name": r.parameter.Name, "shovel-vhost": r.parameter.Vhost,
		"src-uri": r.fromURI.String(), "dest-uri": r.toURI.String(),
	}
	from, to := r.Source, r.Destination
	for name, value := range map[string]string{
		"src-queue": from.Queue, "src-exchange": from.Exchange, "src-exchange-key": from.ExchangeKey, "src-address": from.Address,
		"dest-queue": to.Queue, "dest-exchange": valueOr(to.Exchange, ""), "dest-exchange-key": valueOr(to.ExchangeKey, ""),
	} {
		if value != "" {
			hop[name] = value
		}
	}
	return hop
}

func setProperties(m *amqp.Publishing, p *linkspec.Properties) {
	m.ContentType, m.ContentEncoding = valueOr(p.ContentType, m.ContentType), valueOr(p.ContentEncoding, m.ContentEncoding)
	m.CorrelationId, m.ReplyTo = valueOr(p.CorrelationID, m.CorrelationId), valueOr(p.ReplyTo, m.ReplyTo)
	m.Expiration, m.MessageId = valueOr(p.Expiration, m.Expiration), valueOr(p.MessageID, m.MessageId)
	m.Type, m.UserId, m.AppId = valueOr(p.Type, m.Type), valueOr(p.UserID, m.UserId), valueOr(p.AppID, m.AppId)
	m.DeliveryMode, m.Priority = valueOr(p.DeliveryMode, m.DeliveryMode), valueOr(p.Priority, m.Priority)
	m.Timestamp = valueOr(p.Timestamp, m.Timestamp)
}

// editor10 sets what the shovel adds for a destination of AMQP 1.0.
func (r *run) editor10() (func(*amqp10.Message), error) {
	to := r.Destination
	if err := setProperties10(new(amqp10.MessageProperties), to.Properties); err != nil {
		return nil, err
	}
	application, err := simpleValues("dest-application-properties", to.ApplicationProperties)
	if err != nil {
		return nil, err
	}
	annotations, err := simpleValues("dest-message-annotations", to.MessageAnnotations)
	if err != nil {
		return nil, err
	}
	if to.AddForwardHeaders {
		annotations["x-opt-shovelled-by"], annotations["x-opt-shovel-type"], annotations["x-opt-shovel-name"] = r.ClusterName(), "dynamic", r.parameter.Name
	}
	return func(m *amqp10.Message) {
		if len(to.Properties) > 0 {
			m.Properties = new(valueOr(m.Properties, amqp10.MessageProperties{}))
			_ = setProperties10(m.Properties, to.Properties) // checked above
		}
		if m.ApplicationProperties == nil && len(application) > 0 {
			m.ApplicationProperties = map[string]any{}
		}
		maps.Copy(m.ApplicationProperties, application)
		if m.Annotations == nil && (len(annotations) > 0 || to.AddTimestampHeader) {
			m.Annotations = amqp10.Annotations{}
		}
		for name, value := range annotations {
			m.Annotations[name] = value
		}
		if to.AddTimestampHeader {
			m.Annotations["x-opt-shovelled-timestamp"] = time.Now().UnixMilli()
		}
	}, nil
}

func simpleValues(key string, t field.Table) (map[string]any, error) {
	values := amqptable.FromField(t)
	for _, entry := range t {
		switch values[entry.Name].(type) {
		case amqp.Table, []any:
			return nil, fmt.Errorf("in '%s', '%s' must not be a list or an object", key, entry.Name)
		}
	}
	return values, nil
}

func setProperties10(p *amqp10.MessageProperties, t field.Table) error {
	for _, entry := range t {
		text, isText := entry.Value.Text()
		number, isNumber := entry.Value.Int()
		switch name := entry.Name; {
		case isText && name == "message_id":
			p.MessageID = text
		case isText && name == "correlation_id":
			p.CorrelationID = text
		case isText && name == "user_id":
			p.UserID = []byte(text)
		case isText && name == "to":
			p.To = &text
		case isText && name == "subject":
			p.Subject = &text
		case isText && name == "reply_to":
			p.ReplyTo = &text
		case isText && name == "content_type":
			p.ContentType = &text
		case isText && name == "content_encoding":
			p.ContentEncoding = &text
		case isText && name == "group_id":
			p.GroupID = &text
		case isText && name == "reply_to_group_id":
			p.ReplyToGroupID = &text
		case isNumber && name == "group_sequence":
			p.GroupSequence = new(uint32(number))
		case isNumber && name == "absolute_expiry_time":
			p.AbsoluteExpiryTime = new(time.UnixMilli(number))
		case isNumber && name == "creation_time":
			p.CreationTime = new(time.UnixMilli(number))
		default:
			return fmt.Errorf("in 'dest-properties', AMQP 1.0 has no property '%s' of the type %s", name, entry.Value.Type())
		}
	}
	return nil
}
