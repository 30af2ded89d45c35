// Package backupformat is the form in which messages leave a cluster and come back: a CBOR sequence
// (RFC 8742) of Message maps, in the HTTP API and in backups.
//
// Invariant: a key keeps its meaning for good, since old backups must stay readable.
package backupformat

import (
	"bytes"
	"errors"
	"fmt"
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

	// These are of a message that did not come in AMQP 0-9-1. Its Annotations are not merged into its Properties, since
	// a consumer of its own protocol gets them beside the Original.
	Format      message.Format `cbor:"17,keyasint,omitempty"`
	Original    []byte         `cbor:"18,keyasint,omitempty"`
	Annotations *Annotations   `cbor:"19,keyasint,omitempty"`
}

// Annotations are a message's, in the encoding in which queues store them.
type Annotations struct{ stored message.Annotations }

// MarshalCBOR implements cbor.Marshaler.
func (a *Annotations) MarshalCBOR() ([]byte, error) {
	if data := a.stored.Encode(); data != nil {
		return data, nil
	}
	return cbor.Marshal(struct{}{})
}

// UnmarshalCBOR implements cbor.Unmarshaler.
func (a *Annotations) UnmarshalCBOR(data []byte) error {
	decoded, err := message.DecodeAnnotations(bytes.Clone(data))
	if err == nil {
		a.stored = *decoded
	}
	return err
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

// From returns the record of a message. One that came in AMQP 0-9-1 has its properties as a consumer would get them.
func From(m *message.Message) *Message {
	record := &Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Body: m.Body}
	if m.Format != message.AMQP091 {
		record.Format, record.Properties, record.Original = m.Format, m.Properties, m.Original
		if m.Annotations != nil {
			record.Annotations, record.DeadLettered = &Annotations{*m.Annotations}, m.Annotations.Restored
		}
		return record
	}
	record.Properties = m.ForAMQP091().Properties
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
	envelope := message.Message{
		Format: m.Format, Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Original: m.Original, Body: m.Body,
	}
	if m.Annotations == nil && !m.DeadLettered && len(m.BCC) == 0 {
		return envelope
	}
	var annotations message.Annotations
	if m.Annotations != nil {
		annotations = m.Annotations.stored
	}
	annotations.Restored = m.DeadLettered
	annotations.RewoundInto = 0 // a queue's ID means nothing in another cluster
	for _, key := range m.BCC {
		annotations.BCC = append(annotations.BCC, string(key))
	}
	envelope.Annotations = &annotations
	return envelope
}

// CheckFormat refuses a record that could not be stored as it is.
func (m *Message) CheckFormat() error {
	switch {
	case !m.Format.Known():
		return fmt.Errorf("a message is in format %d, which this release does not know", uint8(m.Format))
	case m.Format == message.AMQP091 && (len(m.Original) > 0 || m.Annotations != nil):
		return errors.New("a message has an original or annotations, and no format")
	}
	return nil
}

// maxPropertiesBytes bounds what a message has beside its body.
const maxPropertiesBytes = 1 << 20

// CheckSize refuses a message that is too large for a node whose limit on a body is given.
func (m *Message) CheckSize(maxBodyBytes int) error {
	switch {
	case len(m.Body) > maxBodyBytes:
		return fmt.Errorf("a message of %d bytes is larger than this node's limit of %d", len(m.Body), maxBodyBytes)
	case len(m.Properties) == 0 || len(m.Properties) > maxPropertiesBytes:
		return fmt.Errorf("a message's properties take from 1 to %d bytes, not %d", maxPropertiesBytes, len(m.Properties))
	case len(m.Original) > maxBodyBytes+maxPropertiesBytes:
		return fmt.Errorf("a message in %s has %d bytes beside its body, and this node's limit is %d", m.Format, len(m.Original), maxBodyBytes)
	}
	return nil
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
			if err == nil {
				err = m.CheckFormat()
			}
			if errors.Is(err, io.EOF) || !yield(m, err) || err != nil {
				return
			}
		}
	}
}
