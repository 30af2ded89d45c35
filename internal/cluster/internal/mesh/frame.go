package mesh

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// A frame is one gRPC message: a sequence of records, each opening with a tag
// byte. Numbers are unsigned varints.
//
//	whole message   0x00|topic  length  bytes
//	first chunk     0x40|slot   topic  total length  length  bytes
//	later chunk     0x80|slot   length  bytes
//
// A slot names one of the large messages under way, until its last byte.
const (
	tagWhole = 0x00
	tagFirst = 0x40
	tagLater = 0x80
	tagKind  = 0xc0

	slotCount = 8

	maxMessageBytes = 1 << 30
	maxWholeBytes   = 1 << 20 // a longer message is cut in chunks
	chunkBytes      = 256 << 10
	fullFrameBytes  = 256 << 10 // a frame is sent once it has this much, so it stays far below gRPC's 4 MiB

	copyBelowBytes = 512 // a shorter part is cheaper to copy than to refer to
	arenaBytes     = 16 << 10
)

// A frameWriter builds frames that refer to their large parts instead of copying them.
type frameWriter struct {
	buffers mem.BufferSlice
	size    int
	// copied holds the headers and small parts since the last buffer. gRPC reads
	// a frame after SendMsg has returned, so its array is used up, never reused.
	copied []byte
}

func (w *frameWriter) reserve(n int) {
	if cap(w.copied)-len(w.copied) < n {
		w.seal()
		w.copied = make([]byte, 0, arenaBytes)
	}
}

func (w *frameWriter) seal() {
	if n := len(w.copied); n > 0 {
		w.buffers = append(w.buffers, mem.SliceBuffer(w.copied[:n:n]))
		w.copied = w.copied[n:]
	}
}

func (w *frameWriter) header(tag byte, numbers ...int) {
	w.reserve(1 + len(numbers)*binary.MaxVarintLen32)
	before := len(w.copied)
	w.copied = append(w.copied, tag)
	for _, n := range numbers {
		w.copied = binary.AppendUvarint(w.copied, uint64(n))
	}
	w.size += len(w.copied) - before
}

func (w *frameWriter) bytes(part []byte) {
	w.size += len(part)
	if len(part) < copyBelowBytes {
		w.reserve(len(part))
		w.copied = append(w.copied, part...)
		return
	}
	w.seal()
	w.buffers = append(w.buffers, mem.SliceBuffer(part))
}

// take returns the frame and starts the next.
func (w *frameWriter) take() mem.BufferSlice {
	w.seal()
	frame := w.buffers
	w.buffers, w.size = nil, 0
	return frame
}

type received struct {
	topic Topic
	data  []byte
}

// A frameReader decodes the frames of one stream. Each message is copied once,
// out of gRPC's pooled buffers into an allocation of its own.
type frameReader struct {
	messages []received          // those completed by the last frame
	partial  [slotCount]received // data is nil in a free slot, and its capacity is the total length
	source   mem.Reader
	pieces   [][]byte
}

func (r *frameReader) decode(frame mem.BufferSlice) error {
	r.source.Reset(frame)
	defer r.source.Close()
	for r.source.Remaining() > 0 {
		if err := r.record(); err != nil {
			return fmt.Errorf("malformed frame: %w", err)
		}
	}
	return nil
}

func (r *frameReader) record() error {
	tag, err := r.source.ReadByte()
	if err != nil {
		return err
	}
	low := tag &^ tagKind
	switch kind := tag & tagKind; {
	case kind == tagWhole && Topic(low) < topicCount:
		return r.whole(Topic(low))
	case kind == tagFirst && low < slotCount:
		return r.first(&r.partial[low])
	case kind == tagLater && low < slotCount:
		return r.chunk(&r.partial[low])
	}
	return fmt.Errorf("unknown tag %#x", tag)
}

func (r *frameReader) number(limit int) (int, error) {
	n, err := binary.ReadUvarint(&r.source)
	if err == nil && n > uint64(limit) {
		return 0, fmt.Errorf("%d is over the limit of %d", n, limit)
	}
	return int(n), err
}

func (r *frameReader) whole(topic Topic) error {
	n, err := r.number(maxWholeBytes)
	if err != nil {
		return err
	}
	if r.pieces, err = r.source.Peek(n, r.pieces[:0]); err != nil {
		return err
	}
	// Join, unlike make, does not first zero what it is about to fill.
	r.messages = append(r.messages, received{topic, bytes.Join(r.pieces, nil)})
	_, err = r.source.Discard(n)
	return err
}

func (r *frameReader) first(slot *received) error {
	if slot.data != nil {
		return errors.New("a first chunk for a slot in use")
	}
	topic, err := r.number(int(topicCount - 1))
	if err != nil {
		return err
	}
	total, err := r.number(maxMessageBytes)
	if err != nil {
		return err
	}
	*slot = received{Topic(topic), make([]byte, 0, total)}
	return r.chunk(slot)
}

func (r *frameReader) chunk(slot *received) error {
	if slot.data == nil {
		return errors.New("a chunk for a free slot")
	}
	have := len(slot.data)
	n, err := r.number(cap(slot.data) - have)
	if err != nil {
		return err
	}
	slot.data = slot.data[:have+n]
	if _, err := io.ReadFull(&r.source, slot.data[have:]); err != nil {
		return err
	}
	if len(slot.data) == cap(slot.data) {
		r.messages = append(r.messages, *slot)
		*slot = received{}
	}
	return nil
}

// codec passes frames through, and leaves everything else to protocol buffers.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if w, ok := v.(*frameWriter); ok {
		return w.take(), nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if r, ok := v.(*frameReader); ok {
		return r.decode(data)
	}
	return c.CodecV2.Unmarshal(data, v)
}
