package message

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

func published(headers field.Table, expiration string) Message {
	var p Properties
	if headers != nil {
		p.SetHeaders(headers)
	}
	if expiration != "" {
		p.Set(Expiration, []byte(expiration))
	}
	m := Message{Exchange: []byte("shop"), RoutingKey: []byte("order"), Properties: p.Append(nil), Body: []byte("body")}
	m.NoteBlindCopies(&p)
	return m
}

// delivered returns the properties that a consumer gets.
func delivered(t *testing.T, m Message) (p Properties) {
	t.Helper()
	if err := p.Parse(m.ForAMQP091().Properties); err != nil {
		t.Fatal(err)
	}
	return p
}

func shown(t *testing.T, m Message) string {
	t.Helper()
	p := delivered(t, m)
	return p.Headers().String()
}

// diedTo dead-letters a message, and reads it back as its next queue would.
func diedTo(t *testing.T, m Message, queue, reason string, to Destination) Message {
	t.Helper()
	letter, err := m.DeadLetter(queue, reason, time.Unix(0, 0), to)
	if err == nil {
		letter, err = Decode(letter.Append(nil))
	}
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(letter.Properties, m.Properties) {
		t.Fatal("the publisher's bytes have changed")
	}
	return letter
}

func died(t *testing.T, m Message, queue, reason string) Message {
	t.Helper()
	return diedTo(t, m, queue, reason, Destination{Exchange: "dlx", RoutingKey: "dead", HasRoutingKey: true})
}

func TestConsumerSeesTheCountAndNoBCC(t *testing.T) {
	m := published(field.Table{{Name: "BCC", Value: field.Array()}, {Name: "x-delivery-count", Value: field.Int(1)}, {Name: "CC", Value: field.Array()}}, "")
	m, err := Decode(m.Append(nil))
	if err != nil || shown(t, m) != "{x-delivery-count: 1, CC: []}" {
		t.Errorf("got %s, %v", shown(t, m), err)
	}
	m.Annotate(func(a *Annotations) { a.DeliveryCount, a.StreamOffset = 2, new(uint64(0)) })
	if got := shown(t, m); got != "{x-delivery-count: 2, CC: [], x-stream-offset: 0}" {
		t.Errorf("got %s", got)
	}
}

func TestFirstDeath(t *testing.T) {
	m := died(t, published(field.Table{{Name: "CC", Value: arrayOf([]string{"copy"})}, {Name: "x-death", Value: field.String("forged")}}, "5"), "work", "expired")
	const want = "{x-death: [{count: 1, reason: expired, queue: work, time: 1970-01-01T00:00:00Z, exchange: shop, routing-keys: [order copy], original-expiration: 5}], " +
		"x-first-death-exchange: shop, x-first-death-queue: work, x-first-death-reason: expired, " +
		"x-last-death-exchange: shop, x-last-death-queue: work, x-last-death-reason: expired}"
	if p := delivered(t, m); shown(t, m) != want || p.Has(Expiration) || string(m.Exchange) != "dlx" || string(m.RoutingKey) != "dead" {
		t.Errorf("got %s, to %s with %s", shown(t, m), m.Exchange, m.RoutingKey)
	}
	death, ok := m.LatestDeath()
	if before := m.BeforeDeath(); !ok || death.Queue != "work" || string(before.Exchange) != "shop" || string(before.RoutingKey) != "order" {
		t.Errorf("it was %+v in %q", before, death.Queue)
	}
	// A publisher must not get to choose the queue that an operator's replay writes to.
	again := m.ForAMQP091()
	if _, ok := again.LatestDeath(); ok {
		t.Error("a history that a client published was believed")
	}
}

// Release 42d9be6 stored its dead letters in this form, as backups and migrations still bring them.
func TestRestoredDeathsGoOn(t *testing.T) {
	once := died(t, published(nil, "5"), "work", "expired")
	restored := once.ForAMQP091()
	restored.Annotations = &Annotations{Restored: true}
	if got, want := shown(t, restored), shown(t, once); got != want || !restored.Cycles("work") {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, queue := range []string{"work", "other"} {
		if got, want := shown(t, died(t, restored, queue, "expired")), shown(t, died(t, once, queue, "expired")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDeadLetterIsRoutedByItsBCCUnlessItsKeyIsReplaced(t *testing.T) {
	m := published(field.Table{{Name: "BCC", Value: arrayOf([]string{"audit"})}}, "")
	for to, want := range map[Destination]string{{}: "[audit]", {HasRoutingKey: true}: "[]"} {
		letter := diedTo(t, m, "work", "rejected", to)
		p, err := letter.RoutingProperties()
		if got := arrayOf(keysIn(&p, "BCC")).String(); err != nil || got != want || strings.Contains(shown(t, letter), "audit") {
			t.Errorf("to %+v it is routed by %s, %v, and shown as %s", to, got, err, shown(t, letter))
		}
	}
}

func TestCyclingMessageDoesNotGrow(t *testing.T) {
	round := func(m Message) Message { return died(t, died(t, m, "work", "rejected"), "retry", "expired") }
	m := published(nil, "")
	for range 50 {
		m = round(m)
	}
	size := len(m.Append(nil))
	for range 50 {
		m = round(m)
	}
	text := shown(t, m)
	if len(m.Append(nil)) != size || !strings.Contains(text, "[{count: 100, reason: expired, queue: retry") ||
		!strings.Contains(text, "} {count: 100, reason: rejected, queue: work") || !strings.Contains(text, "x-first-death-queue: work") {
		t.Errorf("it went from %d to %d bytes: %s", size, len(m.Append(nil)), text)
	}
}

func TestOnlyARejectionBreaksACycle(t *testing.T) {
	first := died(t, published(nil, ""), "a", "expired")
	if !first.Cycles("a") || first.Cycles("b") || !new(died(t, first, "b", "maxlen")).Cycles("a") {
		t.Error("a cycle was missed, or made up")
	}
	if rejected := died(t, first, "b", "rejected"); rejected.Cycles("a") || new(died(t, rejected, "c", "expired")).Cycles("b") {
		t.Error("a cycle with a rejection in it was found")
	}
}

// FuzzDeadLetter demands that whatever a publisher gets past the edge can be dead-lettered, delivered and read again.
func FuzzDeadLetter(f *testing.F) {
	deepest := field.Array()
	for range field.MaxDepth - 2 {
		deepest = field.Array(deepest)
	}
	for _, headers := range []field.Table{
		{{Name: "CC", Value: deepest}}, {{Name: "BCC", Value: arrayOf([]string{"\xff"})}},
		{{Name: "x-death", Value: field.Array(field.Nested(field.Table{{Name: "queue", Value: field.Int(1)}}))}},
	} {
		f.Add(published(headers, "1").Properties, false)
		f.Add(published(headers, "1").Properties, true)
	}
	f.Fuzz(func(t *testing.T, data []byte, restored bool) {
		var p Properties
		if p.Parse(data) != nil {
			return
		}
		m := Message{Properties: data, Annotations: &Annotations{Restored: restored}}
		m.NoteBlindCopies(&p)
		m = died(t, diedTo(t, m.BeforeDeath(), "a", "expired", Destination{}), "b", "rejected")
		m.Annotate(func(a *Annotations) { a.DeliveryCount = 1 })
		delivered(t, m)
		if death, ok := m.LatestDeath(); !ok || death.Queue != "b" {
			t.Fatalf("it last died in %q", death.Queue)
		}
	})
}
