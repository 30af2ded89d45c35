package entry

import (
	"bytes"

	"github.com/warrenmq/warren/internal/codec"
)

// A Sealed is an encoded batch: Data, and then Shared. It never changes.
//
// A message for many queues is in a batch for each. Those batches share its bytes until each goes into an entry.
type Sealed struct {
	Data   []byte
	Shared []byte // nil, or all the batch's bodies
}

// Len is the size of the encoded batch.
func (s Sealed) Len() int { return len(s.Data) + len(s.Shared) }

// Bytes returns the encoded batch in one piece, which is a copy if it shares its bodies.
func (s Sealed) Bytes() []byte {
	if s.Shared == nil {
		return s.Data
	}
	return bytes.Join([][]byte{s.Data, s.Shared}, nil)
}

// WellFormed reports whether Data and Shared make up one batch, and meet where they must. It does not look at the commands.
func (s Sealed) WellFormed() bool {
	_, err := s.decode()
	return err == nil
}

// decode returns what it could read, even with an error.
func (s Sealed) decode() (b Batch, err error) {
	c := codec.Decoder(s.Data)
	if s.Shared == nil {
		b.code(c)
		return b, c.Input().End()
	}
	b.codeHead(c)
	b.bodies = s.Shared
	if c.Input().Uint() != uint64(len(s.Shared)) {
		c.Input().Fail()
	}
	return b, c.Input().End()
}
