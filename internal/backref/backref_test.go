package backref

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

// inner takes all of a part but its first and last byte for a body.
func inner(data []byte, each func(start, end int)) { each(1, len(data)-1) }

func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

type connection struct {
	Encoder
	Decoder
}

// send checks that the message arrives, and returns how many bytes it took.
func (c *connection) send(t *testing.T, parts ...[]byte) int {
	t.Helper()
	want := bytes.Join(parts, nil)
	short, shortened := c.Shorten(nil, parts, inner)
	if !shortened {
		return len(want)
	}
	if got, err := c.Expand(short, len(want)); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("a message of %d bytes arrives as %d others: %v", len(want), len(got), err)
	}
	return len(short)
}

func TestARepeatedBodyCrossesTwice(t *testing.T) {
	var c connection
	body, sent := noise(1, 64<<10), 0
	for i := range 100 {
		sent += c.send(t, []byte{byte(i)}, body)
	}
	if sent > 2*len(body)+100*16 {
		t.Errorf("100 copies of %d bytes took %d", len(body), sent)
	}
}

func TestBodiesThatDoNotRepeatAreNotKept(t *testing.T) {
	var c connection
	for i := range 100 {
		c.send(t, noise(i, 8<<10))
	}
	if kept := len(c.Encoder.table.bodies); kept > 0 {
		t.Errorf("%d different bodies are kept", kept)
	}
	for i := range 100 {
		alike := make([]byte, 8<<10)
		alike[4<<10] = byte(i)
		c.send(t, alike)
	}
	if kept := len(c.Encoder.table.bodies); kept > 1 {
		t.Errorf("%d bodies that differ in the middle are kept", kept)
	}
}

func TestBothEndsStayInStepWithinTheBound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var parts [][]byte
	for i, size := range []int{0, 9, MinBodyBytes + 1, MinBodyBytes + 2, 9000, 70_000, 300_000, 900_000, tableBytes + 2, tableBytes + 3} {
		alike := noise(i, size)
		if size > 0 {
			alike[size/2]++
		}
		parts = append(parts, noise(i, size), alike)
	}
	var c connection
	for range 300 {
		var message [][]byte
		for range random.IntN(5) {
			message = append(message, parts[min(random.IntN(len(parts)), random.IntN(len(parts)))])
		}
		c.send(t, message...)
		if sender, receiver := c.Encoder.table.bytes, c.Decoder.table.bytes; sender != receiver || sender > tableBytes {
			t.Fatalf("the tables hold %d and %d bytes", sender, receiver)
		}
	}
	if c.Decoder.table.first == 0 {
		t.Error("no body has had to make way")
	}
}

func FuzzExpand(f *testing.F) {
	kept := append(binary.AppendUvarint(nil, MinBodyBytes<<stepBits|stepKeep), noise(1, MinBodyBytes)...)
	f.Add([]byte{1<<stepBits | stepLiteral, 'a', stepReference})
	f.Add(bytes.Repeat([]byte{stepReference}, 9))
	f.Add([]byte{1<<stepBits | stepReference})
	f.Add([]byte{1<<stepBits | stepKeep, 'a'})
	f.Add([]byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, short []byte) {
		const limit = 8 * MinBodyBytes
		var d Decoder
		if _, err := d.Expand(kept, limit); err != nil {
			t.Fatal(err)
		}
		if message, _ := d.Expand(short, limit); len(message) > limit || len(d.table.bodies) > 1+len(short)/MinBodyBytes {
			t.Errorf("%d bytes became %d, and %d bodies are kept", len(short), len(message), len(d.table.bodies))
		}
	})
}
