package message

import (
	"encoding/binary"
	"errors"

	"github.com/warrenmq/warren/internal/field"
)

var be = binary.BigEndian

// A Property is one of the properties of the basic class.
type Property uint8

// The properties, in their order on the wire.
const (
	ContentType Property = iota
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
	propertyCount
)

func (p Property) flag() uint16 { return 1 << (15 - p) }

// shape gives the width of the property's length prefix, or else its fixed width.
func (p Property) shape() (prefix, width int) {
	switch p {
	case Headers:
		return 4, 0
	case DeliveryMode, Priority:
		return 0, 1
	case Timestamp:
		return 0, 8
	}
	return 1, 0
}

var errProperties = errors.New("the content header's properties do not match its flags")

// Properties is a parsed property list. Its values alias the bytes that were parsed. The zero value
// has no properties.
type Properties struct {
	flags  uint16
	values [propertyCount][]byte // without length prefixes; meaningful only where flagged
}

// Parse checks a property list, headers included, and points p at it.
func (p *Properties) Parse(data []byte) error {
	p.flags = 0
	if len(data) < 2 {
		return errProperties
	}
	flags := be.Uint16(data)
	data = data[2:]
	for id := Property(0); id < propertyCount && flags<<id != 0; id++ {
		if flags&id.flag() == 0 {
			continue
		}
		prefix, width := id.shape()
		if len(data) < prefix {
			return errProperties
		}
		for _, b := range data[:prefix] {
			width = width<<8 | int(b)
		}
		if width < 0 || len(data)-prefix < width {
			return errProperties
		}
		p.values[id], data = data[prefix:prefix+width], data[prefix+width:]
	}
	if len(data) > 0 || flags&3 != 0 {
		return errProperties
	}
	p.flags = flags
	return field.Check(p.Get(Headers))
}

// Has reports whether the property is present, even if empty.
func (p *Properties) Has(id Property) bool { return p.flags&id.flag() != 0 }

// Get returns the property's bytes without their length prefix, or nil.
func (p *Properties) Get(id Property) []byte {
	if !p.Has(id) {
		return nil
	}
	return p.values[id]
}

// Set gives a property a value, which must fit its type. The parsed bytes stay as they are: see Append.
func (p *Properties) Set(id Property, value []byte) {
	p.flags |= id.flag()
	p.values[id] = value
}

// Remove takes a property away.
func (p *Properties) Remove(id Property) { p.flags &^= id.flag() }

// Header returns one header's value. It allocates only if the header is there.
func (p *Properties) Header(name string) (field.Value, bool) {
	return field.Lookup(p.Get(Headers), name)
}

// Headers decodes all headers.
func (p *Properties) Headers() field.Table {
	headers, _ := field.Parse(p.Get(Headers)) // checked by Parse
	return headers
}

// SetHeaders replaces all headers.
func (p *Properties) SetHeaders(t field.Table) { p.Set(Headers, t.Append(nil)) }

// Append encodes the property list.
func (p *Properties) Append(b []byte) []byte {
	b = be.AppendUint16(b, p.flags)
	for id := range propertyCount {
		if !p.Has(id) {
			continue
		}
		switch prefix, _ := id.shape(); prefix {
		case 1:
			b = append(b, byte(len(p.values[id])))
		case 4:
			b = be.AppendUint32(b, uint32(len(p.values[id])))
		}
		b = append(b, p.values[id]...)
	}
	return b
}
