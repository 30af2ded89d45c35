package backref

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

var errMalformed = errors.New("a shortened message is malformed")

// A Decoder restores the messages that one Encoder has shortened. The zero value is ready for use.
type Decoder struct{ table table }

// Expand returns the message of which short is the short form, in memory of its own. It refuses one of more
// than limit bytes. After an error the two ends are out of step, and the connection must end.
func (d *Decoder) Expand(short []byte, limit int) ([]byte, error) {
	parts, err := d.Parts(short, limit)
	if err != nil {
		return nil, err
	}
	return bytes.Join(parts, nil), nil
}

// Parts is Expand without the copy. The parts alias short and the table's bodies, and must not be changed.
// They stay valid when a body leaves the table.
func (d *Decoder) Parts(short []byte, limit int) ([][]byte, error) {
	parts, size := make([][]byte, 0, 8), 0
	for len(short) > 0 {
		part, rest, err := d.step(short)
		if err != nil {
			return nil, err
		}
		parts, size, short = append(parts, part), size+len(part), rest
		if size > limit {
			return nil, fmt.Errorf("a shortened message stands for more than %d bytes", limit)
		}
	}
	return parts, nil
}

// step returns the bytes that the first step of short stands for.
func (d *Decoder) step(short []byte) (part, rest []byte, err error) {
	step, n := binary.Uvarint(short)
	if n <= 0 {
		return nil, nil, errMalformed
	}
	kind, number, rest := step&(1<<stepBits-1), step>>stepBits, short[n:]
	switch {
	case kind == stepReference:
		if body := d.table.get(number); body != nil {
			return body, rest, nil
		}
		return nil, nil, fmt.Errorf("a shortened message refers to body %d, which is not in the table", number)
	case number == 0 || number > uint64(len(rest)):
	case kind == stepLiteral:
		return rest[:number], rest[number:], nil
	case kind == stepKeep && fitsTable(rest[:number]):
		d.table.keep(rest[:number])
		return rest[:number], rest[number:], nil
	}
	return nil, nil, errMalformed
}
