// Package headers reads what a message's properties ask of a queue: a priority, a time to live, a delay
// and a key for de-duplication.
//
// It reads no clock and leaves the bytes that it is given as they are.
package headers

import (
	"strconv"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// Traits returns what the properties ask of every queue, or a fault that names the bad one.
func Traits(p *message.Properties) (t entry.Attributes, err error) {
	t.HasPriority, t.HasTTL = p.Has(message.Priority), p.Has(message.Expiration)
	if t.HasPriority {
		t.Priority = p.Get(message.Priority)[0]
	}
	if t.HasTTL {
		text := p.Get(message.Expiration)
		ms, err := strconv.ParseUint(string(text), 10, 64)
		if err != nil {
			return t, fault.Errorf(fault.PreconditionFailed, "invalid expiration '%s': it must be a whole number of milliseconds, 0 or more", text)
		}
		t.TTL = int64(min(ms, message.MaxMilliseconds)) * 1000
	}
	for _, name := range [...]string{"x-deliver-at", "x-opt-delivery-time"} {
		v, ok := p.Header(name)
		if !ok {
			continue
		}
		ms, ok := message.Milliseconds(v)
		if seconds, isTime := v.Timestamp(); isTime {
			ms, ok = min(seconds, message.MaxMilliseconds/1000)*1000, true
		}
		if !ok || ms < 0 {
			return t, invalid(name, v, "a timestamp, or milliseconds since 1970")
		}
		t.DeliverAt = max(t.DeliverAt, ms*1000)
	}
	return t, nil
}

func invalid(name string, v field.Value, allowed string) error {
	return fault.Errorf(fault.PreconditionFailed, "invalid header '%s': it must be %s, not the %s '%.40s'", name, allowed, v.Type(), v)
}

// Delay returns the microseconds that a delayed exchange adds to the message, and the message to store
// then. That is marked, so that it is not delayed twice.
func Delay(m message.Message, p *message.Properties) (int64, message.Message, error) {
	v, ok := p.Header("x-delay")
	if !ok {
		return 0, m, nil
	}
	ms, ok := message.Milliseconds(v)
	if _, isText := v.Text(); isText && !ok {
		return 0, m, invalid("x-delay", v, "a number of milliseconds")
	}
	if !ok || ms <= 0 { // RabbitMQ's plugin routes at once whatever is neither a number nor text
		return 0, m, nil
	}
	m.Annotate(func(a *message.Annotations) { a.Delayed = true })
	return ms * 1000, m, nil
}
