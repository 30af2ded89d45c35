package stomp

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/stomp/internal/frame"
)

const (
	persistentMode   = 2
	replyQueuePrefix = string(toReplyQueue) + "/"
)

// A propertyHeader is a header that stands for a property of AMQP 0-9-1.
type propertyHeader struct {
	name string
	id   message.Property
}

var propertyHeaders = []propertyHeader{
	{"content-type", message.ContentType}, {"content-encoding", message.ContentEncoding}, {"persistent", message.DeliveryMode},
	{"priority", message.Priority}, {"correlation-id", message.CorrelationID}, {"reply-to", message.ReplyTo},
	{"expiration", message.Expiration}, {"amqp-message-id", message.MessageID}, {"timestamp", message.Timestamp},
	{"type", message.Type}, {"user-id", message.UserID}, {"app-id", message.AppID},
}

// isAboutSend reports whether a header belongs to a SEND frame, and not to its message.
func isAboutSend(h frame.Header) bool {
	return h.Name == "destination" || h.Name == "receipt" || h.Name == "transaction" || h.Name == frame.ContentLength
}

// newMessage makes a message of its own headers. It refers to the body.
func newMessage(to destination, headers frame.Headers, body []byte) (message.Message, error) {
	properties, err := toProperties(headers)
	return message.Message{
		Format: message.STOMP, Exchange: []byte(to.exchange), RoutingKey: []byte(to.key),
		Properties: properties, Original: encodeOriginal(headers), Body: body,
	}, err
}

// A message's Original is its headers in their order, repeats included: for each a name and a value, as byte
// strings of package codec. This is a stored format.
func encodeOriginal(headers frame.Headers) (original []byte) {
	for _, h := range headers {
		original = codec.AppendBytes(codec.AppendBytes(original, h.Name), h.Value)
	}
	return original
}

func decodeOriginal(original []byte) (headers frame.Headers, ok bool) {
	r := codec.NewReader(original)
	for r.Len() > 0 && r.Err() == nil {
		headers = append(headers, frame.Header{Name: r.Text(), Value: r.Text()})
	}
	return headers, r.Err() == nil
}

// toProperties gives a message's headers as the property list of AMQP 0-9-1.
func toProperties(headers frame.Headers) ([]byte, error) {
	var p message.Properties
	var table field.Table
	seen := map[string]bool{}
	for _, h := range headers {
		if seen[h.Name] {
			continue
		}
		seen[h.Name] = true
		i := slices.IndexFunc(propertyHeaders, func(ph propertyHeader) bool { return ph.name == h.Name })
		switch {
		case i >= 0:
			if err := setProperty(&p, propertyHeaders[i].id, h); err != nil {
				return nil, err
			}
		case len(h.Name) > maxNameBytes:
			return nil, refuse("Invalid header", "The name of a header may have at most %d bytes\n", maxNameBytes)
		default:
			table = append(table, field.Entry{Name: h.Name, Value: field.String(h.Value)})
		}
	}
	if len(table) > 0 {
		p.SetHeaders(table)
	}
	return p.Append(nil), nil
}

func setProperty(p *message.Properties, id message.Property, h frame.Header) error {
	switch id {
	case message.DeliveryMode:
		if persistent, _ := parseBool(h.Value); persistent {
			p.Set(id, []byte{persistentMode})
		}
	case message.Priority:
		n, err := parseNumber(h, 8)
		p.Set(id, []byte{byte(n)})
		return err
	case message.Timestamp:
		n, err := parseNumber(h, 64)
		p.Set(id, binary.BigEndian.AppendUint64(nil, n))
		return err
	case message.ReplyTo:
		h.Value = strings.TrimPrefix(h.Value, replyQueuePrefix)
		fallthrough
	default:
		if len(h.Value) > maxNameBytes {
			return refuse("Invalid header", "'%s' may have at most %d bytes\n", h.Name, maxNameBytes)
		}
		p.Set(id, []byte(h.Value))
	}
	return nil
}

// parseBool also takes True and False, as Python's clients write them.
func parseBool(text string) (value, ok bool) {
	value = strings.EqualFold(text, "true")
	return value, value || strings.EqualFold(text, "false")
}

