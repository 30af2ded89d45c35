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

func TestTheOutlineCoversAllButTheBodies(t *testing.T) {
	data := entryOfTwoBatches()
	blank := Blank(data)
	for i := range data {
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x10
		inBody := i > 0 && blank[i] != data[i]
		if spared := Outline(damaged) == Outline(data); spared != inBody || spared && !bytes.Equal(Blank(damaged), blank) {
			t.Errorf("damage to byte %d: the commands seem spared: %t", i, spared)
		}
	}
	if bytes.Contains(blank, []byte("body")) || !IsBlank(Trim(blank, []byte{1})) {
		t.Errorf("the blank entry %q keeps a body, or loses its mark when trimmed", blank)
	}
}

func FuzzBlank(f *testing.F) {
	f.Add(entryOfTwoBatches())
	f.Fuzz(func(t *testing.T, data []byte) {
		outline := Outline(data)
		var e, applied Entry
		if e.Decode(data) != nil {
			return
		}
		blank := Blank(data)
		if !IsBlank(blank) || IsBlank(data) || applied.Decode(Unblank(blank)) != nil ||
			Outline(Unblank(blank)) != outline || applied.Size != e.Size || applied.Bodies() != e.Bodies() {
			t.Errorf("%q became %q", data, blank)
		}
	})
}
