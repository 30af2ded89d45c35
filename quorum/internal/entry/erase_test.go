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
	erased := Blank(data)
	for i := range data {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x10
		inBody := i > 0 && erased[i] != data[i]
		if intact := Outline(damaged) == Outline(data); intact != inBody || intact && !bytes.Equal(Blank(damaged), erased) {
			t.Errorf("damage to byte %d: the commands seem intact: %t", i, intact)
		}
	}
	if bytes.Contains(erased, []byte("body")) || !IsBlank(Trim(erased, []byte{1})) {
		t.Errorf("the erased entry %q keeps a body, or loses its mark when trimmed", erased)
	}
}

func FuzzErase(f *testing.F) {
	f.Add(entryOfTwoBatches())
	f.Fuzz(func(t *testing.T, data []byte) {
		sum := Outline(data)
		var e, applied Entry
		if e.Decode(data) != nil {
			return
		}
		erased := Blank(data)
		if !IsBlank(erased) || IsBlank(data) || applied.Decode(Unblank(erased)) != nil ||
			Outline(Unblank(erased)) != sum || applied.Size != e.Size || applied.Bodies() != e.Bodies() {
			t.Errorf("%q became %q", data, erased)
		}
	})
}
