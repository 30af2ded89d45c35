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
	if err := p.Parse(m.Properties); err != nil {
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
	const longest = maxMilliseconds * 1000
	for i, c := range []struct {
		p    message.Properties
		want entry.Traits
	}{
		{message.Properties{}, entry.Traits{}},
		{property(message.Priority, "\x00"), entry.Traits{HasPriority: true}},
		{property(message.Priority, "\xff"), entry.Traits{HasPriority: true, Priority: 255}},
		{property(message.Expiration, "0"), entry.Traits{HasTTL: true}},
		{property(message.Expiration, "1500"), entry.Traits{HasTTL: true, TTL: 1_500_000}},
		{property(message.Expiration, "18446744073709551615"), entry.Traits{HasTTL: true, TTL: longest}},
		{header("x-deliver-at", field.Int(1500)), entry.Traits{DeliverAt: 1_500_000}},
		{header("x-deliver-at", field.String("1500")), entry.Traits{DeliverAt: 1_500_000}},
		{header("x-deliver-at", field.Float(1499.1)), entry.Traits{DeliverAt: 1_500_000}}, // never early
		{header("x-deliver-at", field.Time(time.Unix(2, 0))), entry.Traits{DeliverAt: 2_000_000}},
		{header("x-deliver-at", field.Int(math.MaxInt64)), entry.Traits{DeliverAt: longest}},
		{header("x-deliver-at", field.Float(math.Inf(1))), entry.Traits{DeliverAt: longest}},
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
	delay, m, err := Delay(messageOf(p), p)
	if err != nil || delay != 250_000 || shown(t, m) != "{x-delay: -250}" {
		t.Fatalf("got %d, %s, %v", delay, shown(t, m), err)
	}
	if delay, _, err := Delay(m, parsed(t, m)); delay != 0 || err != nil {
		t.Errorf("the second time: got %d, %v", delay, err)
	}
	p = header("x-delay", field.Array())
	_, _, err = Delay(messageOf(p), p)
	wantRefusal(t, err, "x-delay")
}

func TestKeyIsTheHeaderOrElseTheMessageID(t *testing.T) {
	const name = "x-deduplication-header"
	key := func(p message.Properties) entry.Key {
		key, ok, err := Key(&p)
		if err != nil || ok != (key != entry.Key{}) {
			t.Fatalf("got %x, %v, %v", key, ok, err)
		}
		return key
	}
	both := header(name, field.Int(7))
	both.Set(message.MessageID, []byte("8"))
	seven := key(property(message.MessageID, "7"))
	if key(both) != seven || key(header(name, field.String("7"))) != seven || key(property(message.MessageID, "8")) == seven {
		t.Error("the keys are not as their texts")
	}
	if key(message.Properties{}) != (entry.Key{}) || key(property(message.MessageID, "")) != (entry.Key{}) {
		t.Error("a message without an ID has a key")
	}
	p := header(name, field.Float(1))
	_, _, err := Key(&p)
	wantRefusal(t, err, name)
}

func TestStripAndStampLeaveTheRest(t *testing.T) {
	var p message.Properties
	p.SetHeaders(field.Table{{Name: "BCC", Value: field.Array()}, {Name: "n", Value: field.Int(1)}, {Name: "CC", Value: field.Array()}})
	m := messageOf(p)
	StripBCC(&m, &p)
	if err := Stamp(&m, "n", 2); err != nil || shown(t, m) != "{n: 2, CC: []}" {
		t.Errorf("got %s, %v", shown(t, m), err)
	}
}

func died(t *testing.T, m message.Message, queue, reason string) *DeadLetter {
	t.Helper()
	l, err := Bury(m, Death{Queue: queue, Reason: reason, Time: time.Unix(0, 0), Exchange: "dlx", Key: "dead", HasKey: true})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestFirstDeath(t *testing.T) {
	p := property(message.Expiration, "5")
	p.SetHeaders(field.Table{{Name: "CC", Value: field.Array(field.String("copy"))}, {Name: "x-death", Value: field.String("forged")}})
	m := died(t, messageOf(p), "work", "expired").Message
	const want = "{x-death: [{count: 1, reason: expired, queue: work, time: 1970-01-01T00:00:00Z, exchange: shop, routing-keys: [order copy], original-expiration: 5}], " +
		"x-first-death-exchange: shop, x-first-death-queue: work, x-first-death-reason: expired, " +
		"x-last-death-exchange: shop, x-last-death-queue: work, x-last-death-reason: expired}"
	if p = parsed(t, m); shown(t, m) != want || p.Has(message.Expiration) || string(m.Exchange) != "dlx" || string(m.RoutingKey) != "dead" {
		t.Errorf("got %s, to %s with %s", shown(t, m), m.Exchange, m.RoutingKey)
	}
	if queue, back, ok := Revive(m); !ok || queue != "work" || string(back.Exchange) != "shop" || string(back.RoutingKey) != "order" {
		t.Errorf("revived as %+v for %q", back, queue)
	}
	// A publisher must not get to choose the queue that an operator's replay writes to.
	m.DeadLettered = false
	if _, _, ok := Revive(m); ok {
		t.Error("a history that a client published was believed")
	}
}

func TestCyclingMessageDoesNotGrow(t *testing.T) {
	round := func(m message.Message) message.Message {
		return died(t, died(t, m, "work", "rejected").Message, "retry", "expired").Message
	}
	m := round(round(messageOf(message.Properties{})))
	size := len(m.Properties)
	for range 98 {
		m = round(m)
	}
	text := shown(t, m)
	if len(m.Properties) != size || !strings.Contains(text, "[{count: 100, reason: expired, queue: retry") ||
		!strings.Contains(text, "} {count: 100, reason: rejected, queue: work") || !strings.Contains(text, "x-first-death-queue: work") {
		t.Errorf("it went from %d to %d bytes: %s", size, len(m.Properties), text)
	}
}

func TestOnlyARejectionBreaksACycle(t *testing.T) {
	first := died(t, messageOf(message.Properties{}), "a", "expired")
	if !first.Cycles("a") || first.Cycles("b") || !died(t, first.Message, "b", "maxlen").Cycles("a") {
		t.Error("a cycle was missed, or made up")
	}
	if rejected := died(t, first.Message, "b", "rejected"); rejected.Cycles("a") || died(t, rejected.Message, "c", "expired").Cycles("b") {
		t.Error("a cycle with a rejection in it was found")
	}
}

func deepestCC() message.Properties {
	v := field.Array()
	for range field.MaxDepth - 2 {
		v = field.Array(v)
	}
	return header("CC", v)
}

// FuzzProperties demands that whatever a publisher gets past the edge can be stamped, buried and read again.
func FuzzProperties(f *testing.F) {
	for _, p := range []message.Properties{
		deepestCC(), property(message.Expiration, "1"), header("x-delay", field.Float(1)), header("x-deliver-at", field.String("1e3")),
		header("x-death", field.Array(field.Nested(field.Table{{Name: "queue", Value: field.Int(1)}}))),
	} {
		f.Add(p.Append(nil), false)
		f.Add(p.Append(nil), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, trusted bool) {
		var p message.Properties
		if p.Parse(data) != nil {
			return
		}
		m := message.Message{Properties: data, DeadLettered: trusted}
		traits, _ := Traits(&p)
		_, _, _ = Key(&p)
		delay, m, _ := Delay(m, p)
		if sum := traits.TTL + traits.DeliverAt + delay; min(traits.TTL, traits.DeliverAt, delay, sum) < 0 {
			t.Fatalf("got %+v and %d", traits, delay)
		}
		_, _, _ = Revive(m)
		m = died(t, died(t, m, "a", "expired").Message, "b", "rejected").Message
		if err := Stamp(&m, "x-delivery-count", 1); err != nil {
			t.Fatal(err)
		}
		if queue, _, ok := Revive(m); !ok || queue != "b" {
			t.Fatalf("it last died in %q", queue)
		}
	})
}
