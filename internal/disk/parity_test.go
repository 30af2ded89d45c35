package disk

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestParityUndoesOneShortStretchAndTouchesNothingElse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		want := make([]byte, 1+random.IntN(5000))
		for i := range want {
			want[i] = byte(random.Uint32())
		}
		parity := make([]byte, ParityBytes(len(want)))
		AddParity(parity, want)
		data, length := bytes.Clone(want), 1+random.IntN(3*len(parity))
		stretch := data[random.IntN(len(data)):]
		for i := range min(length, len(stretch)) {
			stretch[i] ^= byte(1 + random.IntN(255))
		}
		damaged := bytes.Clone(data)
		switch corrected := Correct(data, parity, func() bool { return bytes.Equal(data, want) }); {
		case corrected && !bytes.Equal(data, want), !corrected && !bytes.Equal(data, damaged):
			t.Fatalf("the data is neither corrected nor as it was")
		case !corrected && length <= len(parity)/2:
			t.Fatalf("%d bad bytes of %d were not corrected", length, len(want))
		}
	}
}
