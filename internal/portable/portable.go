// Package portable is the form in which messages leave a cluster and come back: a CBOR sequence
// (RFC 8742) of Message maps, in the HTTP API and in backups.
//
// Invariant: a key keeps its meaning for good, since old backups must stay readable.
package portable

import (
	"errors"
	"io"
	"iter"

	"github.com/fxamacker/cbor/v2"
)

// ContentType is that of a sequence of messages.
const ContentType = "application/cbor-seq"

// A Message is a stored message with what its queue knew of it. Times are Unix microseconds, or 0 for none.
type Message struct {
	Exchange     []byte `cbor:"1,keyasint,omitempty"`
	RoutingKey   []byte `cbor:"2,keyasint,omitempty"`
	Properties   []byte `cbor:"3,keyasint"` // AMQP's content header, from its flags on
	Body         []byte `cbor:"4,keyasint,omitempty"`
	DeadLettered bool   `cbor:"5,keyasint,omitempty"` // a broker wrote its x-death header
	Due          int64  `cbor:"6,keyasint,omitempty"`
	Expires      int64  `cbor:"7,keyasint,omitempty"`
	Deliveries   uint32 `cbor:"8,keyasint,omitempty"`
	Died         string `cbor:"9,keyasint,omitempty"` // the reason, if it waits to be dead-lettered
}

// Write appends a message to a sequence.
func Write(w io.Writer, m *Message) error { return cbor.NewEncoder(w).Encode(m) }

// Read yields the messages of a sequence, and then an error unless it ends cleanly.
func Read(r io.Reader) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for decoder := cbor.NewDecoder(r); ; {
			m := new(Message)
			err := decoder.Decode(m)
			if errors.Is(err, io.EOF) || !yield(m, err) || err != nil {
				return
			}
		}
	}
}
