package backupformat

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/internal/message"
)

// An MQTTRecord is one of a vhost's retained messages, or one of its sessions.
type MQTTRecord struct {
	Retained *MQTTRetained `cbor:"1,keyasint,omitempty"`
	Session  *MQTTSession  `cbor:"2,keyasint,omitempty"`
}

// An MQTTRetained is a topic's retained message. Its Message says when it expires.
type MQTTRetained struct {
	Topic   []byte  `cbor:"1,keyasint"`
	Message Message `cbor:"2,keyasint"`
	QoS     uint8   `cbor:"3,keyasint,omitempty"`
	Stored  int64   `cbor:"4,keyasint,omitempty"` // in Unix microseconds
}

// An MQTTSession is a session that outlives its connection. Its messages are in its queues.
type MQTTSession struct {
	ClientID      []byte             `cbor:"1,keyasint"`
	User          []byte             `cbor:"2,keyasint"`
	Expiry        uint32             `cbor:"3,keyasint"` // in seconds
	Queues        [][]byte           `cbor:"4,keyasint,omitempty"`
	Subscriptions []MQTTSubscription `cbor:"5,keyasint,omitempty"`
}

// An MQTTSubscription is a topic filter with its options.
type MQTTSubscription struct {
	Filter            []byte `cbor:"1,keyasint"`
	QoS               uint8  `cbor:"2,keyasint,omitempty"`
	NoLocal           bool   `cbor:"3,keyasint,omitempty"`
	RetainAsPublished bool   `cbor:"4,keyasint,omitempty"`
	RetainHandling    uint8  `cbor:"5,keyasint,omitempty"`
	ID                uint32 `cbor:"6,keyasint,omitempty"`
	SharedQueue       []byte `cbor:"7,keyasint,omitempty"`
}

func (r *MQTTRecord) check() error {
	switch {
	case (r.Retained == nil) == (r.Session == nil):
		return errors.New("an MQTT record must be either a retained message or a session")
	case r.Retained != nil:
		return r.Retained.Message.CheckFormat()
	}
	return nil
}

// WriteMQTT appends a record to a sequence.
func WriteMQTT(w io.Writer, r *MQTTRecord) error { return cbor.NewEncoder(w).Encode(r) }

// ReadMQTT yields the records of a sequence, and then an error unless it ends cleanly.
func ReadMQTT(r io.Reader) iter.Seq2[*MQTTRecord, error] {
	return func(yield func(*MQTTRecord, error) bool) {
		for decoder := decoding.NewDecoder(r); ; {
			record := new(MQTTRecord)
			err := decoder.Decode(record)
			if err == nil {
				err = record.check()
			}
			if errors.Is(err, io.EOF) || !yield(record, err) || err != nil {
				return
			}
		}
	}
}

// Check refuses a topic or properties that no client could have published.
func (r *MQTTRetained) Check() error {
	if topic := string(r.Topic); topic == "" || len(topic) > math.MaxUint16 || strings.ContainsAny(topic, "+#\x00") {
		return fmt.Errorf("%.200q is no MQTT topic", topic)
	}
	if err := new(message.Properties).Parse(r.Message.Properties); err != nil {
		return fmt.Errorf("cannot decode the properties of the message on topic %.200q: %w", r.Topic, err)
	}
	return nil
}
