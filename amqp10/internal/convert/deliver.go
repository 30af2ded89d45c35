package convert

import (
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

// AppendHead encodes a delivery up to its Body: the payload is head, m.Body and footer. It takes a message of any
// format, with its annotations not yet merged. The footer aliases the message.
func AppendHead(b []byte, m *message.Message, redelivered bool) (head, footer []byte) {
	var view message.Properties
	changed := brokerHasChanged(m)
	if changed {
		_ = view.Parse(m.ForAMQP091().Properties) // it was checked when it was published
	} else {
		_ = view.Parse(m.Properties)
	}
	b = appendHeader(b, m, &view, redelivered)

	var o original
	if !o.read(m) {
		return appendConverted(b, m, &view), nil
	}
	a := beginAnnotations(b)
	if changed {
		a.addChanged(&o.Head, m, view.Headers())
	} else if o.Annotations.Len() > 0 {
		a.addOriginal(o.Annotations, nil)
	}
	return append(append(a.end(m), o.bare...), o.dataStart...), o.footer
}

// brokerHasChanged reports whether ForAMQP091 would show more than a delivery count and a stream offset.
func brokerHasChanged(m *message.Message) bool {
	a := m.Annotations
	return a != nil && (len(a.Deaths) > 0 || len(a.Modified) > 0 || a.KeysReplaced || a.Delayed || a.Prepared != nil || a.Restored)
}

// Inspect returns the sections of a message of any format as it was published, for a filter to look at.
func Inspect(m *message.Message) Head {
	var o original
	if o.read(m) {
		return o.Head
	}
	var h Head
	head, _ := AppendHead(nil, m, false)
	for len(head) > 0 { // not parsed, since a table may be deeper than what is taken from a publisher
		section, rest, err := wire.CutUnchecked(head)
		if err != nil { // the start of a data section
			break
		}
		h.set(section.Descriptor(), section, head[:len(head)-len(rest)])
		head = rest
	}
	return h
}

func appendHeader(b []byte, m *message.Message, view *message.Properties, redelivered bool) []byte {
	var count uint32
	if m.Annotations != nil {
		count = m.Annotations.DeliveryCount
	}
	_, hasDied := m.LatestDeath()
	mode := view.Get(message.DeliveryMode)

	b = wire.AppendDescriptor(b, wire.HeaderCode)
	start := len(b)
	b = wire.Bool(len(mode) == 1 && mode[0] == persistent).Append(wire.BeginCompound(b))
	if view.Has(message.Priority) {
		b = wire.Ubyte(view.Get(message.Priority)[0]).Append(b)
	} else {
		b = wire.AppendNull(b)
	}
	if ms, ok := ttlOf(view.Get(message.Expiration)); ok {
		b = wire.AppendUint(b, ms)
	} else {
		b = wire.AppendNull(b)
	}
	b = wire.Bool(!redelivered && count == 0 && !hasDied).Append(b) // first-acquirer
	return wire.EndList(wire.AppendUint(b, count), start, 5)
}

func ttlOf[T text](expiration T) (ms uint32, ok bool) {
	if len(expiration) == 0 {
		return 0, false
	}
	n, err := strconv.ParseUint(string(expiration), 10, 64)
	return uint32(min(n, math.MaxUint32)), err == nil
}

// appendConverted encodes what follows the header from the view alone.
func appendConverted(b []byte, m *message.Message, view *message.Properties) []byte {
	headers := view.Headers()
	isEncoded := false
	if string(view.Get(message.Type)) == encodedBodyType { // as from a client that passes on what it got from a 1.0 publisher
		body, _, err := splitBody(m.Body)
		isEncoded = err == nil && len(body) > 0
	}
	a := beginAnnotations(b)
	a.addHeaders(headers, m)
	if _, has := headers.Get(typeAnnotation); view.Has(message.Type) && !isEncoded && !has {
		a.addText(typeAnnotation, view.Get(message.Type))
	}
	b = appendApplicationProperties(appendProperties(a.end(m), view, headers), headers)
	if isEncoded {
		return b
	}
	return wire.AppendBinarySize(wire.AppendDescriptor(b, wire.DataCode), len(m.Body))
}

func appendProperties(b []byte, view *message.Properties, headers field.Table) []byte {
	before := len(b)
	b = wire.AppendDescriptor(b, wire.PropertiesCode)
	start := len(b)
	b = wire.BeginCompound(b)
	end, count := before, 0
	for p := range GroupID + 1 {
		if with := appendProperty(b, p, view, headers); len(with) > len(b) {
			b, end, count = with, len(with), int(p)+1
		} else {
			b = wire.AppendNull(b)
		}
	}
	if count == 0 {
		return b[:before]
	}
	return wire.EndList(b[:end], start, count)
}

// appendProperty appends nothing for one that the view lacks.
func appendProperty(b []byte, p Property, view *message.Properties, headers field.Table) []byte {
	switch {
	case p == MessageID:
		return appendID(b, view, message.MessageID, headers, messageIDHeader)
	case p == CorrelationID:
		return appendID(b, view, message.CorrelationID, headers, correlationIDHeader)
	case p == UserID && view.Has(message.UserID):
		return wire.AppendBinary(b, view.Get(message.UserID))
	case p == ReplyTo && len(view.Get(message.ReplyTo)) > 0:
		return wire.AppendString(b, QueueAddress(string(view.Get(message.ReplyTo))))
	case p == ContentType && view.Has(message.ContentType) && utf8.Valid(view.Get(message.ContentType)):
		return wire.AppendSymbol(b, view.Get(message.ContentType))
	case p == ContentEncoding && view.Has(message.ContentEncoding) && utf8.Valid(view.Get(message.ContentEncoding)):
		return wire.AppendSymbol(b, view.Get(message.ContentEncoding))
	case p == CreationTime && view.Has(message.Timestamp):
		return wire.AppendTimestamp(b, milliseconds(be.Uint64(view.Get(message.Timestamp))))
	case p == GroupID && view.Has(message.AppID) && utf8.Valid(view.Get(message.AppID)):
		return wire.AppendString(b, view.Get(message.AppID))
	}
	return b
}

func appendID(b []byte, view *message.Properties, p message.Property, headers field.Table, header string) []byte {
	if !view.Has(p) {
		v, _ := headers.Get(header)
		if _, isText := v.Text(); isText {
			return fromField(v).Append(b)
		}
		return b
	}
	id := view.Get(p)
	if uuid, ok := parseURN(id); ok {
		return wire.UUID(uuid).Append(b)
	}
	if utf8.Valid(id) {
		return wire.AppendString(b, id)
	}
	return wire.AppendBinary(b, id)
}

func appendApplicationProperties(b []byte, headers field.Table) []byte {
	if len(headers) == 0 {
		return b
	}
	before := len(b)
	b = wire.AppendDescriptor(b, wire.ApplicationPropertiesCode)
	start, count := len(b), 0
	b = wire.BeginCompound(b)
	for e := range firstOfEachName(headers) {
		if kind := e.Value.Type(); !isAnnotation(e.Name) && kind != "array" && kind != "table" && utf8.ValidString(e.Name) {
			b = fromField(e.Value).Append(wire.AppendString(b, e.Name))
			count++
		}
	}
	if count == 0 {
		return b[:before]
	}
	return wire.EndMap(b, start, count)
}
