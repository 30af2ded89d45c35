package endpoint

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/field"
)

type recordingConn struct {
	net.Conn
	written []byte
}

func (c *recordingConn) Write(p []byte) (int, error) {
	c.written = append(c.written, p...)
	return len(p), nil
}

func TestBindingsAreWrittenInOneOrderHoweverTheWritesAreCut(t *testing.T) {
	frame := func(kind byte, method []byte, names ...string) []byte {
		var nested field.Table
		for _, name := range names {
			nested = nested.With(name, field.Int(1))
		}
		arguments := field.Table{}.With("path", field.Array(field.Nested(nested))).Append(nil)
		payload := slices.Concat(method, []byte("\x00\x00\x02to\x04from\x00\x00"), binary.BigEndian.AppendUint32(nil, uint32(len(arguments))), arguments)
		return slices.Concat(binary.BigEndian.AppendUint32([]byte{kind, 0, 1}, uint32(len(payload))), payload, []byte{0xCE})
	}
	const bodyFrame = 3
	others := slices.Concat([]byte("AMQP\x00\x00\x09\x01"), []byte{8, 0, 0, 0, 0, 0, 0, 0xCE}, frame(bodyFrame, exchangeBind, "b", "a"))
	given := slices.Concat(others, frame(methodFrame, exchangeBind, "b", "a"), frame(methodFrame, exchangeUnbind, "b", "a"))
	want := slices.Concat(others, frame(methodFrame, exchangeBind, "a", "b"), frame(methodFrame, exchangeUnbind, "a", "b"))
	for size := 1; size <= len(given); size++ {
		var wire recordingConn
		conn := sortedBindings{Conn: &wire}
		for piece := range slices.Chunk(given, size) {
			if n, err := conn.Write(piece); n != len(piece) || err != nil {
				t.Fatal(n, err)
			}
		}
		if !bytes.Equal(wire.written, want) {
			t.Fatalf("in pieces of %d bytes: %q", size, wire.written)
		}
	}
}
