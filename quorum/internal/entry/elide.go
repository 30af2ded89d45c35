package entry

import (
	"bytes"

	"github.com/warrenmq/warren/internal/codec"
)

// Eliding copies the rest of the entry, so it is done only if it saves minElidedBytes and an eighth of the whole.
const minElidedBytes = 8 << 10

// ElideBodies returns an entry without the bodies that a node's edge sent, or nil if that would save little.
// The edge keeps its batches until they are committed, so its replica need not be sent them back.
func ElideBodies(data []byte, node uint64) []byte {
	var e Entry
	if len(data) < minElidedBytes || e.Decode(data) != nil {
		return nil
	}
	saved := 0
	for i := range e.Batches {
		if b := &e.Batches[i]; b.Lane.Origin == (Origin{Node: node}) {
			saved, b.bodies = saved+len(b.bodies), nil
		}
	}
	if saved < max(minElidedBytes, len(data)/8) {
		return nil
	}
	c := codec.Encoder(append(make([]byte, 0, len(data)-saved), Encode(e.Time)...))
	for i := range e.Batches {
		e.Batches[i].code(c)
	}
	return c.Encoded()
}

// RestoreBodies is the inverse of ElideBodies. sent returns the batch that the edge sent under a header.
// If the edge no longer has it, sent returns the zero value, and RestoreBodies nil.
func RestoreBodies(data []byte, sent func(Header) Sealed) []byte {
	var e Entry
	if e.Decode(data) != nil {
		return nil
	}
	c := codec.Encoder(Encode(e.Time))
	for i := range e.Batches {
		b := &e.Batches[i]
		if b.Bodies() > 0 && len(b.bodies) == 0 {
			whole, err := sent(b.Header).decode()
			if err != nil || !whole.sameHead(b) || len(whole.bodies) == 0 {
				return nil
			}
			b.bodies = whole.bodies
		}
		b.codeHead(c)
		c.Bulk(&b.bodies)
	}
	return bytes.Join(c.Parts(), nil)
}

func (b *Batch) sameHead(other *Batch) bool {
	return b.Header == other.Header && b.Count == other.Count && bytes.Equal(b.commands, other.commands) && bytes.Equal(b.ends, other.ends)
}
