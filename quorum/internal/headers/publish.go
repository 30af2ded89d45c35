// Package headers reads what a message's properties ask of a queue, and writes what a queue has to say
// of a message: its deaths, its delivery count and its offset.
//
// It reads no clock and leaves the bytes that it is given as they are, so the same message and death make the same
// dead letter under every leader.
package headers

import (
	"crypto/sha256"
	"math"
	"strconv"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// maxMilliseconds keeps every time and duration, and their sums, within 64 bits of microseconds.
const maxMilliseconds = 1 << 51

// Traits returns what the properties ask of every queue, or a 406 that names the bad one.
func Traits(p *message.Properties) (t entry.Traits, err error) {
	if t.HasPriority = p.Has(message.Priority); t.HasPriority {
		t.Priority = p.Get(message.Priority)[0]
	}
	if t.HasTTL = p.Has(message.Expiration); t.HasTTL {
		text := p.Get(message.Expiration)
		ms, err := strconv.ParseUint(string(text), 10, 64)
		if err != nil {
			return t, fault.Errorf(fault.PreconditionFailed, "invalid expiration '%s': it must be a whole number of milliseconds, 0 or more", text)
		}
		t.TTL = int64(min(ms, maxMilliseconds)) * 1000
	}
	if v, ok := p.Header("x-deliver-at"); ok {
		ms, ok := milliseconds(v)
		if seconds, isTime := v.Timestamp(); isTime {
			ms, ok = min(seconds, maxMilliseconds/1000)*1000, true
		}
		if !ok || ms < 0 {
			return t, invalid("x-deliver-at", v, "a timestamp, or milliseconds since 1970")
		}
		t.DeliverAt = ms * 1000
	}
	return t, nil
}

// milliseconds reads a number in any of the forms that client libraries send one in.
func milliseconds(v field.Value) (int64, bool) {
	if n, ok := v.Int(); ok {
		return max(-maxMilliseconds, min(n, maxMilliseconds)), true
	}
	f, ok := v.Float()
	if text, isText := v.Text(); isText {
		var err error
		f, err = strconv.ParseFloat(text, 64)
		ok = err == nil
	}
	return int64(math.Ceil(max(-maxMilliseconds, min(f, maxMilliseconds)))), ok && !math.IsNaN(f)
}

func invalid(name string, v field.Value, allowed string) error {
	return fault.Errorf(fault.PreconditionFailed, "invalid header '%s': it must be %s, not the %s '%.40s'", name, allowed, v.Type(), v)
}

// Delay returns the microseconds that a delayed exchange adds to the message, and the message to store
// then. As with RabbitMQ's plugin, that has its x-delay negated, so that it is not delayed twice.
func Delay(m message.Message, p message.Properties) (int64, message.Message, error) {
	v, ok := p.Header("x-delay")
	if !ok {
		return 0, m, nil
	}
	ms, ok := milliseconds(v)
	if !ok {
		return 0, m, invalid("x-delay", v, "a number of milliseconds")
	}
	if ms <= 0 {
		return 0, m, nil
	}
	p.SetHeaders(p.Headers().With("x-delay", field.Int(-ms)))
	m.Properties = p.Append(nil)
	return ms * 1000, m, nil
}

// Key returns what the message is de-duplicated by, if anything.
func Key(p *message.Properties) (key entry.Key, ok bool, err error) {
	const name = "x-deduplication-header"
	text := p.Get(message.MessageID)
	if v, ok := p.Header(name); ok {
		_, isText := v.Text()
		if _, isInt := v.Int(); !isText && !isInt {
			return key, false, invalid(name, v, "a string or an integer")
		}
		text = []byte(v.String())
	}
	if len(text) == 0 {
		return key, false, nil
	}
	sum := sha256.Sum256(text)
	return entry.Key(sum[:len(key)]), true, nil
}

// StripBCC removes the one header that consumers must not see.
func StripBCC(m *message.Message, p *message.Properties) {
	if _, ok := p.Header("BCC"); ok {
		p.SetHeaders(p.Headers().Without("BCC"))
		m.Properties = p.Append(nil)
	}
}

// Stamp sets a numeric header on a stored message.
func Stamp(m *message.Message, name string, n int64) error {
	var p message.Properties
	if err := p.Parse(m.Properties); err != nil {
		return err
	}
	p.SetHeaders(p.Headers().With(name, field.Int(n)))
	m.Properties = p.Append(nil)
	return nil
}
