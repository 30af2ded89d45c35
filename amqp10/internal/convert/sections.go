// Package convert turns the payload of an AMQP 1.0 transfer into a message.Message, and any message into a payload.
//
// A message's view is its AMQP 0-9-1 property list, by which the broker routes it and from which other protocols
// convert. The publisher's bare message and footer are kept beside the view, and reach a consumer unchanged.
package convert

import (
	"github.com/warrenmq/warren/amqp10/internal/wire"
)

// maxHeadBytes bounds the sections before a body, and the view that is made of them. A view of that size still
// fits the one frame that AMQP 0-9-1 has for it.
const maxHeadBytes = 128<<10 - 20

var errLargeHead = wire.Errorf(wire.MessageSizeExceeded,
	"a message's header, annotations and properties may take at most %d bytes, in AMQP 1.0 and as AMQP 0-9-1 headers", maxHeadBytes)

// A Head has the sections that come before a message's body, less the delivery annotations. An absent one is null.
type Head struct {
	Header, Annotations, Properties, ApplicationProperties wire.Value

	// As they were encoded.
	header, annotations, bare []byte
}

// A Property is a field of the properties section.
type Property int

// The properties, in their order on the wire.
const (
	MessageID Property = iota
	UserID
	To
	Subject
	ReplyTo
	CorrelationID
	ContentType
	ContentEncoding
	AbsoluteExpiryTime
	CreationTime
	GroupID
	GroupSequence
	ReplyToGroupID
)

// The fields of the header section that are the publisher's.
const (
	durableField = iota
	priorityField
	ttlField
)

// Property returns one of the properties, or null.
func (h *Head) Property(p Property) wire.Value { return item(h.Properties, int(p)) }

// Priority returns the header's priority, or null.
func (h *Head) Priority() wire.Value { return item(h.Header, priorityField) }

func item(list wire.Value, index int) wire.Value {
	for v := range list.Items() {
		if index == 0 {
			return v
		}
		index--
	}
	return wire.Value{}
}

// parse reads and checks the sections at the start of data, and returns what follows them.
func (h *Head) parse(data []byte) (rest []byte, err error) {
	rest = data
	for last := wire.Descriptor(0); len(rest) > 0; {
		d := wire.PeekDescriptor(rest)
		if d < wire.HeaderCode || d > wire.ApplicationPropertiesCode {
			break
		}
		if d <= last {
			return nil, misplaced(d.String())
		}
		section, after, err := wire.CutUnchecked(rest)
		if err != nil {
			return nil, err
		}
		if len(data)-len(after) > maxHeadBytes {
			return nil, errLargeHead
		}
		if err := checkSection(d, section); err != nil {
			return nil, err
		}
		h.set(d, section, rest[:len(rest)-len(after)])
		last, rest = d, after
	}
	return rest, nil
}

func (h *Head) set(d wire.Descriptor, section wire.Value, encoded []byte) {
	switch d {
	case wire.HeaderCode:
		h.Header, h.header = section, encoded
	case wire.MessageAnnotationsCode:
		h.Annotations, h.annotations = section, encoded
	case wire.PropertiesCode:
		h.Properties, h.bare = section, encoded
	case wire.ApplicationPropertiesCode:
		h.ApplicationProperties = section
		if h.bare == nil {
			h.bare = encoded
		} else { // the two are adjacent
			h.bare = h.bare[:len(h.bare)+len(encoded)]
		}
	}
}

func checkSection(d wire.Descriptor, section wire.Value) error {
	kind := wire.MapKind
	if d == wire.HeaderCode || d == wire.PropertiesCode {
		kind = wire.ListKind
	}
	if section.Kind() != kind && section.Kind() != wire.NullKind {
		return wire.Errorf(wire.DecodeError, "the section %s must be a %s, and is of type %s", d, kind, section.Kind())
	}
	if err := section.Check(); err != nil || d != wire.PropertiesCode || section.Len() == 0 {
		return err
	}
	return checkProperties(section)
}

// checkProperties looks only at those that the broker acts on.
func checkProperties(properties wire.Value) error {
	fields := properties.Fields()
	_, userID, to, subject := fields.Next(), fields.Next(), fields.Next(), fields.Next()
	isTextOrNull := func(v wire.Value) bool {
		_, isText := v.Text()
		return isText || v.IsNull()
	}
	switch {
	case userID.Kind() != wire.BinaryKind && !isTextOrNull(userID) || len(userID.Bytes()) > maxShortString:
		return invalid("user-id", userID, "a binary of at most 255 bytes") // it is checked through the view, so it must fit that
	case !isTextOrNull(to):
		return invalid("to", to, "a string")
	case !isTextOrNull(subject):
		return invalid("subject", subject, "a string")
	}
	return nil
}

func misplaced(what string) error {
	return wire.Errorf(wire.DecodeError, "a message has %s where no such section may be", what)
}

// splitBody parts what follows a head into the sections of the body, which may be none, and the footer.
// What a body holds is its publisher's business, and is not looked at.
func splitBody(data []byte) (body, footer []byte, err error) {
	for rest, last := data, wire.Descriptor(0); len(rest) > 0; {
		section, after, err := wire.CutUnchecked(rest)
		if err != nil {
			return nil, nil, err
		}
		switch d := section.Descriptor(); {
		case d == wire.FooterCode && len(after) == 0:
			return data[:len(data)-len(rest)], rest, checkSection(d, section)
		case d == wire.DataCode && section.Kind() == wire.BinaryKind && (last == 0 || last == d),
			d == wire.SequenceCode && section.Kind() == wire.ListKind && (last == 0 || last == d),
			d == wire.ValueCode && last == 0:
			last, rest = d, after
		default:
			return nil, nil, misplaced(section.Type())
		}
	}
	return data, nil, nil
}

// ParseRequest reads a message whose body is one amqp-value, or absent. The results alias the payload.
func ParseRequest(payload []byte) (h Head, value wire.Value, err error) {
	rest, err := h.parse(payload)
	if err != nil {
		return h, value, err
	}
	body, _, err := splitBody(rest)
	if err != nil || len(body) == 0 {
		return h, value, err
	}
	if value, _, err = wire.Cut(body); err == nil && value.Descriptor() != wire.ValueCode {
		err = wire.Errorf(wire.DecodeError, "the body of a request must be %s, and is %s", wire.ValueCode, value.Type())
	}
	return h, value, err
}
