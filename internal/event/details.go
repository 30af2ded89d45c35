package event

import (
	"slices"

	"github.com/warrenmq/warren/internal/field"
)

// maxDetailBytes bounds an event's details, to which clients contribute arguments and properties. With it
// a message's headers fit the smallest frame that AMQP allows, and the audit trail has a bound in bytes.
const maxDetailBytes = 1536

// Text is a detail.
func Text(name, text string) field.Entry { return field.Entry{Name: name, Value: field.String(text)} }

// Flag is a detail.
func Flag(name string, on bool) field.Entry { return field.Entry{Name: name, Value: field.Bool(on)} }

// Number is a detail.
func Number(name string, n int64) field.Entry { return field.Entry{Name: name, Value: field.Int(n)} }

// Table is a detail.
func Table(name string, t field.Table) field.Entry {
	return field.Entry{Name: name, Value: field.Nested(t)}
}

// List is a detail.
func List(name string, texts []string) field.Entry {
	items := make([]field.Value, len(texts))
	for i, text := range texts {
		items[i] = field.String(text)
	}
	return field.Entry{Name: name, Value: field.Array(items...)}
}

// Bounded returns the event without the details that are too large, which the detail "omitted" then names.
// It also leaves out a table that is nested too deep to be decoded again, now that it is inside another.
func (e Event) Bounded() Event {
	var kept field.Table
	var omitted []string
	var encoded []byte
	for i, detail := range e.Details {
		longer := e.Details[i : i+1].Append(encoded)
		if len(longer) > maxDetailBytes || field.Check(longer[len(encoded):]) != nil {
			omitted = append(omitted, detail.Name)
		} else {
			kept, encoded = append(kept, detail), longer
		}
	}
	if omitted != nil {
		e.Details = slices.Clip(append(kept, List("omitted", omitted)))
	}
	return e
}
