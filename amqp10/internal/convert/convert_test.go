package convert

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

func marshal(t testing.TB, m *amqp.Message) []byte {
	t.Helper()
	payload, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

// publish returns the message as a queue gives it back.
func publish(t testing.TB, payload []byte) message.Message {
	t.Helper()
	p, err := new(Decoder).Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	p.Message.Exchange, p.Message.RoutingKey = []byte("orders"), []byte("new")
	m, err := message.Decode(p.Message.Append(nil))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func payloadOf(m message.Message, redelivered bool) []byte {
	head, footer := AppendHead(nil, &m, redelivered)
	return slices.Concat(head, m.Body, footer)
}

// consume returns the message as another codec reads its delivery.
func consume(t *testing.T, m message.Message) *amqp.Message {
	t.Helper()
	got := new(amqp.Message)
	if err := got.UnmarshalBinary(payloadOf(m, false)); err != nil {
		t.Fatal(err)
	}
	return got
}

func viewOf(t testing.TB, m message.Message) *message.Properties {
	t.Helper()
	p := new(message.Properties)
	if err := p.Parse(m.ForAMQP091().Properties); err != nil {
		t.Fatal(err)
	}
	return p
}

// from091 returns a message with the given view.
func from091(properties map[message.Property]string, headers field.Table, body string) message.Message {
	var p message.Properties
	for id, value := range properties {
		p.Set(id, []byte(value))
	}
	if headers != nil {
		p.SetHeaders(headers)
	}
	return message.Message{Exchange: []byte("orders"), RoutingKey: []byte("new"), Properties: p.Append(nil), Body: []byte(body)}
}

func entry(name string, v field.Value) field.Entry { return field.Entry{Name: name, Value: v} }

func section(d wire.Descriptor, v wire.Value) []byte { return v.Append(wire.AppendDescriptor(nil, d)) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// routed adds the annotations that every delivery has.
func routed(a amqp.Annotations) amqp.Annotations {
	a["x-exchange"], a["x-routing-key"] = "orders", "new"
	return a
}

var uuid = amqp.UUID{0x55, 0x0e, 0x84, 0x00, 0xe2, 0x9b, 0x41, 0xd4, 0xa7, 0x16, 0x44, 0x66, 0x55, 0x44, 0x00, 0x0a}

const uuidURN = "urn:uuid:550e8400-e29b-41d4-a716-44665544000a"

func fullMessage() *amqp.Message {
	return &amqp.Message{
		Header:              &amqp.MessageHeader{Durable: true, Priority: 7, TTL: 90 * time.Second},
		DeliveryAnnotations: amqp.Annotations{"x-hop": "one"},
		Annotations: amqp.Annotations{
			"x-basic-type": "order", "x-cc": []any{"a", "b"}, "x-opt-delivery-time": time.UnixMilli(1500), "x-id": uuid,
			"x-nested": map[string]any{"list": []int32{1, 2}}, "other": true, int64(9): "reserved",
		},
		Properties: &amqp.MessageProperties{
			MessageID: uuid, UserID: []byte("guest"), To: new("/queues/q"), Subject: new("subject"), ReplyTo: new("/queues/a%20b%2Fc"),
			CorrelationID: uint64(42), ContentType: new("text/plain"), ContentEncoding: new("gzip"), CreationTime: new(time.UnixMilli(12345)),
			GroupID: new("group"), GroupSequence: new(uint32(3)),
		},
		ApplicationProperties: map[string]any{
			"text": "é", "small": int16(-3), "huge": uint64(math.MaxUint64), "none": nil, "list": []any{1}, "CC": "alice", "x-id": "hidden",
			strings.Repeat("n", 256): "has too long a name",
		},
		Data:   [][]byte{[]byte("body")},
		Footer: amqp.Annotations{"x-checksum": []byte{1}},
	}
}

func TestViewOfAMessage(t *testing.T) {
	payload := marshal(t, fullMessage())
	p, err := new(Decoder).Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the address", []string{string(p.To), string(p.Subject)}, []string{"/queues/q", "subject"})
	if body := p.Message.Body; string(body) != "body" || &body[0] != &payload[bytes.Index(payload, []byte("body"))] {
		t.Errorf("the body is %q, or is a copy", body)
	}
	view := viewOf(t, p.Message)
	for id, want := range map[message.Property]string{
		message.DeliveryMode: "\x02", message.Priority: "\x07", message.Expiration: "90000", message.MessageID: uuidURN,
		message.UserID: "guest", message.ReplyTo: "a b/c", message.CorrelationID: "42", message.ContentType: "text/plain",
		message.ContentEncoding: "gzip", message.Timestamp: "\x00\x00\x00\x00\x00\x00\x00\x0c", message.AppID: "group", message.Type: "order",
	} {
		equal(t, "a property", string(view.Get(id)), want)
	}
	want := field.Table{
		entry("CC", field.Array(field.String("a"), field.String("b"))), entry("x-opt-delivery-time", field.Int(1500)),
		entry("x-id", field.String(uuidURN)), entry("x-nested", field.Nested(field.Table{entry("list", field.Array(field.Int(1), field.Int(2)))})),
		entry("text", field.String("é")), entry("small", field.Int(-3)), entry("huge", field.String("18446744073709551615")), entry("none", field.Value{}),
	}
	if got := view.Headers(); !got.Equal(want) || len(got) != len(want) {
		t.Errorf("the headers are %v", got)
	}
}

func TestWhatIsTooLongForTheView(t *testing.T) {
	long := strings.Repeat("l", 256)
	view := func(group string) *message.Properties {
		return viewOf(t, publish(t, marshal(t, &amqp.Message{
			Annotations: amqp.Annotations{"x-message-id": "hidden"},
			Properties:  &amqp.MessageProperties{MessageID: long, CorrelationID: []byte{0xff}, ReplyTo: &long, GroupID: &group},
		})))
	}
	p := view(long)
	equal(t, "the headers", p.Headers(), field.Table{entry("x-message-id", field.String(long)), entry("x-correlation-id", field.Bytes([]byte{0xff}))})
	if p.Has(message.MessageID) || p.Has(message.CorrelationID) || p.Has(message.ReplyTo) {
		t.Error("a property is set that cannot hold its value")
	}
	if id := p.Get(message.AppID); !bytes.Equal(id, view(long).Get(message.AppID)) || bytes.Equal(id, view(long+"2").Get(message.AppID)) {
		t.Error("long group ids are not told apart")
	}
}

// bareMessages has bodies of each kind, and encodings that are not the shortest.
func bareMessages(t testing.TB) [][]byte {
	full := fullMessage()
	full.Header, full.DeliveryAnnotations, full.Annotations = nil, nil, nil
	return [][]byte{
		marshal(t, full),
		marshal(t, &amqp.Message{Data: [][]byte{{}}}),
		marshal(t, &amqp.Message{Data: [][]byte{[]byte("one"), []byte("two")}}),
		marshal(t, &amqp.Message{Value: map[string]any{"k": "v"}, Footer: amqp.Annotations{"x-f": 1}}),
		marshal(t, &amqp.Message{Sequence: [][]any{{1}, {"a"}}}),
		marshal(t, &amqp.Message{ApplicationProperties: map[string]any{"only": "this"}}),
		[]byte("\x00\xa3\x14amqp:properties:list\xd0\x00\x00\x00\x0b\x00\x00\x00\x02\xb1\x00\x00\x00\x01m\x40" +
			"\x00\x80\x00\x00\x00\x00\x00\x00\x00\x75\xb0\x00\x00\x00\x01b"),
	}
}

// bareOf returns what follows the annotations.
func bareOf(t testing.TB, payload []byte) []byte {
	t.Helper()
	for len(payload) > 0 {
		v, rest, err := wire.CutUnchecked(payload)
		if err != nil {
			t.Fatal(err)
		}
		if v.Descriptor() >= wire.PropertiesCode {
			break
		}
		payload = rest
	}
	return payload
}

func TestBareMessageAndFooterArriveByteForByte(t *testing.T) {
	envelope := marshal(t, &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Annotations: amqp.Annotations{"x-a": 1}})
	for _, bare := range bareMessages(t) {
		m := publish(t, slices.Concat(envelope, bare))
		dead, err := m.DeadLetter("q", "rejected", time.Unix(5, 0), message.Destination{})
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range []message.Message{m, dead} {
			equal(t, "the bare message", string(bareOf(t, payloadOf(m, false))), string(bare))
		}
	}
}

func TestBodyOfSectionsPassesThroughOtherProtocolsEncoded(t *testing.T) {
	m := publish(t, marshal(t, &amqp.Message{Value: "hello"}))
	equal(t, "the type", string(viewOf(t, m).Get(message.Type)), "amqp-1.0")
	equal(t, "the body", string(m.Body), "\x00\x53\x77\xa1\x05hello")

	typed := map[message.Property]string{message.Type: "amqp-1.0"}
	equal(t, "the value", consume(t, from091(typed, nil, string(m.Body))).Value, any("hello"))
	got := consume(t, from091(typed, nil, "no sections"))
	equal(t, "a body that only claims to be encoded", string(got.GetData()), "no sections")
	equal(t, "its type", got.Annotations["x-basic-type"], any("amqp-1.0"))
}

func TestHeaderAndAnnotationsAreTheBrokers(t *testing.T) {
	m := publish(t, marshal(t, &amqp.Message{
		Header:              &amqp.MessageHeader{Durable: true, Priority: 9, TTL: time.Second, DeliveryCount: 50},
		DeliveryAnnotations: amqp.Annotations{"x-hop": 1},
		Annotations: amqp.Annotations{
			"x-mine": uuid, "x-exchange": "forged", "x-routing-key": "forged", "x-stream-offset": 1, "x-opt-deaths": "forged",
			"x-death": "forged", "x-first-death-queue": "forged", "x-delivery-count": 3,
		},
		Value: true,
	}))
	equal(t, "the view's headers", viewOf(t, m).Headers(), field.Table{entry("x-mine", field.String(uuidURN))})
	got := consume(t, m)
	equal(t, "the header", *got.Header, amqp.MessageHeader{Durable: true, Priority: 9, TTL: time.Second, FirstAcquirer: true})
	equal(t, "the annotations", got.Annotations, routed(amqp.Annotations{"x-mine": uuid}))
	equal(t, "the delivery annotations", got.DeliveryAnnotations, nil)

	if err := got.UnmarshalBinary(payloadOf(m, true)); err != nil || got.Header.FirstAcquirer {
		t.Errorf("a redelivery has the header %+v, and error %v", got.Header, err)
	}
	m.Annotations = &message.Annotations{DeliveryCount: 2, StreamOffset: new(uint64(77))}
	got = consume(t, m)
	equal(t, "the header", *got.Header, amqp.MessageHeader{Durable: true, Priority: 9, TTL: time.Second, DeliveryCount: 2})
	equal(t, "the annotations", got.Annotations, routed(amqp.Annotations{"x-mine": uuid, "x-stream-offset": int64(77)}))

	forged := field.Table{entry("x-exchange", field.String("forged")), entry("x-first-death-queue", field.String("forged")), entry("x-death", field.Array())}
	equal(t, "the annotations from 0-9-1", consume(t, from091(nil, forged, "")).Annotations, routed(amqp.Annotations{}))
}

func TestDeathsAndModificationsReachAConsumerAlsoFromABackup(t *testing.T) {
	added, err := Modifications(wire.Map{
		wire.Named("x-tries", wire.Long(2)), wire.Named("x-new", wire.String("yes")), wire.Named("x-exchange", wire.String("forged")),
	})
	if err != nil {
		t.Fatal(err)
	}
	ours := publish(t, marshal(t, &amqp.Message{
		Header:      &amqp.MessageHeader{Priority: 4, TTL: time.Second},
		Annotations: amqp.Annotations{"x-kept": "as it was", "x-tries": 1, "x-cc": []any{"copy"}}, Data: [][]byte{{1}},
	}))
	foreign := from091(map[message.Property]string{message.Expiration: "1000"}, field.Table{
		entry("x-kept", field.String("as it was")), entry("x-tries", field.Int(1)), entry("CC", field.Array(field.String("copy"))),
	}, "1")
	for _, m := range []message.Message{ours, foreign} {
		m.Exchange, m.RoutingKey = []byte("first"), []byte("key")
		m.Modify(added)
		dead, err := m.DeadLetter("work", "rejected", time.Unix(5, 0), message.Destination{Exchange: "orders", RoutingKey: "new", HasRoutingKey: true})
		if err != nil {
			t.Fatal(err)
		}
		restored := dead.ForAMQP091()
		restored.Annotations = &message.Annotations{Restored: true}
		for _, m := range []message.Message{dead, restored} {
			got := consume(t, m)
			equal(t, "the header", *got.Header, amqp.MessageHeader{Priority: 4})
			var h Head
			if _, err := h.parse(payloadOf(m, false)); err != nil {
				t.Fatal(err)
			}
			deaths := slices.Collect(h.Annotations.Get("x-opt-deaths").Items())
			if len(deaths) != 1 {
				t.Fatalf("%d deaths", len(deaths))
			}
			var death amqp.Message
			if err := death.UnmarshalBinary(section(wire.ValueCode, deaths[0])); err != nil {
				t.Fatal(err)
			}
			at := time.Unix(5, 0)
			equal(t, "the death", death.Value, any(map[string]any{
				"queue": "work", "reason": "rejected", "count": uint64(1), "first-time": at, "last-time": at,
				"exchange": "first", "routing-keys": []string{"key", "copy"}, "ttl": uint32(1000),
			}))
			delete(got.Annotations, "x-opt-deaths")
			equal(t, "the annotations", got.Annotations, routed(amqp.Annotations{
				"x-kept": "as it was", "x-tries": int64(2), "x-new": "yes",
				"x-first-death-queue": "work", "x-first-death-reason": "rejected", "x-first-death-exchange": "first",
				"x-last-death-queue": "work", "x-last-death-reason": "rejected", "x-last-death-exchange": "first",
			}))
		}
	}
	if _, err := Modifications(wire.Map{wire.Named("reason", wire.Bool(true))}); err == nil {
		t.Error("a name without x- is taken")
	}
}

func TestUnchangedAnnotationsKeepTheirTypesAmongChangedOnes(t *testing.T) {
	m := publish(t, marshal(t, &amqp.Message{Annotations: amqp.Annotations{"x-id": uuid, "other": uint64(1), "x-delay": 10}}))
	m.Annotations = &message.Annotations{Delayed: true}
	equal(t, "the annotations", consume(t, m).Annotations, routed(amqp.Annotations{"x-id": uuid, "other": uint64(1), "x-delay": int64(-10)}))
}

func TestMessageOfAnotherProtocolIsConvertedFromItsView(t *testing.T) {
	got := consume(t, from091(map[message.Property]string{
		message.DeliveryMode: "\x02", message.Priority: "\x01", message.Expiration: "99999999999", message.MessageID: uuidURN,
		message.CorrelationID: "\xff", message.UserID: "guest", message.ReplyTo: "a b/c", message.ContentType: "text/plain",
		message.ContentEncoding: "gzip", message.Timestamp: "\x00\x00\x00\x00\x00\x00\x00\x0c", message.AppID: "group", message.Type: "order",
	}, field.Table{
		entry("text", field.String("first")), entry("text", field.String("second")), entry("bytes", field.String("\xff")), entry("\xff", field.Int(1)),
		entry("table", field.Nested(nil)), entry("CC", field.Array(field.String("a"))), entry("BCC", field.Array(field.String("secret"))),
		entry("x-table", field.Nested(field.Table{entry("n", field.Float(1.5))})),
	}, "body"))
	equal(t, "the header", *got.Header, amqp.MessageHeader{Durable: true, Priority: 1, TTL: math.MaxUint32 * time.Millisecond, FirstAcquirer: true})
	equal(t, "the annotations", got.Annotations, routed(amqp.Annotations{"x-basic-type": "order", "x-cc": []any{"a"}, "x-table": map[string]any{"n": 1.5}}))
	equal(t, "the properties", *got.Properties, amqp.MessageProperties{
		MessageID: uuid, UserID: []byte("guest"), ReplyTo: new("/queues/a%20b%2Fc"), CorrelationID: []byte{0xff}, ContentType: new("text/plain"),
		ContentEncoding: new("gzip"), CreationTime: new(time.Unix(12, 0)), GroupID: new("group"),
	})
	equal(t, "the application properties", got.ApplicationProperties, map[string]any{"text": "first", "bytes": []byte{0xff}})
	equal(t, "the body", got.Data, [][]byte{[]byte("body")})

	got = consume(t, from091(map[message.Property]string{message.MessageID: strings.ToUpper(uuidURN)}, field.Table{entry("x-correlation-id", field.Bytes([]byte("c")))}, ""))
	equal(t, "other ids", *got.Properties, amqp.MessageProperties{MessageID: strings.ToUpper(uuidURN), CorrelationID: []byte("c")})
}

func TestSimpleTypesSurviveATable(t *testing.T) {
	for _, v := range []wire.Value{
		{}, wire.Bool(true), wire.Ubyte(200), wire.Ushort(60000), wire.Uint(1 << 31), wire.Byte(-1), wire.Short(-2), wire.Int(-3), wire.Long(-4),
		wire.Float(1.5), wire.Double(2.5), wire.Timestamp(3000), wire.String("s"), wire.Binary([]byte("b")), wire.List(wire.Long(1)),
	} {
		sent := wire.Map{{Key: wire.String("k"), Value: v}}.Value()
		table, err := Table(sent.Entries())
		if err != nil || !bytes.Equal(FromTable(table).Append(nil), sent.Append(nil)) {
			t.Errorf("a %s becomes %v, with error %v", v.Type(), table, err)
		}
	}
}

func TestDamagedOriginalGivesWayToTheView(t *testing.T) {
	m := publish(t, marshal(t, fullMessage()))
	whole := m.Original
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], whole[:len(whole)-1], slices.Concat([]byte{2}, whole[1:])} {
		m.Original = damaged
		if got := consume(t, m); string(got.GetData()) != "body" || got.Properties.MessageID != any(uuid) {
			t.Errorf("got %+v", got)
		}
	}
	m.Original, m.Body = whole, []byte("another body")
	equal(t, "the body", string(consume(t, m).GetData()), "another body")
}

