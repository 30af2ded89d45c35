package filter

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
)

// maxFields bounds the entries of a properties filter or an application-properties filter.
const maxFields = 16

// propertyNames is in the order of convert.Property.
var propertyNames = []string{
	"message-id", "user-id", "to", "subject", "reply-to", "correlation-id", "content-type", "content-encoding",
	"absolute-expiry-time", "creation-time", "group-id", "group-sequence", "reply-to-group-id",
}

func propertyNamed(name string) (expression, error) {
	p := convert.Property(slices.Index(propertyNames, name))
	if p < 0 {
		return nil, fmt.Errorf("a message has no property %.40q", name)
	}
	return func(h *convert.Head) value { return fromWire(h.Property(p)) }, nil
}

func applicationProperty(name string) expression {
	return func(h *convert.Head) value { return fromWire(h.ApplicationProperties.Get(name)) }
}

// parseFields reads a map of names, each with the value that the message must have for it.
func parseFields(fields wire.Value, named func(string) (expression, error)) (test, error) {
	if fields.Kind() != wire.MapKind {
		return nil, wrongType(fields, "a map")
	}
	if count := fields.Len() / 2; count > maxFields {
		return nil, fmt.Errorf("it has %d entries, and may have at most %d", count, maxFields)
	}
	var tests []test
	for key, reference := range fields.Entries() {
		name, isText := key.Text()
		if !isText {
			return nil, fmt.Errorf("its keys must be strings or symbols, and one is of type %s", key.Kind())
		}
		actual, err := named(string(name))
		if err != nil {
			return nil, err
		}
		matches, err := parseReference(reference.Clone())
		if err != nil {
			return nil, fmt.Errorf("the value for %.40q %w", name, err)
		}
		tests = append(tests, func(h *convert.Head) bool { return matches(actual(h)) })
	}
	return all(tests), nil
}

func all(tests []test) test {
	return func(h *convert.Head) bool {
		return !slices.ContainsFunc(tests, func(passes test) bool { return !passes(h) })
	}
}

func parseReference(reference wire.Value) (matches func(value) bool, err error) {
	if reference.IsNull() {
		return func(value) bool { return true }, nil
	}
	wanted := fromWire(reference)
	if wanted.kind == unknownKind {
		return nil, fmt.Errorf("is of type %s, which cannot be compared", reference.Kind())
	}
	if text := wanted.text; reference.Kind() == wire.StringKind && bytes.HasPrefix(text, []byte("&")) {
		switch {
		case bytes.HasPrefix(text, []byte("&p:")):
			return func(v value) bool { return v.kind == textKind && bytes.HasPrefix(v.text, text[3:]) }, nil
		case bytes.HasPrefix(text, []byte("&s:")):
			return func(v value) bool { return v.kind == textKind && bytes.HasSuffix(v.text, text[3:]) }, nil
		case bytes.HasPrefix(text, []byte("&&")):
			wanted.text = text[1:]
		default:
			return nil, errors.New("begins with &, which must be followed by p: for a prefix, s: for a suffix, or a second &")
		}
	}
	return wanted.equals, nil
}
