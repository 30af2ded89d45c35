package mesh

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/warrenmq/warren/internal/backref"
)

// After its handshake, a link carries records, each opening with a tag byte.
// Numbers are unsigned varints.
//
//	whole message   0x00|topic  length  bytes
//	first chunk     0x40|slot   topic  total length  length  bytes
//	later chunk     0x80|slot   length  bytes
//	shortened       0xc0|topic  length  bytes
//
// A shortened record is a whole message in the short form of package backref.
// A slot names one of the large messages under way, until its last byte.
const (
	tagWhole = 0x00
	tagFirst = 0x40
	tagLater = 0x80
	tagShort = 0xc0
	tagKind  = 0xc0

	slotCount = 8

	maxMessageBytes = 1 << 30
	maxWholeBytes   = 1 << 20 // a longer message is cut in chunks
	chunkBytes      = 256 << 10
)

func writeHeader(out *bufio.Writer, tag byte, numbers ...int) {
	header := append(out.AvailableBuffer(), tag)
	for _, n := range numbers {
		header = binary.AppendUvarint(header, uint64(n))
	}
	_, _ = out.Write(header)
}

type received struct {
	topic Topic
	data  []byte
}

// A recordReader decodes the records of one link. Each message is read straight into an allocation of its own.
type recordReader struct {
	in      *bufio.Reader
	partial [slotCount]received // data is nil in a free slot, and its capacity is the total length
	bodies  backref.Decoder
}

// next reads one record, and returns the message that it completes. If there is none, data is nil.
func (r *recordReader) next() (received, error) {
	tag, err := r.in.ReadByte()
	if err != nil {
		return received{}, err
	}
	low := tag &^ tagKind
	switch kind := tag & tagKind; {
	case kind == tagWhole && Topic(low) < topicCount:
		return r.whole(Topic(low), maxWholeBytes)
	case kind == tagShort && Topic(low) < topicCount:
		return r.shortened(Topic(low))
	case kind == tagFirst && low < slotCount:
		return r.first(&r.partial[low])
	case kind == tagLater && low < slotCount:
		return r.chunk(&r.partial[low])
	}
	return received{}, fmt.Errorf("unknown tag %#x", tag)
}

func (r *recordReader) number(limit int) (int, error) {
	n, err := binary.ReadUvarint(r.in)
	if err == nil && n > uint64(limit) {
		return 0, fmt.Errorf("%d is over the limit of %d", n, limit)
	}
	return int(n), err
}

func (r *recordReader) whole(topic Topic, limit int) (received, error) {
	n, err := r.number(limit)
	if err != nil {
		return received{}, err
	}
	data := make([]byte, n)
	_, err = io.ReadFull(r.in, data)
	return received{topic, data}, err
}

func (r *recordReader) shortened(topic Topic) (received, error) {
	// Its steps can make the short form longer than the message, though by less than a byte for each of that.
	short, err := r.whole(topic, 2*maxWholeBytes)
	if err != nil {
		return received{}, err
	}
	data, err := r.bodies.Expand(short.data, maxWholeBytes)
	return received{topic, data}, err
}

func (r *recordReader) first(slot *received) (received, error) {
	if slot.data != nil {
		return received{}, errors.New("a first chunk for a slot in use")
	}
	topic, err := r.number(int(topicCount - 1))
	if err != nil {
		return received{}, err
	}
	total, err := r.number(maxMessageBytes)
	if err != nil {
		return received{}, err
	}
	*slot = received{Topic(topic), make([]byte, 0, total)}
	return r.chunk(slot)
}

func (r *recordReader) chunk(slot *received) (complete received, err error) {
	if slot.data == nil {
		return received{}, errors.New("a chunk for a free slot")
	}
	have := len(slot.data)
	n, err := r.number(cap(slot.data) - have)
	if err != nil {
		return received{}, err
	}
	slot.data = slot.data[:have+n]
	_, err = io.ReadFull(r.in, slot.data[have:])
	if len(slot.data) == cap(slot.data) {
		complete, *slot = *slot, received{}
	}
	return complete, err
}
