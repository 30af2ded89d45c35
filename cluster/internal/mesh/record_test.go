package mesh

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"
)

// readAll returns the messages in a stream of records, and the error that ends it.
func readAll(stream io.Reader) (messages []received, err error) {
	records := recordReader{in: bufio.NewReader(stream)}
	for {
		message, err := records.next()
		if err != nil {
			return messages, err
		}
		if message.data != nil {
			messages = append(messages, message)
		}
	}
}

// unpack has the packer finish, and reads back what it wrote to stream.
func unpack(t *testing.T, p *packer, stream io.Reader) []received {
	for p.busy() {
		p.turn()
	}
	if err := p.out.Flush(); err != nil {
		t.Fatal(err)
	}
	messages, err := readAll(stream)
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return messages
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
		stream  bytes.Buffer
		weights int64
	)
	p := packer{out: bufio.NewWriterSize(&stream, plainBufferBytes), packed: func(weight int64) { weights -= weight }}
	sizes := []int{0, 1, 40, 40, plainBufferBytes - 1, plainBufferBytes, 5000, chunkBytes, maxWholeBytes - 1, maxWholeBytes}
	for range 150 {
		key := random.IntN(keys)
		o := outgoing{flowKey: flowKey{TopicReply, uint64(key)}, parts: [][]byte{{byte(key)}}, size: 1}
		for range random.IntN(4) {
			part := noise[random.IntN(maxWholeBytes):][:sizes[random.IntN(len(sizes))]]
			o.parts, o.size = append(o.parts, part), o.size+len(part)
		}
		want[key] = append(want[key], o.parts)
		weights += o.weight()
		p.add(o)
		if random.IntN(30) == 0 {
			p.turn()
		}
	}
	for _, m := range unpack(t, &p, iotest.HalfReader(&stream)) {
		key := m.data[0]
		if m.topic != TopicReply || !bytes.Equal(m.data, bytes.Join(want[key][0], nil)) {
			t.Fatalf("a message of key %d is damaged or out of order", key)
		}
		want[key] = want[key][1:]
	}
	if missing := len(slices.Concat(want[:]...)); missing != 0 || weights != 0 {
		t.Errorf("%d messages are missing, and a weight of %d is still counted", missing, weights)
	}
}

func TestSmallMessageOvertakesALargeOneOfAnotherKey(t *testing.T) {
	var stream bytes.Buffer
	p := packer{out: bufio.NewWriter(&stream), packed: func(int64) {}}
	for _, m := range []struct{ key, size int }{{1, 4 << 20}, {1, 1}, {2, 2}} {
		p.add(outgoing{flowKey{TopicRaft, uint64(m.key)}, [][]byte{make([]byte, m.size)}, m.size})
	}
	var sizes []int
	for _, m := range unpack(t, &p, &stream) {
		sizes = append(sizes, len(m.data))
	}
	if !slices.Equal(sizes, []int{2, 4 << 20, 1}) {
		t.Errorf("messages arrive with the sizes %v", sizes)
	}
}

func TestRepeatedBodyIsPackedAsAReference(t *testing.T) {
	var stream bytes.Buffer
	p := packer{out: bufio.NewWriter(&stream), packed: func(int64) {}}
	p.findBodies = func(data []byte, each func(start, end int)) { each(0, len(data)) }
	body := bytes.Repeat([]byte{7}, maxWholeBytes-1)
	// The first message is cut in chunks, and the others of its key wait behind it.
	p.add(outgoing{flowKey{TopicRaft, 0}, [][]byte{{0}, body, body}, 1 + 2*len(body)})
	for i := range 10 {
		p.add(outgoing{flowKey{TopicRaft, uint64(i % 2)}, [][]byte{{byte(i)}, body}, 1 + len(body)})
	}
	var sent bytes.Buffer
	var order []byte
	for _, m := range unpack(t, &p, io.TeeReader(&stream, &sent)) {
		order = append(order, m.data[0])
		if !bytes.HasSuffix(m.data, body) {
			t.Errorf("message %d is damaged", m.data[0])
		}
	}
	if !bytes.Equal(order, []byte{1, 3, 5, 7, 9, 0, 0, 2, 4, 6, 8}) || sent.Len() > 5*len(body) {
		t.Errorf("messages %v took %d bytes", order, sent.Len())
	}
}

func TestMessageThatIsCutShortIsNotDelivered(t *testing.T) {
	for _, stream := range [][]byte{
		{tagWhole | 1, 2, 'h', 'i'},
		{tagFirst | 3, 1, 4, 2, 'a', 'b', tagLater | 3, 2, 'c', 'd'},
		{tagShort | 1, 3, 2<<2 | 1, 'h', 'i'},
	} {
		for n := range len(stream) + 1 {
			if messages, _ := readAll(bytes.NewReader(stream[:n])); len(messages) != n/len(stream) {
				t.Errorf("%d bytes of % x yield %d messages", n, stream, len(messages))
			}
		}
	}
}

func FuzzRecordReader(f *testing.F) {
	f.Add([]byte{tagWhole | 1, 2, 'h', 'i', tagWhole | 2, 0})
	f.Add([]byte{tagFirst | 3, 1, 4, 2, 'a', 'b', tagWhole | 4, 1, 'x', tagLater | 3, 2, 'c', 'd'})
	f.Add([]byte{tagFirst, 1, 4, 5, 'a'})
	f.Add([]byte{tagLater, 1, 'a'})
	f.Add([]byte{tagShort | 1, 3, 1<<2 | 1, 'a', 3})
	f.Add([]byte{tagWhole | 1, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, wholeErr := readAll(bytes.NewReader(data))
		scattered, scatteredErr := readAll(iotest.OneByteReader(bytes.NewReader(data)))
		same := slices.EqualFunc(whole, scattered, func(a, b received) bool {
			return a.topic == b.topic && a.topic < topicCount && bytes.Equal(a.data, b.data)
		})
		if !same || wholeErr.Error() != scatteredErr.Error() {
			t.Errorf("the result depends on how the stream is cut: %v, %v", wholeErr, scatteredErr)
		}
	})
}
