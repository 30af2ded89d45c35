package headers

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

// A Death is where, why and when a message left a queue, and where it goes next.
type Death struct {
	Queue, Reason string
	Time          time.Time
	Exchange      string
	Key           string
	HasKey        bool // else the message keeps its own
}

// A DeadLetter is a message with its latest death recorded.
type DeadLetter struct {
	Message    message.Message
	Properties message.Properties
	history    []field.Table // x-death, latest first
}

// Bury makes the dead letter of a stored message. Its history has one counted entry for each queue
// and reason, so a message that cycles does not grow.
func Bury(m message.Message, d Death) (*DeadLetter, error) {
	l := &DeadLetter{Message: m}
	p := &l.Properties
	if err := p.Parse(m.Properties); err != nil {
		return nil, err
	}
	headers := p.Headers()
	if m.DeadLettered { // as in RabbitMQ 4, an x-death that a client published is not believed
		l.history = history(headers)
	} else {
		headers = summarize(headers, "first", d, m)
	}
	l.record(d, headers)

	deaths := make([]field.Value, len(l.history))
	for i, death := range l.history {
		deaths[i] = field.Nested(death)
	}
	headers = summarize(headers, "last", d, m).With("x-death", field.Array(deaths...))
	if d.HasKey {
		headers, l.Message.RoutingKey = headers.Without("CC"), []byte(d.Key)
	}
	p.SetHeaders(headers)
	p.Remove(message.Expiration) // or it would expire again wherever it goes
	l.Message.Exchange, l.Message.Properties, l.Message.DeadLettered = []byte(d.Exchange), p.Append(nil), true
	return l, nil
}

func history(headers field.Table) (deaths []field.Table) {
	list, _ := headers.Get("x-death")
	items, _ := list.Array()
	for _, item := range items {
		if death, ok := item.Table(); ok {
			deaths = append(deaths, death)
		}
	}
	return deaths
}

func summarize(headers field.Table, which string, d Death, m message.Message) field.Table {
	prefix := "x-" + which + "-death-"
	return headers.With(prefix+"exchange", field.String(string(m.Exchange))).
		With(prefix+"queue", field.String(d.Queue)).With(prefix+"reason", field.String(d.Reason))
}

func says(death field.Table, name, text string) bool {
	v, _ := death.Get(name)
	return v == field.String(text)
}

// record moves the entry for this queue and reason to the front of the history, and counts the death.
func (l *DeadLetter) record(d Death, headers field.Table) {
	i := slices.IndexFunc(l.history, func(t field.Table) bool { return says(t, "queue", d.Queue) && says(t, "reason", d.Reason) })
	if i >= 0 {
		v, _ := l.history[i].Get("count")
		count, _ := v.Int()
		death := l.history[i].With("count", field.Int(count+1))
		l.history = slices.Insert(slices.Delete(l.history, i, i+1), 0, death)
		return
	}
	cc, _ := headers.Get("CC")
	copies, _ := cc.Array()
	// Only texts are keys. An array among them would lie deeper here, maybe too deep to be read again.
	copies = slices.DeleteFunc(copies, func(v field.Value) bool { _, isText := v.Text(); return !isText })
	death := field.Table{
		{Name: "count", Value: field.Int(1)},
		{Name: "reason", Value: field.String(d.Reason)},
		{Name: "queue", Value: field.String(d.Queue)},
		{Name: "time", Value: field.Time(d.Time)},
		{Name: "exchange", Value: field.String(string(l.Message.Exchange))},
		{Name: "routing-keys", Value: field.Array(slices.Insert(copies, 0, field.String(string(l.Message.RoutingKey)))...)},
	}
	if l.Properties.Has(message.Expiration) {
		death = death.With("original-expiration", field.String(string(l.Properties.Get(message.Expiration))))
	}
	l.history = slices.Insert(l.history, 0, death)
}

// Revive returns the queue where a dead letter last died, and the message with the exchange and routing
// key that it had there. Its history stays. It is not ok for a message that this broker never buried.
func Revive(m message.Message) (queue string, revived message.Message, ok bool) {
	var p message.Properties
	if !m.DeadLettered || p.Parse(m.Properties) != nil {
		return "", m, false
	}
	deaths := history(p.Headers())
	if len(deaths) == 0 {
		return "", m, false
	}
	text := func(v field.Value, _ bool) string { s, _ := v.Text(); return s }
	m.Exchange = []byte(text(deaths[0].Get("exchange")))
	list, _ := deaths[0].Get("routing-keys")
	if keys, _ := list.Array(); len(keys) > 0 {
		m.RoutingKey = []byte(text(keys[0], true))
	}
	return text(deaths[0].Get("queue")), m, true
}

// Cycles reports whether the letter has died in the named queue with no consumer rejecting it since.
// Sent there again, it would go round for ever with nobody's say.
func (l *DeadLetter) Cycles(queue string) bool {
	for _, death := range l.history {
		if says(death, "reason", "rejected") {
			return false
		}
		if says(death, "queue", queue) {
			return true
		}
	}
	return false
}
