package router

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// An argument is all that Warren knows about one optional argument of a
// declaration whose settings are an S. An argument that has no such entry is
// stored and ignored.
type argument[S any] struct {
	name     string
	types    []string // of the queues or exchanges that it applies to; nil for all
	compared comparison
	values   domain[S]
}

// A comparison says when a redeclaration must agree on an argument.
type comparison uint8

const (
	always comparison = iota
	// ifBothGiven is for arguments that RabbitMQ does not compare, so that
	// applications leave them out. Two different values are still a mistake.
	ifBothGiven
	never
)

// A domain is the values that an argument may have, and what they mean.
type domain[S any] struct {
	Form
	// read puts a value into the settings, or reports that it is not allowed.
	read func(*S, field.Value) bool
}

type arguments[S any] []argument[S]

func (a *argument[S]) appliesTo(kind string) bool {
	return a.types == nil || slices.Contains(a.types, kind)
}

func (as arguments[S]) applyingTo(kinds ...string) arguments[S] {
	return slices.DeleteFunc(slices.Clone(as), func(a argument[S]) bool {
		return !slices.ContainsFunc(kinds, a.appliesTo)
	})
}

func (as arguments[S]) find(name string) *argument[S] {
	if i := slices.IndexFunc(as, func(a argument[S]) bool { return a.name == name }); i >= 0 {
		return &as[i]
	}
	return nil
}

// check refuses the first value that is not allowed.
func (as arguments[S]) check(r resource, given field.Table) error {
	var scratch S
	for _, a := range as {
		if value, found := given.Get(a.name); found && !a.values.read(&scratch, value) {
			return errArgument(a.name, r, "expected "+a.values.Allowed+", got "+describe(value))
		}
	}
	return nil
}

// fill reads the given values in the order of the list. They have passed check.
func (as arguments[S]) fill(settings *S, given field.Table) {
	for _, a := range as {
		if value, found := given.Get(a.name); found {
			a.values.read(settings, value)
		}
	}
}

func (as arguments[S]) compare(found *differences, received, current field.Table) {
	for _, a := range as {
		_, isReceived := received.Get(a.name)
		_, isCurrent := current.Get(a.name)
		if a.compared == always || a.compared == ifBothGiven && isReceived && isCurrent {
			found.compareArgument(a.name, received, current)
		}
	}
}

// parsed makes a domain of the values that parse accepts.
func parsed[S, T any](form Form, parse func(field.Value) (T, bool), set func(*S, T)) domain[S] {
	return domain[S]{form, func(settings *S, value field.Value) bool {
		result, ok := parse(value)
		if ok {
			set(settings, result)
		}
		return ok
	}}
}

// of names the unit of a number.
func (d domain[S]) of(unit string) domain[S] {
	d.Unit = unit
	return d
}

// orAsText also accepts an integer or a boolean that is written as a string.
func (d domain[S]) orAsText() domain[S] {
	read := d.read
	d.read = func(settings *S, value field.Value) bool {
		text, _ := value.Text()
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			value = field.Int(n)
		} else if text == "true" || text == "false" {
			value = field.Bool(text == "true")
		}
		return read(settings, value)
	}
	return d
}

func (d domain[S]) allows(value field.Value) bool { return d.read(new(S), value) }

func boolean[S any](set func(*S, bool)) domain[S] {
	return parsed(Form{Type: "boolean", Allowed: "a boolean"}, field.Value.Bool, set)
}

// integer accepts integers of every width.
func integer[S any](least, most int64, set func(*S, int64)) domain[S] {
	allowed := fmt.Sprintf("an integer from %d to %d", least, most)
	if least == math.MinInt64 {
		allowed = "an integer"
	} else if most == math.MaxInt64 {
		allowed = fmt.Sprintf("an integer of at least %d", least)
	}
	return parsed(Form{Type: "integer", Allowed: allowed}, func(value field.Value) (int64, bool) {
		n, ok := value.Int()
		return n, ok && least <= n && n <= most
	}, set)
}

func milliseconds[S any](least, most int64, set func(*S, time.Duration)) domain[S] {
	d := integer(least, most, func(settings *S, n int64) { set(settings, saturate(n, time.Millisecond)) })
	d.Allowed += " (milliseconds)"
	return d.of("milliseconds")
}

func shortString[S any](set func(*S, string)) domain[S] {
	return parsed(Form{Type: "string", Allowed: "a string of at most 255 bytes"}, func(value field.Value) (string, bool) {
		text, ok := value.Text()
		return text, ok && len(text) <= maxShortString
	}, set)
}

func choice(words ...string) Form {
	return Form{Type: "choice", Choices: words, Allowed: "one of " + strings.Join(words, ", ")}
}

func oneOf[S any](set func(*S, string), words ...string) domain[S] {
	return parsed(choice(words...), func(value field.Value) (string, bool) {
		text, ok := value.Text()
		return text, ok && slices.Contains(words, text)
	}, set)
}

func age[S any](set func(*S, time.Duration)) domain[S] {
	return parsed(Form{Type: "age", Allowed: "a positive number and a unit (Y, M, D, h, m or s), such as 7D"}, field.Value.Age, set)
}

// saturate multiplies, and stops at the longest duration.
func saturate(n int64, unit time.Duration) time.Duration {
	if n > math.MaxInt64/int64(unit) {
		return math.MaxInt64
	}
	return time.Duration(n) * unit
}
