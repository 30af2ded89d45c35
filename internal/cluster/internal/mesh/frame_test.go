package mesh

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
)

// scatter cuts a frame in pieces, as HTTP/2 does.
func scatter(data []byte, size int) (frame mem.BufferSlice) {
	for piece := range slices.Chunk(data, size) {
		frame = append(frame, mem.SliceBuffer(piece))
	}
	return frame
}

func TestPackedMessagesArriveWholeAndInOrderOfKey(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	noise := make([]byte, 2*maxWholeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)

	const keys = 2 * slotCount
	var (
		want    [keys][][][]byte
		reader  frameReader
		weights int64
	)
	p := packer{send: func(w *frameWriter, packed int64) error {
		weights -= packed
		if w.size > fullFrameBytes+maxWholeBytes+16 {
			t.Fatalf("a frame of %d bytes", w.size)
		}
		err := reader.decode(scatter(w.take().Materialize(), 1000+random.IntN(16<<10)))
		for _, m := range reader.messages {
			key := m.data[0]
			if m.topic != TopicLane || !bytes.Equal(m.data, bytes.Join(want[key][0], nil)) {
				t.Fatalf("a message of key %d is damaged or out of order", key)
			}
			want[key] = want[key][1:]
		}
		reader.messages = nil
		return err
	}}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}

	sizes := []int{0, 1, 40, 40, copyBelowBytes - 1, copyBelowBytes, 5000, chunkBytes, maxWholeBytes - 1, maxWholeBytes}
	for range 150 {
		key := random.IntN(keys)
		o := outgoing{flowKey: flowKey{TopicLane, uint64(key)}, parts: [][]byte{{byte(key)}}, size: 1}
		for range random.IntN(4) {
			part := noise[random.IntN(maxWholeBytes):][:sizes[random.IntN(len(sizes))]]
			o.parts, o.size = append(o.parts, part), o.size+len(part)
		}
		want[key] = append(want[key], o.parts)
		weights += o.weight()
		check(p.add(o))
		if random.IntN(30) == 0 {
			check(p.turn())
		}
	}
	for p.busy() {
		check(p.turn())
	}
	check(p.flush())
	if missing := len(slices.Concat(want[:]...)); missing != 0 || weights != 0 {
		t.Errorf("%d messages are missing, and a weight of %d is still counted", missing, weights)
	}
}

func TestSmallMessageOvertakesALargeOneOfAnotherKey(t *testing.T) {
	var reader frameReader
	p := packer{send: func(w *frameWriter, _ int64) error { return reader.decode(w.take()) }}
	for _, m := range []struct{ key, size int }{{1, 4 << 20}, {1, 1}, {2, 2}} {
		if err := p.add(outgoing{flowKey{TopicRaft, uint64(m.key)}, [][]byte{make([]byte, m.size)}, m.size}); err != nil {
			t.Fatal(err)
		}
	}
	for p.busy() {
		if p.turn() != nil || p.flush() != nil {
			t.Fatal("a frame is refused")
		}
	}
	var sizes []int
	for _, m := range reader.messages {
		sizes = append(sizes, len(m.data))
	}
	if !slices.Equal(sizes, []int{2, 4 << 20, 1}) {
		t.Errorf("messages arrive with the sizes %v", sizes)
	}
}

func FuzzFrameReader(f *testing.F) {
	f.Add([]byte{tagWhole | 1, 2, 'h', 'i', tagWhole | 2, 0})
	f.Add([]byte{tagFirst | 3, 1, 4, 2, 'a', 'b', tagWhole | 4, 1, 'x', tagLater | 3, 2, 'c', 'd'})
	f.Add([]byte{tagFirst, 1, 4, 5, 'a'})
	f.Add([]byte{tagLater, 1, 'a'})
	f.Add([]byte{tagWhole | 1, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		var whole, scattered frameReader
		wholeErr, scatteredErr := whole.decode(scatter(data, len(data)+1)), scattered.decode(scatter(data, 1))
		same := slices.EqualFunc(whole.messages, scattered.messages, func(a, b received) bool {
			return a.topic == b.topic && a.topic < topicCount && bytes.Equal(a.data, b.data)
		})
		if !same || (wholeErr == nil) != (scatteredErr == nil) {
			t.Errorf("the result depends on how the frame is cut: %v, %v", wholeErr, scatteredErr)
		}
	})
}
