// Package backupformat is the form in which messages leave a cluster and come back: a CBOR sequence
// (RFC 8742) of Message maps, in the HTTP API and in backups.
//
// Invariant: a key keeps its meaning for good, since old backups must stay readable.
package backupformat

import (
	"errors"
	"io"
	"iter"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/internal/message"
)

// ContentType is that of a sequence of messages.
const ContentType = "application/cbor-seq"

// PositionHeader of an export says how far into its queue it reaches. An export that is given the value as
// its parameter "since" has only the messages that came later.
const PositionHeader = "Warren-Position"

// A Message is a stored message with what its queue knew of it. Times are Unix microseconds, or 0 for none.
type Message struct {
	Exchange     []byte   `cbor:"1,keyasint,omitempty"`
	RoutingKey   []byte   `cbor:"2,keyasint,omitempty"`
	Properties   []byte   `cbor:"3,keyasint"` // AMQP's content header, from its flags on
	Body         []byte   `cbor:"4,keyasint,omitempty"`
	DeadLettered bool     `cbor:"5,keyasint,omitempty"` // a broker wrote its x-death header
	Due          int64    `cbor:"6,keyasint,omitempty"`
	Expires      int64    `cbor:"7,keyasint,omitempty"`
	Deliveries   uint32   `cbor:"8,keyasint,omitempty"`
	Died         string   `cbor:"9,keyasint,omitempty"`  // the reason, if it waits to be dead-lettered
	BCC          [][]byte `cbor:"10,keyasint,omitempty"` // routing keys that its consumers do not see
	Parked       string   `cbor:"11,keyasint,omitempty"` // the reason, if it is parked
}

// From returns a message with its properties as an AMQP 0-9-1 consumer would get them.
func From(m *message.Message) *Message {
	record := &Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.ForAMQP091().Properties, Body: m.Body}
	_, record.DeadLettered = m.LatestDeath()
	if m.Annotations != nil {
		for _, key := range m.Annotations.BCC {
			record.BCC = append(record.BCC, []byte(key))
		}
	}
	return record
}

// Envelope is the inverse of From, as far as a consumer or a dead-letter exchange can tell.
func (m *Message) Envelope() message.Message {
	envelope := message.Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body}
	if m.DeadLettered || len(m.BCC) > 0 {
		envelope.Annotations = &message.Annotations{Restored: m.DeadLettered}
		for _, key := range m.BCC {
			envelope.Annotations.BCC = append(envelope.Annotations.BCC, string(key))
		}
	}
	return envelope
}

// decoding refuses a key of a later release: to drop it would change the message in silence. The options are constant.
var decoding, _ = cbor.DecOptions{ExtraReturnErrors: cbor.ExtraDecErrorUnknownField}.DecMode()

// Write appends a message to a sequence.
func Write(w io.Writer, m *Message) error { return cbor.NewEncoder(w).Encode(m) }

// Read yields the messages of a sequence, and then an error unless it ends cleanly.
func Read(r io.Reader) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for decoder := decoding.NewDecoder(r); ; {
			m := new(Message)
			err := decoder.Decode(m)
			if errors.Is(err, io.EOF) || !yield(m, err) || err != nil {
				return
			}
		}
	}
}
