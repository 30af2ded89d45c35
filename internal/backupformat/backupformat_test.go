package backupformat_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/backupformat"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

func restored(t *testing.T, m message.Message) message.Message {
	t.Helper()
	var file bytes.Buffer
	if err := backupformat.Write(&file, backupformat.From(&m)); err != nil {
		t.Fatal(err)
	}
	for record, err := range backupformat.Read(&file) {
		if err != nil {
			t.Fatal(err)
		}
		return record.Envelope()
	}
	t.Fatal("nothing was written")
	return m
}

// annotated returns a message that has been modified and dead-lettered.
func annotated(t *testing.T, m message.Message) message.Message {
	t.Helper()
	m.Modify(field.Table{{Name: "x-attempt", Value: field.Int(2)}})
	m.Annotate(func(a *message.Annotations) { a.BCC = []string{"hidden \xff"} })
	letter, err := m.DeadLetter("orders", "rejected", time.Unix(1_700_000_000, 0), message.Destination{Exchange: "dead"})
	if err != nil {
		t.Fatal(err)
	}
	return letter
}

var noProperties = []byte{0, 0}

func TestAMessageOfAnotherProtocolIsRestoredAsItWasStored(t *testing.T) {
	for _, format := range []message.Format{message.AMQP10, message.MQTT, message.STOMP} {
		plain := message.Message{Format: format, RoutingKey: []byte("key"), Properties: noProperties, Original: []byte{0, 0xff}, Body: []byte("body")}
		for _, m := range []message.Message{plain, annotated(t, plain)} {
			if got := restored(t, m); !bytes.Equal(got.Append(nil), m.Append(nil)) {
				t.Errorf("%s: got %q, want %q", format, got.Append(nil), m.Append(nil))
			}
		}
	}
}

func TestARestoredMessageIsNoCopyFromTheOldClustersQueue(t *testing.T) {
	m := message.Message{Format: message.MQTT, Properties: noProperties, Annotations: &message.Annotations{RewoundInto: 7}}
	if got := restored(t, m); got.Annotations.RewoundInto != 0 {
		t.Errorf("it still names the queue %d", got.Annotations.RewoundInto)
	}
}

func TestAnAMQP091MessageKeepsItsAnnotationsInItsHeaders(t *testing.T) {
	m := annotated(t, message.Message{Properties: noProperties})
	got := restored(t, m)
	if !bytes.Equal(got.ForAMQP091().Properties, m.ForAMQP091().Properties) {
		t.Errorf("got %q, want %q", got.ForAMQP091().Properties, m.ForAMQP091().Properties)
	}
	if death, _ := got.LatestDeath(); death.Queue != "orders" {
		t.Errorf("it has died in %q", death.Queue)
	}
}

func FuzzRead(f *testing.F) {
	var seed bytes.Buffer
	m := message.Message{Format: message.AMQP10, Properties: noProperties, Original: []byte{1}}
	m.Modify(field.Table{{Name: "x-attempt", Value: field.Int(2)}})
	if err := backupformat.Write(&seed, backupformat.From(&m)); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		for record, err := range backupformat.Read(bytes.NewReader(data)) {
			if err != nil {
				return
			}
			envelope := record.Envelope()
			if _, err := message.Decode(envelope.Append(nil)); err != nil {
				t.Errorf("a queue could not read what was restored: %v", err)
			}
		}
	})
}
