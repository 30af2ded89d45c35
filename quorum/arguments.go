package quorum

import (
	"math"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// readConsumerArguments fills in what the arguments of basic.consume ask for. Unknown ones are ignored.
func readConsumerArguments(q *router.Queue, arguments field.Table, command *entry.Consume, timeout *time.Duration) error {
	invalid := func(name string, v field.Value, allowed string) error {
		return fault.Errorf(fault.PreconditionFailed, "invalid arg '%s' for %s: it must be %s, not the %s '%.40s'", name, q, allowed, v.Type(), v)
	}
	if v, ok := arguments.Get("x-priority"); ok {
		command.Priority, ok = v.Int()
		if !ok {
			return invalid("x-priority", v, "an integer")
		}
	}
	// RabbitMQ 4.2 ignores this argument, so clients send any value. Only a positive number replaces the queue's timeout.
	given, _ := arguments.Get("x-consumer-timeout")
	if ms, _ := given.Int(); ms > 0 {
		*timeout = time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	}
	if v, ok := arguments.Get("x-stream-offset"); ok && q.Type == router.Stream {
		command.Start, command.StartValue, ok = streamStart(v)
		if !ok {
			return invalid("x-stream-offset", v, "first, last, next, an offset, a timestamp, or an age such as 7D")
		}
	}
	return nil
}

var namedStarts = map[string]entry.Start{"first": entry.StartFirst, "last": entry.StartLast, "next": entry.StartNext}

func streamStart(v field.Value) (start entry.Start, value int64, ok bool) {
	if offset, ok := v.Int(); ok {
		return entry.StartOffset, max(offset, 0), true // as in RabbitMQ, an offset before the first message starts at the first
	}
	if seconds, ok := v.Timestamp(); ok {
		return entry.StartTime, min(seconds, math.MaxInt64/1_000_000) * 1_000_000, true
	}
	text, _ := v.Text()
	if start, ok := namedStarts[text]; ok {
		return start, 0, true
	}
	age, ok := v.Age()
	return entry.StartAge, age.Microseconds(), ok
}
