package convert

import (
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

// An annotationWriter encodes the message annotations of a delivery.
type annotationWriter struct {
	b            []byte
	start, count int
}

func beginAnnotations(b []byte) annotationWriter {
	b = wire.AppendDescriptor(b, wire.MessageAnnotationsCode)
	return annotationWriter{b: wire.BeginCompound(b), start: len(b)}
}

// end adds the annotations that every delivery has.
func (a *annotationWriter) end(m *message.Message) []byte {
	a.addText(exchangeAnnotation, m.Exchange)
	a.addText(routingKeyAnnotation, m.RoutingKey)
	if m.Annotations != nil && m.Annotations.StreamOffset != nil {
		a.b = wire.AppendLong(wire.AppendSymbol(a.b, streamOffsetAnnotation), int64(*m.Annotations.StreamOffset))
		a.count++
	}
	return wire.EndMap(a.b, a.start, a.count)
}

func (a *annotationWriter) add(name string, v wire.Value) {
	a.b = v.Append(wire.AppendSymbol(a.b, name))
	a.count++
}

func (a *annotationWriter) addText(name string, text []byte) {
	if !utf8.Valid(text) {
		a.add(name, wire.String(string(text)))
		return
	}
	a.b = wire.AppendString(wire.AppendSymbol(a.b, name), text)
	a.count++
}

// addOriginal adds the publisher's annotations as they came, less the outdated ones.
func (a *annotationWriter) addOriginal(annotations wire.Value, outdated map[string]bool) {
	for key, v := range annotations.Entries() {
		if name, _ := key.Text(); !isBrokers(name) && !outdated[string(name)] {
			a.b = v.Append(key.Append(a.b))
			a.count++
		}
	}
}

// addChanged adds the annotations of a 1.0 message that now shows other headers than it was published with.
// What has not changed keeps the publisher's encoding, whose types are finer than those of the view.
func (a *annotationWriter) addChanged(h *Head, m *message.Message, shown field.Table) {
	var d Decoder
	_, _, _ = d.makeView(h) // the stored view will not do: in a restored message it is the changed one
	unmatched := map[string]field.Value{}
	for e := range firstOfEachName(d.view.Headers()) {
		unmatched[e.Name] = e.Value
	}
	var changed field.Table
	outdated := map[string]bool{}
	for e := range firstOfEachName(shown) {
		if published, was := unmatched[e.Name]; !was || published != e.Value {
			changed, outdated[annotationFor(e.Name)] = append(changed, e), true
		}
		delete(unmatched, e.Name)
	}
	for removed := range unmatched {
		outdated[annotationFor(removed)] = true
	}
	a.addOriginal(h.Annotations, outdated)
	a.addHeaders(changed, m)
}

func annotationFor(header string) string {
	if header == ccHeader {
		return ccAnnotation
	}
	return header
}

// addHeaders adds those headers of the view that are annotations, and the message's deaths.
func (a *annotationWriter) addHeaders(headers field.Table, m *message.Message) {
	if len(headers) == 0 {
		return
	}
	_, hasCopies := headers.Get(ccHeader)
	for e := range firstOfEachName(headers) {
		name := annotationFor(e.Name)
		if isAnnotation(name) && !isBrokers(name) && utf8.ValidString(name) && (e.Name != ccAnnotation || !hasCopies) {
			a.add(name, fromField(e.Value))
		}
	}
	deaths := m.Deaths()
	if len(deaths) == 0 { // then any header that tells of one is a client's
		return
	}
	for _, name := range deathSummaries {
		if v, has := headers.Get(name); has {
			a.add(name, fromField(v))
		}
	}
	entries := make([]wire.Map, len(deaths))
	for i := range deaths {
		entries[i] = fromDeath(&deaths[i])
	}
	a.add(deathsAnnotation, wire.Maps(entries...))
}

func fromDeath(d *message.Death) wire.Map {
	first := wire.Timestamp(milliseconds(uint64(d.Time)))
	m := wire.Map{
		wire.Named("queue", wire.String(d.Queue)),
		wire.Named("reason", wire.Symbol(d.Reason)),
		wire.Named("count", wire.Ulong(uint64(d.Count))),
		wire.Named("first-time", first),
		wire.Named("exchange", wire.String(d.Exchange)),
		wire.Named("routing-keys", wire.Strings(d.RoutingKeys...)),
	}
	if d.Count == 1 { // the time of a later death is not recorded
		m = append(m, wire.Named("last-time", first))
	}
	if ms, ok := ttlOf(d.Expiration); ok {
		m = append(m, wire.Named("ttl", wire.Uint(ms)))
	}
	return m
}
