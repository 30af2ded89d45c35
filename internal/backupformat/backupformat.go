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

// CountHeader of an export that has the parameter "count" is the number of messages in its queue, without those
// that the queue only retains.
const CountHeader = "Warren-Messages"

// DecisionsQueue is the name of the queue whose export has a vhost's decisions on prepared messages.
const DecisionsQueue = "amq.warren.decisions"

// DecisionBytes is the size of one decision.
const DecisionBytes = 16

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

	Story    []Event      `cbor:"12,keyasint,omitempty"` // in a queue that retains
	Retained bool         `cbor:"13,keyasint,omitempty"` // it has left its queue, with the last event of its Story
	Rewound  bool         `cbor:"14,keyasint,omitempty"` // it is a copy from its own queue's past
	Prepared *Preparation `cbor:"15,keyasint,omitempty"` // it waits for a decision

	// Decisions makes the record no message. They are hashes of a user, an ID and its verdict, joined.
	Decisions []byte `cbor:"16,keyasint,omitempty"`
}

// An Event is one thing that happened to a message, with the name and the reason that a trace gives it.
type Event struct {
	Name       string `cbor:"1,keyasint"`
	Reason     string `cbor:"2,keyasint,omitempty"`
	Time       int64  `cbor:"3,keyasint"`
	User       []byte `cbor:"4,keyasint,omitempty"`
	Client     []byte `cbor:"5,keyasint,omitempty"`
	OtherQueue []byte `cbor:"6,keyasint,omitempty"`
}

// A Preparation is a message.Preparation, whose names need not be UTF-8.
type Preparation struct {
	User       []byte `cbor:"1,keyasint"`
	ID         []byte `cbor:"2,keyasint"`
	CheckAfter int64  `cbor:"3,keyasint"` // in milliseconds
	CheckQueue []byte `cbor:"4,keyasint,omitempty"`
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