func parseNumber(h frame.Header, bits int) (uint64, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(h.Value), 10, bits)
	if err != nil {
		return 0, refuse("Invalid header", "'%s' must be a number from 0 to %d, not %q\n", h.Name, ^uint64(0)>>(64-bits), h.Value)
	}
	return n, nil
}

// fromProperties is the inverse of toProperties, for a message of any protocol. It leaves out tables and arrays.
func fromProperties(p *message.Properties) (headers frame.Headers) {
	for _, ph := range propertyHeaders {
		if p.Has(ph.id) {
			headers = append(headers, frame.Header{Name: ph.name, Value: formatProperty(ph.id, p.Get(ph.id))})
		}
	}
	properties := headers
	for _, e := range p.Headers() {
		if text, ok := formatValue(e.Value); ok && properties.Index(e.Name) < 0 {
			headers = append(headers, frame.Header{Name: e.Name, Value: text})
		}
	}
	return headers
}

func formatProperty(id message.Property, value []byte) string {
	switch id {
	case message.DeliveryMode:
		return strconv.FormatBool(value[0] == persistentMode)
	case message.Priority:
		return strconv.Itoa(int(value[0]))
	case message.Timestamp:
		return strconv.FormatUint(binary.BigEndian.Uint64(value), 10)
	case message.ReplyTo:
		// Another protocol names a queue here, and a responder needs a destination.
		if kind, _, known := cutKind(string(value)); !known || kind == toTempQueue || !bytes.HasPrefix(value, []byte("/")) {
			return replyQueuePrefix + string(value)
		}
	}
	return string(value)
}

func formatValue(v field.Value) (text string, ok bool) {
	if seconds, ok := v.Timestamp(); ok {
		return strconv.FormatInt(seconds, 10), true
	}
	if kind := v.Type(); v.IsVoid() || kind == "table" || kind == "array" {
		return "", false
	}
	return v.String(), true
}

// appendMessageHeaders adds the headers that a rendered message has of its own.
func appendMessageHeaders(headers frame.Headers, m *message.Message) frame.Headers {
	var p message.Properties
	if p.Parse(m.Properties) != nil {
		return headers // they were checked when it was published
	}
	own, ok := publishersHeaders(m, &p)
	if !ok {
		own = fromProperties(&p)
	}
	for _, h := range own {
		// A publisher must not speak for the broker, even to a client that trims names or takes the last of a repeat.
		switch strings.TrimSpace(h.Name) {
		case "", "subscription", "destination", "message-id", "redelivered", "ack", frame.ContentLength:
			continue
		case "user-id":
			if !p.Has(message.UserID) || h.Value != string(p.Get(message.UserID)) {
				continue
			}
		}
		headers = append(headers, h)
	}
	return headers
}

// publishersHeaders returns the headers of a message from STOMP as they were sent, but for those that the broker
// has added, changed or removed in its properties, which are p.
func publishersHeaders(m *message.Message, p *message.Properties) (frame.Headers, bool) {
	if m.Format != message.STOMP {
		return nil, false
	}
	sent, ok := decodeOriginal(m.Original)
	published, err := toProperties(sent)
	if !ok || err != nil {
		return nil, false
	}
	if bytes.Equal(published, m.Properties) {
		return sent, true
	}
	var before message.Properties
	if before.Parse(published) != nil {
		return nil, false
	}
	now := fromProperties(p)
	changed := changedNames(fromProperties(&before), now)
	sent = slices.DeleteFunc(sent, func(h frame.Header) bool { return changed[h.Name] })
	return append(sent, slices.DeleteFunc(now, func(h frame.Header) bool { return !changed[h.Name] })...), true
}

// changedNames returns the names of the headers that are in only one of two lists.
func changedNames(before, after frame.Headers) map[string]bool {
	balance := map[frame.Header]int{}
	for _, h := range before {
		balance[h]--
	}
	for _, h := range after {
		balance[h]++
	}
	changed := map[string]bool{}
	for h, n := range balance {
		if n != 0 {
			changed[h.Name] = true
		}
	}
	return changed
}
