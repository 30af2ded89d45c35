package entry

import (
	"bytes"
	"testing"
)

func entryOfTwoBatches() []byte {
	var batches [][]byte
	for _, body := range []string{"the first body", "the second body"} {
		var b Builder
		b.Add(&Publish{BodyBytes: uint32(len(body))})
		b.AddBody([]byte(body))
		batches = append(batches, b.Seal(Header{First: 1}))
	}
	return Encode(7, batches...)
}

func TestChecksumCoversAllButTheBodies(t *testing.T) {
	data := entryOfTwoBatches()
	erased := EraseBodies(data)
	for i := range data {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x10
		inBody := i > 0 && erased[i] != data[i]
		if intact := CommandsChecksum(damaged) == CommandsChecksum(data); intact != inBody || intact && !bytes.Equal(EraseBodies(damaged), erased) {
			t.Errorf("damage to byte %d: the commands seem intact: %t", i, intact)
		}
	}
	if bytes.Contains(erased, []byte("body")) || !BodiesErased(Trim(erased, []byte{1})) {
		t.Errorf("the erased entry %q keeps a body, or loses its mark when trimmed", erased)
	}
}

func FuzzErase(f *testing.F) {
	f.Add(entryOfTwoBatches())
	f.Fuzz(func(t *testing.T, data []byte) {
		sum := CommandsChecksum(data)
		var e, applied Entry
		if e.Decode(data) != nil {
			return
		}
		erased := EraseBodies(data)
		if !BodiesErased(erased) || BodiesErased(data) || applied.Decode(UnmarkErased(erased)) != nil ||
			CommandsChecksum(UnmarkErased(erased)) != sum || applied.Size != e.Size || applied.Bodies() != e.Bodies() {
			t.Errorf("%q became %q", data, erased)
		}
	})
}
