package message

import (
	"time"

	"github.com/warrenmq/warren/internal/field"
)

// The headers in which AMQP 0-9-1 clients give or expect what are annotations here.
const (
	ccHeader    = "CC"
	bccHeader   = "BCC"
	deathHeader = "x-death"
	delayHeader = "x-delay"

	deliveryCountHeader = "x-delivery-count"
	streamOffsetHeader  = "x-stream-offset"
	firstDeathPrefix    = "x-first-death-"
	lastDeathPrefix     = "x-last-death-"
)

// ForAMQP091 returns the message as a consumer of that protocol gets it: with its annotations in its
// headers, as RabbitMQ has them. One with no annotations is returned as it is.
func (m *Message) ForAMQP091() Message {
	shown := *m
	if m.Annotations == nil {
		return shown
	}
	shown.Annotations = nil
	var p Properties
	if p.Parse(m.Properties) != nil {
		return shown // they were checked when it was published
	}
	headers := m.Annotations.mergeInto(p.Headers())
	if len(headers) > 0 || p.Has(Headers) {
		p.SetHeaders(headers)
	}
	if len(m.Annotations.Deaths) > 0 {
		p.Remove(Expiration) // or it would expire again wherever it goes
	}
	shown.Properties = p.Append(nil)
	return shown
}

func (a *Annotations) mergeInto(headers field.Table) field.Table {
	headers = headers.Merge(a.Modified).Without(bccHeader)
	if a.Prepared != nil { // or a consumer that passes the message on would prepare it again
		headers = headers.Without(PrepareHeader).Without(CheckAfterHeader).Without(CheckQueueHeader)
	}
	if a.KeysReplaced {
		headers = headers.Without(ccHeader)
	}
	if a.Delayed { // RabbitMQ's plugin negates the delay that it has served
		delay, _ := headers.Get(delayHeader)
		ms, _ := Milliseconds(delay)
		headers = headers.With(delayHeader, field.Int(-ms))
	}
	headers = a.FirstDeath.mergeInto(headers, firstDeathPrefix)
	headers = a.LastDeath.mergeInto(headers, lastDeathPrefix)
	if len(a.Deaths) > 0 {
		deaths := make([]field.Value, len(a.Deaths))
		for i := range a.Deaths {
			deaths[i] = field.Nested(a.Deaths[i].table())
		}
		headers = headers.With(deathHeader, field.Array(deaths...))
	}
	if a.DeliveryCount > 0 {
		headers = headers.With(deliveryCountHeader, field.Int(int64(a.DeliveryCount)))
	}
	if a.StreamOffset != nil {
		headers = headers.With(streamOffsetHeader, field.Int(int64(*a.StreamOffset)))
	}
	return headers
}

func (s DeathSummary) mergeInto(headers field.Table, prefix string) field.Table {
	if s == (DeathSummary{}) {
		return headers
	}
	return headers.With(prefix+"exchange", field.String(s.Exchange)).With(prefix+"queue", field.String(s.Queue)).With(prefix+"reason", field.String(s.Reason))
}

func (d *Death) table() field.Table {
	t := field.Table{
		{Name: "count", Value: field.Int(d.Count)},
		{Name: "reason", Value: field.String(d.Reason)},
		{Name: "queue", Value: field.String(d.Queue)},
		{Name: "time", Value: field.Time(time.Unix(d.Time, 0))},
		{Name: "exchange", Value: field.String(d.Exchange)},
		{Name: "routing-keys", Value: arrayOf(d.RoutingKeys)},
	}
	if d.Expiration != "" {
		t = t.With("original-expiration", field.String(d.Expiration))
	}
	return t
}

// deathsInHeaders reads the x-death header that a broker wrote.
func deathsInHeaders(properties []byte) (deaths []Death) {
	var p Properties
	if p.Parse(properties) != nil {
		return nil
	}
	list, _ := p.Header(deathHeader)
	items, _ := list.Array()
	for _, item := range items {
		t, ok := item.Table()
		if !ok {
			continue
		}
		value := func(name string) field.Value { v, _ := t.Get(name); return v }
		text := func(name string) string { s, _ := value(name).Text(); return s }
		d := Death{
			Queue: text("queue"), Reason: text("reason"), Exchange: text("exchange"),
			RoutingKeys: textsIn(value("routing-keys")), Expiration: text("original-expiration"),
		}
		d.Count, _ = value("count").Int()
		d.Time, _ = value("time").Timestamp()
		deaths = append(deaths, d)
	}
	return deaths
}

// NoteBlindCopies moves the keys of the BCC header into the annotations, which hides them from consumers.
// p is the message's parsed properties.
func (m *Message) NoteBlindCopies(p *Properties) {
	if _, ok := p.Header(bccHeader); ok {
		m.Annotate(func(a *Annotations) { a.BCC = append([]string{}, keysIn(p, bccHeader)...) })
	}
}

// RoutingProperties returns the properties by which a stored message is routed on: those that a consumer
// would see, and its BCC keys.
func (m *Message) RoutingProperties() (p Properties, err error) {
	if err := p.Parse(m.ForAMQP091().Properties); err != nil {
		return p, err
	}
	if m.Annotations != nil && len(m.Annotations.BCC) > 0 {
		p.SetHeaders(p.Headers().With(bccHeader, arrayOf(m.Annotations.BCC)))
	}
	return p, nil
}

func keysIn(p *Properties, header string) []string {
	list, _ := p.Header(header)
	return textsIn(list)
}

// textsIn returns the strings in an array, and skips its other items as RabbitMQ does.
func textsIn(array field.Value) (texts []string) {
	items, _ := array.Array()
	for _, item := range items {
		if text, ok := item.Text(); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func arrayOf(texts []string) field.Value {
	items := make([]field.Value, len(texts))
	for i, text := range texts {
		items[i] = field.String(text)
	}
	return field.Array(items...)
}
