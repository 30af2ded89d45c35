package mqtt

import (
	"bytes"
	"reflect"
	"testing"

	v5 "github.com/eclipse/paho.golang/packets"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/mqtt/internal/packet"
)

var (
	sampleMessage = packet.Message{
		Topic: []byte("a.b"), QoS: 2, Retain: true, Expires: true, Expiry: 60, Properties: packet.Properties("\x03\x00\x01x"), Payload: []byte("body"),
	}
	samplePublication = publication{Message: sampleMessage, receivedAt: 5, publisher: []byte("me")}
	sampleDelivery    = delivery{
		Publish: packet.Publish{Message: sampleMessage, PacketID: 9, Dup: true, SubscriptionIDs: []uint32{3}}, receivedAt: 5, recorded: true,
	}
)

// Queues and backups hold these bytes, so they must keep their meaning.
const (
	storedPublication = "\x01\x0e\x3c\x0a\x03a.b\x02me\x03\x00\x01x"
	storedNotice      = "\x02\x01#\x01t\x0e"
	storedDelivery    = "\x04\x09\x01\x03\x0e\x3c\x0a\x03a.b\x00\x03\x00\x01x"
	storedPacketIDs   = "\x05\x01\x07\x02\x02\x01"
)

func TestStoredForms(t *testing.T) {
	same := func(stored []byte, wantStored string, decoded, want any) {
		t.Helper()
		if string(stored) != wantStored || !reflect.DeepEqual(decoded, want) {
			t.Errorf("%+v is stored as %q, want %q, and read as %+v", want, stored, wantStored, decoded)
		}
	}
	m, err := new(converter).toBroker(nil, &samplePublication)
	must(t, err)
	same(m.Original, storedPublication, fromBroker(&m), samplePublication)

	m = ownMessage(notice{"#", "t", 7}.encode(), nil)
	n, _ := decodeNotice(&m)
	same(m.Original, storedNotice, n, notice{"#", "t", 7})

	m = encodeDelivery(&sampleDelivery)
	d, err := decodeDelivery(&m)
	must(t, err)
	same(m.Original, storedDelivery, *d, sampleDelivery)

	ids := packetIDs{received: []uint16{7}, released: []uint16{2, 1}}
	decoded, err := decodePacketIDs(ids.encode())
	must(t, err)
	same(ids.encode(), storedPacketIDs, decoded, ids)
}

// Whatever a stored message holds, a client gets a packet that it can read.
func FuzzStoredMessage(f *testing.F) {
	var properties message.Properties
	properties.Set(message.Expiration, []byte("1500"))
	properties.SetHeaders(field.Table{}.With("n", field.Int(1)).With(responseTopicHeader, field.String("a.b")).With(correlationHeader, field.Bytes([]byte{0})))
	for _, original := range []string{"", storedPublication, storedNotice, storedDelivery, storedPacketIDs} {
		f.Add([]byte(original), []byte("a.b"), properties.Append(nil))
	}
	f.Fuzz(func(t *testing.T, original, key, properties []byte) {
		m := &message.Message{Format: message.MQTT, RoutingKey: key, Properties: properties, Original: original, Body: []byte("body")}
		expectSound(t, packet.Publish{Message: fromBroker(m).Message, PacketID: 1})
		if d, err := decodeDelivery(m); err == nil {
			expectSound(t, d.Publish)
		}
		if n, isNotice := decodeNotice(m); isNotice && n != (notice{}) && !packet.ValidTopic([]byte(n.topic)) {
			t.Errorf("a notice for the topic %q", n.topic)
		}
		if ids, err := decodePacketIDs(original); err == nil {
			if again, err := decodePacketIDs(ids.encode()); err != nil || !reflect.DeepEqual(again, ids) {
				t.Errorf("%v is read back as %v: %v", ids, again, err)
			}
		}
	})
}

func expectSound(t *testing.T, p packet.Publish) {
	t.Helper()
	encoded := append(p.AppendHead(nil, packet.V5), p.Payload...)
	equal(t, "the size", len(encoded), p.Size(packet.V5))
	must(t, p.Properties.Check())
	read, err := v5.ReadPacket(bytes.NewReader(encoded))
	must(t, err)
	got := read.Content.(*v5.Publish)
	if !packet.ValidTopic([]byte(got.Topic)) || string(got.Payload) != "body" {
		t.Fatalf("a client would get %v", got)
	}
}

// A filter that is taken has a binding key, and overlaps itself.
func FuzzFilter(f *testing.F) {
	for _, filter := range []string{"a/+/#", "$share/g/a.b/*", "/", "a#"} {
		f.Add(filter)
	}
	f.Fuzz(func(t *testing.T, filter string) {
		topicFilter, shared, err := parseFilter(filter)
		if err != nil {
			return
		}
		key := bindingKey(topicFilter)
		if len(key) > maxShortString || !overlap(key, key) || bindingKey(filterOf(key)) != key || shared && len(sharedQueueName(filter)) > maxShortString {
			t.Errorf("%q has the key %q", filter, key)
		}
	})
}
