package entry

import (
	"bytes"
	"hash/crc32"

	"github.com/warrenmq/warren/internal/codec"
)

// blankBit, in an entry's version byte, says that its bodies were lost to damage. Its commands still count.
const blankBit = 0x80

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Outline is a checksum of all of an entry but its bodies. It tells whether damage has spared the commands.
func Outline(data []byte) (sum uint32) {
	split(data, func(outline, _ []byte) { sum = crc32.Update(sum, castagnoli, outline) })
	return sum
}

// Blank returns an entry of the same size and commands whose bodies are wiped, and marked as lost.
func Blank(data []byte) []byte {
	data = bytes.Clone(data)
	split(data, func(_, bodies []byte) { clear(bodies) })
	data[0] |= blankBit
	return data
}

// IsBlank reports whether Blank made the entry. Decode refuses such an entry.
func IsBlank(data []byte) bool { return len(data) > 0 && data[0] == Version|blankBit }

// Unblank returns an entry that can be decoded for its commands. It has no bodies worth reading.
func Unblank(data []byte) []byte {
	if !IsBlank(data) {
		return data
	}
	return append([]byte{Version}, data[1:]...)
}

// split cuts data into stretches of bodies and what lies before each. What is no entry has no bodies.
func split(data []byte, each func(outline, bodies []byte)) {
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
