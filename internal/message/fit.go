package message

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
)

// Translate replaces the properties with ones whose headers a client of the dialect can decode. It
// allocates nothing if it can decode them as they are.
func (m *Message) Translate(d field.Dialect) {
	if d.Reads(encodedHeaders(m.Properties)) {
		return
	}
	var p Properties
	if p.Parse(m.Properties) == nil { // they were checked when it was published
		p.Set(Headers, d.Translate(p.Get(Headers)))
		m.Properties = p.Append(nil)
	}
}

// encodedHeaders finds the headers in a property list without the cost of parsing it.
func encodedHeaders(properties []byte) []byte {
	if len(properties) < 2 || be.Uint16(properties)&Headers.flag() == 0 {
		return nil
	}
	flags, rest := be.Uint16(properties), properties[2:]
	for id := range Headers { // those before it are short strings
		if flags&id.flag() != 0 && len(rest) > 0 {
			rest = rest[min(1+int(rest[0]), len(rest)):]
		}
	}
	if len(rest) < 4 || uint64(be.Uint32(rest)) > uint64(len(rest)-4) {
		return nil
	}
	return rest[4:][:be.Uint32(rest)]
}

// Fit leaves out as little as it can of what brokers have added to the headers of a message from
// ForAMQP091, so that its properties take at most maxBytes. All else stays, so they may still not fit.
//
// The same headers count as a broker's where a client has published them again with a delivery.
func (m *Message) Fit(maxBytes int) (fits bool) {
	var p Properties
	if len(m.Properties) <= maxBytes || p.Parse(m.Properties) != nil || !p.Has(Headers) {
		return len(m.Properties) <= maxBytes
	}
	var kept, added field.Table
	for _, e := range p.Headers() {
		if isBrokers(e) {
			added = append(added, e)
		} else {
			kept = append(kept, e)
		}
	}
	p.SetHeaders(kept)
	space := maxBytes - len(p.Append(nil))
	if space < 0 {
		return false
	}
	slices.SortStableFunc(added, func(a, b field.Entry) int { return rank(a.Name) - rank(b.Name) })
	for _, e := range added {
		if e.Name == deathHeader {
			e.Value = latestDeaths(e.Value, space)
		}
		if size := entryBytes(e.Name, e.Value); size <= space {
			kept, space = append(kept, e), space-size
		}
	}
	p.SetHeaders(kept)
	m.Properties = p.Append(nil)
	return true
}

// brokerHeaders are the headers that a broker writes, those that consumers depend on most first.
var brokerHeaders = []string{streamOffsetHeader, deliveryCountHeader, delayHeader, deathHeader, lastDeathPrefix, firstDeathPrefix}

func isBrokers(e field.Entry) bool {
	if e.Name == delayHeader { // the publisher's, until it has been served and negated
		ms, _ := e.Value.Int()
		return ms < 0
	}
	return rank(e.Name) >= 0
}

// rank is a header's place in brokerHeaders, or -1.
func rank(name string) int {
	for _, suffix := range []string{"exchange", "queue", "reason"} {
		if prefix, ok := strings.CutSuffix(name, suffix); ok && (prefix == lastDeathPrefix || prefix == firstDeathPrefix) {
			name = prefix
		}
	}
	return slices.Index(brokerHeaders, name)
}

// latestDeaths shortens an x-death header to what fits the space. It keeps at least one death, since
// consumers read the first without looking at the length.
func latestDeaths(list field.Value, space int) field.Value {
	deaths, _ := list.Array()
	empty := entryBytes(deathHeader, field.Array())
	size := empty
	for i, death := range deaths {
		size += entryBytes(deathHeader, field.Array(death)) - empty
		if size > space && i > 0 {
			return field.Array(deaths[:i]...)
		}
	}
	return list
}

func entryBytes(name string, v field.Value) int {
	return len(field.Table{{Name: name, Value: v}}.Append(nil))
}
