package amqptable

import (
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/message"
)

func TestAPublishingSurvivesItsEncoding(t *testing.T) {
	sent := amqp.Publishing{
		ContentType: "a", ContentEncoding: "b", CorrelationId: "c", ReplyTo: "d", Expiration: "5", MessageId: "e", Type: "f", UserId: "g", AppId: "h",
		DeliveryMode: 2, Priority: 9, Timestamp: time.Unix(77, 0), Body: []byte("body"),
		Headers: amqp.Table{
			"text": "x", "bytes": []byte{0}, "long": int64(-1), "double": 1.5, "flag": true, "void": nil, "time": time.Unix(5, 0),
			"nested": amqp.Table{"list": []any{"y", int64(2)}},
		},
	}
	properties := PropertiesOf(&sent)
	var parsed message.Properties
	if err := parsed.Parse(properties.Append(nil)); err != nil {
		t.Fatal(err)
	}
	if got := PublishingOf(&parsed, sent.Body); !reflect.DeepEqual(got, sent) {
		t.Fatalf("got %+v, want %+v", got, sent)
	}
}

func TestNarrowNumbersBecomeWide(t *testing.T) {
	got := FromField(ToField(amqp.Table{"a": int8(-1), "b": uint16(65535), "c": float32(0.5), "d": amqp.Decimal{Scale: 1, Value: 25}}))
	if want := (amqp.Table{"a": int64(-1), "b": int64(65535), "c": 0.5, "d": 2.5}); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
