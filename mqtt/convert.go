package mqtt

import (
	"bytes"
	"math"
	"strconv"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
)

// The headers in which other protocols have what their properties cannot hold. The names are RabbitMQ's.
const (
	responseTopicHeader = "x-reply-to-topic"
	correlationHeader   = "x-correlation-id"

	ccHeader, bccHeader = "CC", "BCC"
)

const (
	maxShortString = 255
	// maxExpirySeconds is ten years, the longest that a queue takes.
	maxExpirySeconds = 315_360_000
	// maxUserPropertyBytes bounds the headers that a message of another protocol brings along.
	maxUserPropertyBytes = 64 << 10
)

// plainProperties are those of a message that has only a QoS, by that QoS.
var plainProperties = [3][]byte{withDeliveryMode(1), withDeliveryMode(2), withDeliveryMode(2)}

func withDeliveryMode(mode byte) []byte {
	var p message.Properties
	p.Set(message.DeliveryMode, []byte{mode})
	return p.Append(nil)
}

// A converter turns MQTT's messages into the broker's. Each is valid until the next, as they share its buffers.
type converter struct{ key, original []byte }

func (cv *converter) toBroker(exchange []byte, p *publication) (message.Message, error) {
	if len(p.Topic) > maxTopicBytes {
		return message.Message{}, packet.Errorf(packet.TopicNameInvalid, "the topic '%.40s...' is longer than %d bytes", p.Topic, maxTopicBytes)
	}
	if cap(cv.original) > 1<<10 { // an idle connection should not keep the memory of one large message
		cv.original = nil
	}
	dotted := bytes.IndexByte(p.Topic, '.') >= 0
	cv.key = appendRoutingKey(cv.key[:0], p.Topic)
	cv.original = appendPublication(append(cv.original[:0], byte(publicationKind)), p, dotted)
	m := message.Message{
		Format: message.MQTT, Exchange: exchange, RoutingKey: cv.key, Properties: plainProperties[p.QoS], Original: cv.original, Body: p.Payload,
	}
	if len(p.Properties) == 0 && !p.Expires && !dotted {
		return m, nil
	}
	var err error
	m.Properties, err = brokerProperties(&p.Message, dotted)
	return m, err
}

// brokerProperties is the view that queues and other protocols have of a message.
func brokerProperties(m *packet.Message, dotted bool) ([]byte, error) {
	metadata, err := m.Properties.Metadata()
	if err != nil {
		return nil, err
	}
	var p message.Properties
	var headers field.Table
	p.Set(message.DeliveryMode, []byte{min(m.QoS, 1) + 1})
	if m.Expires {
		p.Set(message.Expiration, strconv.AppendInt(nil, 1000*int64(min(m.Expiry, maxExpirySeconds)), 10))
	}
	if t := metadata.ContentType; t != "" && len(t) <= maxShortString {
		p.Set(message.ContentType, []byte(t))
	}
	if data := metadata.CorrelationData; len(data) > maxShortString || !packet.ValidText(data) {
		headers = append(headers, field.Entry{Name: correlationHeader, Value: field.Bytes(data)})
	} else if len(data) > 0 {
		p.Set(message.CorrelationID, data)
	}
	if topic := metadata.ResponseTopic; topic != "" {
		headers = append(headers, field.Entry{Name: responseTopicHeader, Value: field.String(string(swapSeparators([]byte(topic))))})
	}
	if dotted {
		headers = append(headers, field.Entry{Name: bccHeader, Value: field.Array(field.String(string(swapSeparators(m.Topic))))})
	}
	if headers = withUserProperties(headers, metadata.User); len(headers) > 0 {
		p.SetHeaders(headers)
	}
	return p.Append(nil), nil
}

// withUserProperties adds the first of each name. It leaves out those that would be taken for routing keys.
func withUserProperties(headers field.Table, user []packet.UserProperty) field.Table {
	taken := map[string]bool{ccHeader: true, bccHeader: true}
	for _, header := range headers {
		taken[header.Name] = true
	}
	for _, u := range user {
		if len(u.Key) <= maxShortString && !taken[u.Key] {
			taken[u.Key] = true
			headers = append(headers, field.Entry{Name: u.Key, Value: field.String(u.Value)})
		}
	}
	return headers
}

// fromBroker returns any message as MQTT has it. One whose Original is damaged is converted like another protocol's.
func fromBroker(m *message.Message) publication {
	if kindOf(m) != publicationKind {
		return fromOtherProtocol(m)
	}
	p, err := readPublication(readerOf(m.Original, publicationKind), m.Body)
	if err != nil {
		return fromOtherProtocol(m)
	}
	if len(p.Topic) == 0 || !bytes.Equal(appendRoutingKey(nil, p.Topic), m.RoutingKey) { // dead-lettering may have changed the key
		p.Topic = topicOf(m.RoutingKey)
	}
	if m.Annotations != nil && len(m.Annotations.Deaths) > 0 { // or it would expire again wherever it goes
		p.Expires = false
	}
	return p
}

func fromOtherProtocol(m *message.Message) publication {
	converted := packet.Message{Topic: topicOf(m.RoutingKey), QoS: 1, Payload: m.Body}
	var p message.Properties
	if p.Parse(m.ForAMQP091().Properties) != nil {
		return publication{Message: converted}
	}
	if mode := p.Get(message.DeliveryMode); len(mode) == 0 || mode[0] != 2 {
		converted.QoS = 0
	}
	if p.Has(message.Expiration) {
		ms, err := strconv.ParseUint(string(p.Get(message.Expiration)), 10, 63)
		converted.Expires, converted.Expiry = err == nil, uint32(min((ms+999)/1000, math.MaxUint32))
	}
	if p.Has(message.ContentType) || p.Has(message.CorrelationID) || p.Has(message.Headers) {
		converted.Properties = metadataOf(&p).Encode()
	}
	return publication{Message: converted}
}

// metadataOf leaves out what MQTT cannot carry.
func metadataOf(p *message.Properties) packet.Metadata {
	metadata := packet.Metadata{CorrelationData: p.Get(message.CorrelationID)}
	if t := p.Get(message.ContentType); packet.ValidText(t) {
		metadata.ContentType = string(t)
	}
	room := maxUserPropertyBytes
	for _, header := range p.Headers() {
		value, isSimple := textOf(header.Value)
		size := 5 + len(header.Name) + len(value)
		switch {
		case !isSimple || len(value) > math.MaxUint16:
		case header.Name == responseTopicHeader:
			if topic := swapSeparators([]byte(value)); packet.ValidTopic(topic) {
				metadata.ResponseTopic = string(topic)
			}
		case header.Name == correlationHeader:
			metadata.CorrelationData = []byte(value)
		case size <= room && packet.ValidText([]byte(header.Name)) && packet.ValidText([]byte(value)):
			room -= size
			metadata.User = append(metadata.User, packet.UserProperty{Key: header.Name, Value: value})
		}
	}
	return metadata
}

// textOf writes a header's value as text, unless it is a table or an array.
func textOf(v field.Value) (text string, isSimple bool) {
	if seconds, ok := v.Timestamp(); ok {
		return strconv.FormatInt(seconds, 10), true
	}
	if v.IsVoid() {
		return "", true
	}
	if t := v.Type(); t == "table" || t == "array" {
		return "", false
	}
	return v.String(), true
}
