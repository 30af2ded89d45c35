package linkspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

const maxNameBytes = math.MaxUint8

// An object is a JSON object that is being read. Each method takes its key out, so that what is left at
// the end is unknown. It keeps the first error. A key whose value is null counts as absent.
//
// Errors name keys and never values, since a URI may have been put under the wrong key.
type object struct {
	keys map[string]json.RawMessage
	err  error
}

func readObject(value json.RawMessage) *object {
	o := &object{err: checkSize(value)}
	if o.err == nil && (json.Unmarshal(value, &o.keys) != nil || o.keys == nil) {
		o.err = errors.New("its value must be a JSON object")
	}
	maps.DeleteFunc(o.keys, func(_ string, v json.RawMessage) bool { return string(v) == "null" })
	return o
}

func (o *object) fail(format string, args ...any) {
	if o.err == nil {
		o.err = fmt.Errorf(format, args...)
	}
}

// finish refuses the keys that nothing has taken. The owner is what they would be keys of.
func (o *object) finish(owner string) error {
	if len(o.keys) > 0 {
		o.fail("%.60q is not a key of %s", slices.Min(slices.Collect(maps.Keys(o.keys))), owner)
	}
	return o.err
}

// spelling returns the name under which a key is given. The current name wins over the old one.
func (o *object) spelling(current, old string) string {
	if o.keys[current] == nil {
		return old
	}
	delete(o.keys, old)
	return current
}

// ignore accepts keys that have no effect here.
func (o *object) ignore(keys ...string) {
	for _, key := range keys {
		delete(o.keys, key)
	}
}

// take decodes a key, and returns nil if it is absent or not allowed.
func take[T any](o *object, key, expected string, allows func(T) bool) *T {
	text := o.keys[key]
	if text == nil {
		return nil
	}
	delete(o.keys, key)
	value := new(T)
	if json.Unmarshal(text, value) != nil || allows != nil && !allows(*value) {
		o.fail("'%s' must be %s", key, expected)
		return nil
	}
	return value
}

func valueOr[T any](given *T, fallback T) T {
	if given == nil {
		return fallback
	}
	return *given
}

func (o *object) optionalName(key string) *string {
	return take(o, key, "a string of at most 255 bytes", func(s string) bool { return len(s) <= maxNameBytes })
}

func (o *object) name(key string) string { return valueOr(o.optionalName(key), "") }

func (o *object) text(key string) string { return valueOr(take[string](o, key, "a string", nil), "") }

func (o *object) flag(key string, fallback bool) bool {
	return valueOr(take[bool](o, key, "true or false", nil), fallback)
}

func (o *object) integer(key string, least, most int64) *int64 {
	expected := fmt.Sprintf("an integer from %d to %d", least, most)
	return take(o, key, expected, func(n int64) bool { return least <= n && n <= most })
}

func (o *object) table(key string) field.Table {
	return valueOr(take[field.Table](o, key, "a JSON object", nil), nil)
}

func oneOf[T ~string](o *object, key string, fallback T, words ...T) T {
	names := make([]string, len(words))
	for i, word := range words {
		names[i] = string(word)
	}
	allows := func(word T) bool { return word == "" || slices.Contains(words, word) }
	if word := valueOr(take(o, key, "one of "+strings.Join(names, ", "), allows), ""); word != "" {
		return word
	}
	return fallback
}

func (o *object) ackMode(fallback AckMode) AckMode {
	return oneOf(o, "ack-mode", fallback, OnConfirm, OnPublish, NoAck)
}

func (o *object) prefetch(key string, fallback int) int {
	switch n := o.integer(key, 0, math.MaxUint32); {
	case n == nil:
		return fallback
	case *n == 0 || *n > MaxPrefetch:
		return MaxPrefetch
	default:
		return int(*n)
	}
}

func (o *object) reconnectDelay(fallback time.Duration) time.Duration {
	const longest = 7 * 24 * 60 * 60
	seconds := take(o, "reconnect-delay", fmt.Sprintf("a number of seconds from 0 to %d", longest), func(s float64) bool { return 0 <= s && s <= longest })
	if seconds == nil {
		return fallback
	}
	return time.Duration(*seconds * float64(time.Second))
}

// A uriList is the texts of one URI or of several.
type uriList []string

func (l *uriList) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*l = uriList{one}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// uris reads a key that is required.
func (o *object) uris(key, defaultVhost string) (uris []URI) {
	expected := fmt.Sprintf("a URI, or a list of 1 to %d", MaxURIs)
	texts := take(o, key, expected, func(l uriList) bool { return 0 < len(l) && len(l) <= MaxURIs })
	if texts == nil {
		o.fail("'%s' is required", key)
		return nil
	}
	for i, text := range *texts {
		u, err := ParseURI(text, defaultVhost)
		switch {
		case err == nil:
			uris = append(uris, u)
		case len(*texts) == 1:
			o.fail("'%s' is not valid: %v", key, err)
		default:
			o.fail("URI %d of '%s' is not valid: %v", i+1, key, err)
		}
	}
	return uris
}