// The original is a stored format.
func TestStoredOriginalIsRead(t *testing.T) {
	m := from091(nil, nil, "b")
	m.Format, m.Original = message.AMQP10, []byte("\x01\x09\x00\x53\x73\xc0\x04\x01\xa1\x01m\x05\x00\x53\x75\xa0\x01\x00\x53\x78\xc1\x01\x00")
	bare := "\x00\x53\x73\xc0\x04\x01\xa1\x01m\x00\x53\x75\xa0\x01b\x00\x53\x78\xc1\x01\x00"
	equal(t, "the bare message", string(bareOf(t, payloadOf(m, false))), bare)
	equal(t, "the original", publish(t, []byte(bare)).Original, m.Original)
}

func TestBadMessagesAreRefusedWithTheirCause(t *testing.T) {
	var null wire.Value
	data, value := section(wire.DataCode, wire.Binary([]byte("d"))), section(wire.ValueCode, null)
	header := func(fields ...wire.Value) []byte { return section(wire.HeaderCode, wire.List(fields...)) }
	properties := func(fields ...wire.Value) []byte { return section(wire.PropertiesCode, wire.List(fields...)) }
	trues, _, _ := wire.Cut([]byte("\xe0\x02\xff\x41"))
	annotated := func(v wire.Value) []byte {
		return section(wire.MessageAnnotationsCode, wire.Map{wire.Named("x-a", v)}.Value())
	}
	for _, c := range []struct {
		payload []byte
		cause   string
	}{
		{[]byte("plain text"), "where no such section may be"},
		{data[:len(data)-1], "ends in the middle"},
		{slices.Concat(properties(), header()), "amqp:header:list where no such section"},
		{slices.Concat(properties(), properties()), "amqp:properties:list where no such section"},
		{slices.Concat(data, properties(null, wire.Binary([]byte("admin")))), "amqp:properties:list where no such section"},
		{slices.Concat(value, value), "amqp-value"},
		{slices.Concat(data, value), "amqp-value"},
		{section(wire.DataCode, wire.String("text")), "amqp:data:binary where"},
		{section(wire.ApplicationPropertiesCode, wire.List()), "must be a map"},
		{header(wire.Long(1)), "durable must be a boolean"},
		{header(null, wire.Long(256)), "priority"},
		{header(null, null, wire.Long(-1)), "ttl"},
		{properties(null, wire.Long(1)), "user-id"},
		{properties(null, wire.Binary(make([]byte, 256))), "user-id"},
		{properties(null, null, wire.Long(1)), "to must be a string"},
		{properties(wire.Binary(make([]byte, maxHeadBytes))), "at most 131052 bytes"},
		{annotated(wire.List(slices.Repeat([]wire.Value{trues}, 20000)...)), "at most 131052 bytes"},
	} {
		_, err := new(Decoder).Decode(c.payload)
		if e, ok := errors.AsType[*wire.Error](err); !ok || !strings.Contains(e.Description, c.cause) {
			t.Errorf("want %q, and got %v", c.cause, err)
		}
	}
}

