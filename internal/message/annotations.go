package message

import (
	"bytes"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/internal/field"
)

// Annotations are what the broker knows of a message. No publisher can write them. A stored key keeps its meaning for good.
type Annotations struct {
	// BCC holds the routing keys that consumers must not see. It is not nil if the publisher gave a list, even an empty one.
	BCC []string `cbor:"1,keyasint,omitzero"`
	// KeysReplaced says that a dead-letter routing key has taken the place of all the publisher's.
	KeysReplaced bool `cbor:"2,keyasint,omitzero"`
	// Delayed says that a delayed exchange has held the message, and none will again.
	Delayed bool `cbor:"3,keyasint,omitzero"`

	// Deaths has one counted entry for each queue and reason, latest first, so a message that cycles does not grow.
	Deaths     []Death      `cbor:"4,keyasint,omitzero"`
	FirstDeath DeathSummary `cbor:"5,keyasint,omitzero"` // zero if that was before the message was Restored
	LastDeath  DeathSummary `cbor:"6,keyasint,omitzero"`

	// Prepared is set if the message was published with x-prepare, whether or not that has been decided since.
	Prepared *Preparation `cbor:"7,keyasint,omitzero"`
	// RewoundInto is the ID of the queue that has this message as a copy from its own past, or 0.
	RewoundInto uint64 `cbor:"8,keyasint,omitzero"`
	// Modified has what AMQP 1.0 consumers have added when they gave the message back or rejected it. Its names begin "x-".
	Modified field.Table `cbor:"9,keyasint,omitzero"`

	// Restored says that the properties are as a broker gave them out, in a backup or a migration. The deaths
	// in their headers are then believed, as a client's never are.
	Restored bool `cbor:"-"`

	// These belong to one delivery, and are never stored.
	DeliveryCount uint32  `cbor:"-"` // how often the message has come back
	StreamOffset  *uint64 `cbor:"-"`
}

// Names and keys need not be UTF-8, so they are byte strings. The options are constant, and a test uses them.
var (
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoding, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
		DupMapKey: cbor.DupMapKeyEnforcedAPF, MaxArrayElements: 1 << 30,
	}.DecMode()
	noAnnotations, _ = encoding.Marshal(Annotations{})
)

// Annotate gives the message a changed copy of its annotations. change must replace their lists, not write to them.
func (m *Message) Annotate(change func(*Annotations)) {
	a := new(Annotations)
	if m.Annotations != nil {
		*a = *m.Annotations
	}
	change(a)
	m.Annotations = a
}

// MaxModifiedBytes bounds the encoded annotations that consumers have added to a message.
const MaxModifiedBytes = 4 << 10

// MergeModified adds to such annotations, and replaces those of the same names. If they would grow too large, only the added ones stay.
func MergeModified(earlier, added field.Table) field.Table {
	if merged := earlier.Merge(added); len(merged.Append(nil)) <= MaxModifiedBytes {
		return merged
	}
	return added
}

// Modify adds a consumer's annotations to the message.
func (m *Message) Modify(added field.Table) {
	if len(added) > 0 {
		m.Annotate(func(a *Annotations) { a.Modified = MergeModified(a.Modified, added) })
	}
}

// Encode returns nil if there is nothing to store.
func (a *Annotations) Encode() []byte {
	if a == nil {
		return nil
	}
	data, _ := encoding.Marshal(a) // it fails only for types that have no encoding
	if bytes.Equal(data, noAnnotations) {
		return nil
	}
	return data
}

// DecodeAnnotations is the inverse of Encode.
func DecodeAnnotations(data []byte) (*Annotations, error) {
	a := new(Annotations)
	if err := decoding.Unmarshal(data, a); err != nil {
		return nil, fmt.Errorf("a message has annotations that this release cannot read: %w", err)
	}
	return a, nil
}
