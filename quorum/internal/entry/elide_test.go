package entry

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

func batchOf(h Header, sizes ...int) []byte {
	var b Builder
	b.Add(&Credit{1, 2})
	for i, size := range sizes {
		b.Add(&Publish{BodyBytes: uint32(size)})
		b.AddMessage(&message.Message{Body: bytes.Repeat([]byte{byte(h.First), byte(i)}, size)[:size]})
	}
	return b.Seal(h)
}

func TestElidedEntriesComeBackByteForByte(t *testing.T) {
	random, elided := rand.New(rand.NewPCG(1, 2)), 0
	origins := []Origin{{Node: 1}, {Node: 1}, {Node: 2}, {Queue: 1}, {Node: 1, Queue: 1}, {}}
	for range 300 {
		var batches [][]byte
		kept, own := map[Header][]byte{}, 0
		for first := range random.Uint64N(5) {
			h, sizes := Header{Lane: Lane{Origin: origins[random.IntN(len(origins))]}, First: first}, make([]int, random.IntN(4))
			for i := range sizes {
				sizes[i] = random.IntN(1 << random.IntN(20))
				if h.Lane.Origin == origins[0] {
					own += sizes[i]
				}
			}
			batches = append(batches, batchOf(h, sizes...))
			if h.Lane.Origin == origins[0] {
				kept[h] = batches[first]
			}
		}
		data := Encode(random.Int64(), batches...)
		short := ElideBodies(data, 1)
		if short == nil {
			if own >= minElidedBytes && own >= len(data)/8 {
				t.Fatalf("%d of %d bytes go back to their node", own, len(data))
			}
			continue
		}
		elided++
		if len(short) > len(data)-own {
			t.Fatalf("%d of %d bytes are left, and %d are the node's own", len(short), len(data), own)
		}
		if got := RestoreBodies(short, func(h Header) Sealed { return Sealed{Data: kept[h]} }); !bytes.Equal(got, data) {
			t.Fatalf("%d bytes came back as %d others", len(data), len(got))
		}
	}
	if elided < 30 {
		t.Errorf("only %d entries were elided", elided)
	}
}

func TestRestoreBodiesTakesNoOtherBatch(t *testing.T) {
	h := Header{Lane: Lane{Origin{Node: 1}, 1, 1}, First: 5}
	later, batch := h, batchOf(h, minElidedBytes)
	later.Lane.Epoch++
	short := ElideBodies(Encode(1, batch), 1)
	for name, sent := range map[string][]byte{
		"none": nil, "a later lane's": batchOf(later, minElidedBytes), "another size": batchOf(h, minElidedBytes+1), "a torn one": batch[:len(batch)-1],
	} {
		if RestoreBodies(short, func(Header) Sealed { return Sealed{Data: sent} }) != nil {
			t.Errorf("it took %s", name)
		}
	}
}

// FuzzRestoreBodies demands that what comes back is an entry.
func FuzzRestoreBodies(f *testing.F) {
	batch := batchOf(Header{Lane: Lane{Origin: Origin{Node: 1}}}, minElidedBytes)
	f.Add(ElideBodies(Encode(1, laneBatch(), batch), 1))
	f.Fuzz(func(t *testing.T, short []byte) {
		if data := RestoreBodies(short, func(Header) Sealed { return Sealed{Data: batch} }); data != nil {
			if err := new(Entry).Decode(data); err != nil {
				t.Fatal(err)
			}
		}
	})
}