func ordinaryMessage() *amqp.Message {
	return &amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Properties: &amqp.MessageProperties{MessageID: uint64(7), ContentType: new("text/plain")},
		ApplicationProperties: map[string]any{"region": "east"}, Data: [][]byte{make([]byte, 1000)},
	}
}

func TestOrdinaryMessageTakesNoAllocation(t *testing.T) {
	payload, head := marshal(t, ordinaryMessage()), make([]byte, 0, 256)
	var d Decoder
	var p Published
	allocations := testing.AllocsPerRun(10, func() {
		p, _ = d.Decode(payload)
		AppendHead(head, &p.Message, false)
	})
	if allocations > 0 || len(p.Message.Body) != 1000 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkThereAndBack(b *testing.B) {
	plain := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{make([]byte, 1000)}}
	for name, m := range map[string]*amqp.Message{"plain": plain, "ordinary": ordinaryMessage()} {
		payload, head := marshal(b, m), make([]byte, 0, 256)
		var d Decoder
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p, _ := d.Decode(payload)
				AppendHead(head, &p.Message, false)
			}
		})
	}
}

// The input is taken as a publisher's payload, as an original from a backup, and as the view of another protocol's message.
func FuzzMessage(f *testing.F) {
	full := marshal(f, fullMessage())
	for _, seed := range append(bareMessages(f), full, publish(f, full).Original, publish(f, full).Properties) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		_, _, _ = ParseRequest(input)
		stored := from091(nil, nil, "body")
		stored.Format, stored.Original = message.AMQP10, input
		messages := []message.Message{stored}
		if new(message.Properties).Parse(input) == nil {
			messages = append(messages, message.Message{Properties: input})
		}
		if _, err := new(Decoder).Decode(input); err == nil {
			m := publish(t, input)
			viewOf(t, m)
			if !bytes.Equal(bareOf(t, payloadOf(m, false)), bareOf(t, input)) {
				t.Fatal("the bare message has changed")
			}
			messages = append(messages, m, message.Message{Properties: m.Properties, Body: m.Body})
		}
		for _, m := range messages {
			dead, err := m.DeadLetter("q", "expired", time.Unix(1, 0), message.Destination{})
			if err != nil {
				t.Fatal(err)
			}
			for _, m := range []message.Message{m, dead} {
				Inspect(&m)
				// A table may be deeper than a publisher's value, and a head may grow.
				if _, err := new(Decoder).Decode(payloadOf(m, false)); err != nil && !errors.Is(err, errLargeHead) && !strings.Contains(err.Error(), "nested") {
					t.Fatalf("a delivery is invalid: %v", err)
				}
			}
		}
	})
}
