// Package filter reads the filters that an AMQP 1.0 consumer puts on a stream, and matches messages against them.
//
// A match takes time in proportion to the message's properties, for each of a bounded number of terms.
package filter

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

// RabbitMQ's own filters, which have no numeric descriptors.
const (
	offsetFilter     = "rabbitmq:stream-offset-spec"
	valuesFilter     = "rabbitmq:stream-filter"
	unfilteredFilter = "rabbitmq:stream-match-unfiltered"
)

// A JMS selector, which Warren does not evaluate.
const (
	selectorFilter     = "apache.org:selector-filter:string"
	selectorFilterCode = 0x0000468C_00000004
)

// valueAnnotation is what valuesFilter is matched against.
const valueAnnotation = "x-stream-filter-value"

// maxValues bounds the values of a valuesFilter, each of which has at most maxValueBytes.
const (
	maxValues     = 256
	maxValueBytes = 255
)

// A Set is the filters of one link.
type Set struct {
	// InForce has those of the consumer's filters that are known, for the reply to its attach.
	InForce wire.Map
	// Arguments are for the subscription, and say where it starts.
	Arguments field.Table
	// Match reports whether a message passes all the filters. It is nil if every message does.
	Match func(*message.Message) bool
}

// A test is a filter that looks at messages.
type test func(*convert.Head) bool

// A builder collects the filters of a Set.
type builder struct {
	Set
	tests           []test
	values          map[string]bool // nil without a valuesFilter
	matchUnfiltered bool
}

// Parse reads the filters of a source. It leaves out unknown ones, as the specification asks. For a known one that
// is invalid it returns a *wire.Error: few clients look at the reply, and the others would get every message.
func Parse(filters wire.Map) (Set, error) {
	var b builder
	seen := map[string]bool{}
	for _, e := range filters {
		kind := kindOf(e)
		known, err := b.add(kind, e.Value)
		if err == nil && known && seen[kind] {
			err = errors.New("a link may have only one of its kind")
		}
		if err != nil {
			return Set{}, wire.Errorf(wire.InvalidField, "the filter %s is invalid: %v", kind, err)
		}
		if known {
			b.InForce, seen[kind] = append(b.InForce, e), true
		}
	}
	if b.values != nil {
		b.tests = append(b.tests, hasValue(b.values, b.matchUnfiltered))
	}
	if passes := all(b.tests); len(b.tests) > 0 {
		b.Match = func(m *message.Message) bool {
			h := convert.Inspect(m)
			return passes(&h)
		}
	}
	return b.Set, nil
}

// HasSelector reports whether one of the filters is a JMS selector, by its descriptor's name or code.
func HasSelector(filters wire.Map) bool {
	return slices.ContainsFunc(filters, func(e wire.Entry) bool {
		code, _ := e.Value.DescribedBy().Uint()
		return code == selectorFilterCode || kindOf(e) == selectorFilter
	})
}

// kindOf returns the name of a filter's descriptor. For a value that has none, the key stands in.
func kindOf(e wire.Entry) string {
	if d := e.Value.Descriptor(); d != wire.NoDescriptor {
		return d.String()
	}
	name, isText := e.Value.DescribedBy().Text()
	if !isText {
		name, _ = e.Key.Text()
	}
	return string(name)
}

func (b *builder) add(kind string, v wire.Value) (known bool, err error) {
	var t test
	switch kind {
	case offsetFilter:
		return true, b.setOffset(v)
	case valuesFilter:
		return true, b.setValues(v)
	case unfilteredFilter:
		var ok bool
		if b.matchUnfiltered, ok = v.Bool(); !ok {
			return true, wrongType(v, "a boolean")
		}
		return true, nil
	case wire.PropertiesFilterCode.String():
		t, err = parseFields(v, propertyNamed)
	case wire.ApplicationPropertiesFilterCode.String():
		t, err = parseFields(v, func(name string) (expression, error) { return applicationProperty(name), nil })
	case wire.SQLFilterCode.String():
		text, ok := v.Text()
		if !ok {
			return true, wrongType(v, "a string")
		}
		t, err = parseSQL(string(text), time.Now)
	default:
		return false, nil
	}
	b.tests = append(b.tests, t)
	return true, err
}

func wrongType(v wire.Value, wanted string) error {
	return fmt.Errorf("it must be %s, and is of type %s", wanted, v.Kind())
}

// setOffset leaves it to the stream to check a text.
func (b *builder) setOffset(v wire.Value) error {
	var offset field.Value
	if text, ok := v.Text(); ok {
		offset = field.String(string(text))
	} else if ms, ok := v.Timestamp(); ok {
		offset = field.Time(time.UnixMilli(max(ms, 0)))
	} else if n, ok := v.Int(); ok {
		offset = field.Int(n)
	} else if _, ok := v.Uint(); ok {
		offset = field.Int(math.MaxInt64)
	} else {
		return wrongType(v, "a string, an offset or a timestamp")
	}
	b.Arguments = field.Table{{Name: "x-stream-offset", Value: offset}}
	return nil
}

func (b *builder) setValues(v wire.Value) error {
	if _, isText := v.Text(); isText {
		v = wire.List(v)
	}
	if v.Kind() != wire.ListKind && v.Kind() != wire.ArrayKind {
		return wrongType(v, "a string or a list of strings")
	}
	if v.Len() == 0 { // as in RabbitMQ, that is no filter
		return nil
	}
	if v.Len() > maxValues {
		return fmt.Errorf("it has %d values, and may have at most %d", v.Len(), maxValues)
	}
	b.values = map[string]bool{}
	for item := range v.Items() {
		text, isText := item.Text()
		if !isText || len(text) > maxValueBytes {
			return fmt.Errorf("each value must be a string of at most %d bytes", maxValueBytes)
		}
		b.values[string(text)] = true
	}
	return nil
}

func hasValue(values map[string]bool, matchUnfiltered bool) test {
	return func(h *convert.Head) bool {
		if v := fromWire(h.Annotations.Get(valueAnnotation)); len(v.text) > 0 { // an empty one counts as none, as in RabbitMQ
			return values[string(v.text)]
		}
		return matchUnfiltered
	}
}
