package admin

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

const (
	maxShortString = 255
	// maxPropertiesBytes is what a content header leaves of the largest frame. No consumer could take more.
	maxPropertiesBytes = 128<<10 - 20
	// maxPropertiesJSONBytes is the longest text that is worth decoding: an escape takes six bytes for one.
	maxPropertiesJSONBytes = 8 * maxPropertiesBytes
)

// properties are a message's, in JSON.
type properties struct{ message.Properties }

var propertyNames = [...]string{
	message.ContentType: "content_type", message.ContentEncoding: "content_encoding", message.Headers: "headers",
	message.DeliveryMode: "delivery_mode", message.Priority: "priority", message.CorrelationID: "correlation_id",
	message.ReplyTo: "reply_to", message.Expiration: "expiration", message.MessageID: "message_id", message.Timestamp: "timestamp",
	message.Type: "type", message.UserID: "user_id", message.AppID: "app_id", message.ClusterID: "cluster_id",
}

func (p properties) MarshalJSON() ([]byte, error) {
	var table field.Table
	for i, name := range propertyNames {
		if id := message.Property(i); p.Has(id) {
			table = append(table, field.Entry{Name: name, Value: p.value(id)})
		}
	}
	return json.Marshal(table)
}

func (p *properties) value(id message.Property) field.Value {
	switch data := p.Get(id); id {
	case message.Headers:
		return field.Nested(p.Headers())
	case message.DeliveryMode, message.Priority:
		return field.Int(int64(data[0]))
	case message.Timestamp:
		return field.Int(int64(binary.BigEndian.Uint64(data)))
	default:
		return field.String(string(data))
	}
}

// UnmarshalJSON ignores names that it does not know, as RabbitMQ does.
func (p *properties) UnmarshalJSON(data []byte) error {
	if len(data) > maxPropertiesJSONBytes {
		return fmt.Errorf("the properties take %d bytes of JSON, and a frame holds %d", len(data), maxPropertiesBytes)
	}
	var table field.Table
	if err := json.Unmarshal(data, &table); err != nil {
		return fmt.Errorf("properties: %w", err)
	}
	for i, name := range propertyNames {
		if value, ok := table.Get(name); ok && !value.IsVoid() {
			if wanted := p.set(message.Property(i), value); wanted != "" {
				return fmt.Errorf("the property '%s' must be %s", name, wanted)
			}
		}
	}
	return nil
}

// set returns what the value should have been, if it does not fit.
func (p *properties) set(id message.Property, value field.Value) (wanted string) {
	switch number, isNumber := value.Int(); id {
	case message.Headers:
		headers, isTable := value.Table()
		if items, isArray := value.Array(); !isTable && (!isArray || len(items) > 0) { // RabbitMQ writes [] for none
			return "an object"
		}
		p.SetHeaders(headers)
	case message.DeliveryMode, message.Priority:
		if !isNumber || number < 0 || number > math.MaxUint8 {
			return "an integer from 0 to 255"
		}
		p.Set(id, []byte{byte(number)})
	case message.Timestamp:
		if !isNumber || number < 0 {
			return "a number of seconds since 1970"
		}
		p.Set(id, binary.BigEndian.AppendUint64(nil, uint64(number)))
	default:
		text, isText := value.Text()
		if !isText || len(text) > maxShortString {
			return "a string of at most 255 bytes"
		}
		p.Set(id, []byte(text))
	}
	return ""
}
