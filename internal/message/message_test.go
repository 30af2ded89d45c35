package message

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/field"
)

// everyProperty is a property list as the specification lays it out.
const everyProperty = "\xff\xfc" + "\x04json" + "\x04gzip" + "\x00\x00\x00\x04\x01at\x01" + "\x02" + "\x09" + "\x02id" + "\x05reply" +
	"\x0260" + "\x01m" + "\x00\x00\x00\x00\x00\x00\x00\x07" + "\x04type" + "\x05guest" + "\x03app" + "\x00"

func TestEveryPropertyIsFound(t *testing.T) {
	var p Properties
	if err := p.Parse([]byte(everyProperty)); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[Property]string{
		ContentType: "json", ContentEncoding: "gzip", Headers: "\x01at\x01", DeliveryMode: "\x02", Priority: "\x09", CorrelationID: "id", ReplyTo: "reply",
		Expiration: "60", MessageID: "m", Timestamp: "\x00\x00\x00\x00\x00\x00\x00\x07", Type: "type", UserID: "guest", AppID: "app", ClusterID: "",
	} {
		if got := p.Get(id); !p.Has(id) || string(got) != want {
			t.Errorf("property %d is %q", id, got)
		}
	}
	if v, _ := p.Header("a"); v != field.Bool(true) {
		t.Errorf("the header is %v", v)
	}
	if err := p.Parse([]byte("\x08\x00\x03")); err != nil || p.Has(ContentType) || p.Get(Headers) != nil || p.Get(Priority)[0] != 3 {
		t.Errorf("used again, it is %+v, %v", p, err)
	}
}

func TestMalformedPropertiesAreRefused(t *testing.T) {
	bad := []string{everyProperty + "x", "\x00\x01", "\x00\x02", "\x20\x00\xff\xff\xff\xff", "\x20\x00\x00\x00\x00\x03\x01a?"}
	for cut := range len(everyProperty) {
		bad = append(bad, everyProperty[:cut])
	}
	for _, data := range bad {
		var p Properties
		if err := p.Parse([]byte(data)); err == nil || len(p.Headers()) > 0 {
			t.Errorf("%q was read", data)
		}
	}
}

func TestChangesLeaveTheParsedBytesAlone(t *testing.T) {
	const original = "\x81\x00\x04json\x0260"
	data := []byte(original)
	var p Properties
	if err := p.Parse(data); err != nil {
		t.Fatal(err)
	}
	p.Remove(Expiration)
	p.SetHeaders(field.Table{{Name: "a", Value: field.Bool(true)}})
	if got := p.Append(nil); string(got) != "\xa0\x00\x04json\x00\x00\x00\x04\x01at\x01" || string(data) != original {
		t.Errorf("got %q, from %q", got, data)
	}
}

func TestReadingPropertiesAllocatesNothing(t *testing.T) {
	var p Properties
	data := []byte(everyProperty)
	if n := testing.AllocsPerRun(10, func() { _ = p.Parse(data); p.Header("absent") }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte(everyProperty))
	f.Fuzz(func(t *testing.T, data []byte) {
		var p Properties
		if p.Parse(data) != nil {
			return
		}
		if p.Has(Headers) {
			p.SetHeaders(p.Headers())
		}
		if got := p.Append(nil); !bytes.Equal(got, data) {
			t.Fatalf("%q became %q", data, got)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x01\x01x\x03key\x02\x00\x00body"))
	f.Add([]byte("\x00\x00\x00\x00"))
	f.Add([]byte(annotated))
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := Decode(data)
		if err != nil {
			return
		}
		stored := want.Append(nil)
		if got, err := Decode(stored); err != nil || !bytes.Equal(got.Append(nil), stored) || !reflect.DeepEqual(got.ForAMQP091().Body, want.Body) {
			t.Fatalf("%+v became %+v, %v", want, got, err)
		}
	})
}

func TestStoredForm(t *testing.T) {
	const stored = "\x01\x01x\x03key\x02\x00\x00body"
	want := Message{Exchange: []byte("x"), RoutingKey: []byte("key"), Properties: []byte{0, 0}, Body: []byte("body"), Annotations: &Annotations{Restored: true}}
	if got, err := Decode([]byte(stored)); err != nil || !reflect.DeepEqual(got, want) || string(want.Append(nil)) != stored {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Decode([]byte(stored[:8])); err == nil {
		t.Error("half of the properties were read")
	}
}

// annotated is a stored message with the BCC key "b".
const annotated = "\x02\x01x\x03key\x02\x00\x00" + "\x05\xa1\x01\x81\x41b" + "body"

func TestStoredFormWithAnnotations(t *testing.T) {
	m, err := Decode([]byte(annotated))
	if err != nil || !reflect.DeepEqual(m.Annotations, &Annotations{BCC: []string{"b"}}) || string(m.Body) != "body" || string(m.Append(nil)) != annotated {
		t.Errorf("got %+v, %v", m, err)
	}
	m.Annotations = &Annotations{DeliveryCount: 3}
	if got := m.Append(nil); string(got) != "\x00\x01x\x03key\x02\x00\x00body" {
		t.Errorf("a delivery's own annotations were stored: %q", got)
	}
}

func TestUnknownFormatOrAnnotationIsRefused(t *testing.T) {
	for want, stored := range map[string]string{
		"format 4":    "\x10\x01x\x03key\x02\x00\x00body",
		"annotations": "\x02\x01x\x03key\x02\x00\x00" + "\x03\xa1\x17\x01" + "body",
	} {
		if _, err := Decode([]byte(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestModifiedAnnotationsStayBoundedOverManyHops(t *testing.T) {
	var m Message
	for _, name := range []string{"x-a", "x-b", "x-c"} {
		m.Modify(field.Table{{Name: name, Value: field.String(strings.Repeat("v", MaxModifiedBytes*2/5))}})
	}
	stored, err := Decode(m.Append(nil))
	if err != nil || len(stored.Annotations.Modified) != 1 || stored.Annotations.Modified[0].Name != "x-c" {
		t.Errorf("got %.40v, %v", stored.Annotations, err)
	}
}
