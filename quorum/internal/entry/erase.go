package entry

import (
	"bytes"
	"hash/crc32"

	"github.com/warrenmq/warren/internal/codec"
)

// erasedBit, in an entry's version byte, says that its bodies were lost to damage. Its commands still count.
const erasedBit = 0x80

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// CommandsChecksum is a checksum of all of an entry but its bodies. If it still matches in a damaged entry, the commands are intact.
func CommandsChecksum(data []byte) (sum uint32) {
	split(data, func(head, _ []byte) { sum = crc32.Update(sum, castagnoli, head) })
	return sum
}

// EraseBodies returns an entry of the same size and commands whose bodies are zeroed, and marked as lost.
func EraseBodies(data []byte) []byte {
	data = bytes.Clone(data)
	split(data, func(_, bodies []byte) { clear(bodies) })
	data[0] |= erasedBit
	return data
}

// BodiesErased reports whether EraseBodies made the entry. Decode refuses such an entry.
func BodiesErased(data []byte) bool { return len(data) > 0 && data[0] == Version|erasedBit }

// UnmarkErased takes EraseBodies's mark off, so that the entry can be decoded for its commands. Its bodies stay zeroed.
func UnmarkErased(data []byte) []byte {
	if !BodiesErased(data) {
		return data
	}
	return append([]byte{Version}, data[1:]...)
}

// split calls each with every batch's bodies and the bytes that precede them, and last with any that are
// left. Data that is not an entry has no bodies.
func split(data []byte, each func(head, bodies []byte)) {
	c := codec.Decoder(data)
	in := c.Input()
	if in.Byte() == Version {
		in.Int()
		for in.Len() > 0 {
			var b Batch
			b.code(c)
			if in.Err() != nil {
				break
			}
			end := len(data) - in.Len()
			each(data[:end-len(b.bodies)], b.bodies)
			data = data[end:]
		}
	}
	each(data, nil)
}
