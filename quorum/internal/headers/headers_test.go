package headers

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

func header(name string, v field.Value) (p message.Properties) {
	p.SetHeaders(field.Table{{Name: name, Value: v}})
	return p
}

func property(id message.Property, value string) (p message.Properties) {
	p.Set(id, []byte(value))
	return p
}

func messageOf(p message.Properties) message.Message {
	return message.Message{Exchange: []byte("shop"), RoutingKey: []byte("order"), Properties: p.Append(nil), Body: []byte("body")}
}

func parsed(t *testing.T, m message.Message) (p message.Properties) {
	t.Helper()
	if err := p.Parse(m.ForAMQP091().Properties); err != nil {
		t.Fatal(err)
	}
	return p
}

func shown(t *testing.T, m message.Message) string {
	t.Helper()
	p := parsed(t, m)
	return p.Headers().String()
}

func wantRefusal(t *testing.T, err error, name string) {
	t.Helper()
	if !fault.Is(err, fault.PreconditionFailed) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "it must be") {
		t.Errorf("got %v, want a 406 that names %s and what is allowed", err, name)
	}
}

func TestTraits(t *testing.T) {
	const longest = message.MaxMilliseconds * 1000
	for i, c := range []struct {
		p    message.Properties
		want entry.Attributes
	}{
		{message.Properties{}, entry.Attributes{}},
		{property(message.Priority, "\x00"), entry.Attributes{HasPriority: true}},
		{property(message.Priority, "\xff"), entry.Attributes{HasPriority: true, Priority: 255}},
		{property(message.Expiration, "0"), entry.Attributes{HasTTL: true}},
		{property(message.Expiration, "1500"), entry.Attributes{HasTTL: true, TTL: 1_500_000}},
		{property(message.Expiration, "18446744073709551615"), entry.Attributes{HasTTL: true, TTL: longest}},
		{header("x-deliver-at", field.Int(1500)), entry.Attributes{DeliverAt: 1_500_000}},
		{header("x-opt-delivery-time", field.Int(1500)), entry.Attributes{DeliverAt: 1_500_000}},
		{header("x-deliver-at", field.String("1500")), entry.Attributes{DeliverAt: 1_500_000}},
		{header("x-deliver-at", field.Float(1499.1)), entry.Attributes{DeliverAt: 1_500_000}}, // never early
		{header("x-deliver-at", field.Time(time.Unix(2, 0))), entry.Attributes{DeliverAt: 2_000_000}},
		{header("x-deliver-at", field.Int(math.MaxInt64)), entry.Attributes{DeliverAt: longest}},
		{header("x-deliver-at", field.Float(math.Inf(1))), entry.Attributes{DeliverAt: longest}},
	} {
		if got, err := Traits(&c.p); err != nil || got != c.want {
			t.Errorf("case %d: got %+v, %v", i, got, err)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "soon"} {
		p := property(message.Expiration, text)
		_, err := Traits(&p)
		wantRefusal(t, err, "expiration")
	}
	for _, v := range []field.Value{field.Int(-1), field.Float(math.NaN()), field.String("soon"), field.Bool(true), {}} {
		p := header("x-deliver-at", v)
		_, err := Traits(&p)
		wantRefusal(t, err, "x-deliver-at")
	}
}

func TestDelayIsNotAppliedTwice(t *testing.T) {
	p := header("x-delay", field.String("250"))
	delay, m, err := Delay(messageOf(p), &p)
	if err != nil || delay != 250_000 || shown(t, m) != "{x-delay: -250}" {
		t.Fatalf("got %d, %s, %v", delay, shown(t, m), err)
	}
	if delay, _, err := Delay(m, new(parsed(t, m))); delay != 0 || err != nil {
		t.Errorf("the second time: got %d, %v", delay, err)
	}
	p = header("x-delay", field.Array())
	if delay, _, err := Delay(messageOf(p), &p); delay != 0 || err != nil {
		t.Errorf("an array: got %d, %v", delay, err)
	}
	p = header("x-delay", field.String("soon"))
	_, _, err = Delay(messageOf(p), &p)
	wantRefusal(t, err, "x-delay")
}

func TestKeyIsTheHeaderOrElseTheMessageID(t *testing.T) {
	key := func(p message.Properties) entry.Key {
		k := ReadKeys(&p)
		if k.Found != (k.Key != entry.Key{}) || k.IsMessageID != (k.Found && !p.Has(message.Headers)) {
			t.Fatalf("got %+v", k)
		}
		return k.Key
	}
	both := header(keyHeader, field.Int(7))
	both.Set(message.MessageID, []byte("8"))
	seven := key(property(message.MessageID, "7"))
	if key(both) != seven || key(header(keyHeader, field.String("7"))) != seven || key(property(message.MessageID, "8")) == seven {
		t.Error("the keys are not as their texts")
	}
	if key(header(keyHeader, field.Float(1.5))) != key(property(message.MessageID, "1.5")) {
		t.Error("a fraction is no key")
	}
	for _, p := range []message.Properties{{}, property(message.MessageID, ""), header(keyHeader, field.Value{}), header(keyHeader, field.Array(field.Int(1)))} {
		if key(p) != (entry.Key{}) {
			t.Errorf("%x has a key", p.Append(nil))
		}
	}
}

// FuzzProperties demands that whatever a publisher gets past the edge gives times that can be added up.
func FuzzProperties(f *testing.F) {
	for _, p := range []message.Properties{property(message.Expiration, "1"), header("x-delay", field.Float(1)), header("x-deliver-at", field.String("1e3"))} {
		f.Add(p.Append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var p message.Properties
		if p.Parse(data) != nil {
			return
		}
		traits, _ := Traits(&p)
		_ = ReadKeys(&p)
		delay, _, _ := Delay(message.Message{Properties: data}, &p)
		if sum := traits.TTL + traits.DeliverAt + delay; min(traits.TTL, traits.DeliverAt, delay, sum) < 0 {
			t.Fatalf("got %+v and %d", traits, delay)
		}
	})
}
