package netbuf

import (
	"io"
	"net"
	"sync"
)

// Bytes from this size on are written from where they lie. Below it, a copy is cheaper than a vector.
const borrowBytes = 8 << 10

// maxPooledBytes keeps a batch that has grown unusually large out of the pool.
const maxPooledBytes = 1 << 20

var batches = sync.Pool{New: func() any { return new(Batch) }}

// A Batch gathers frames for one vectored write.
type Batch struct {
	// Frames is where encoded frames are appended.
	Frames []byte

	parts    net.Buffers // Frames[:cut], with the borrowed bytes in between
	cut      int
	borrowed int
}

// NewBatch returns an empty batch from a pool.
func NewBatch() *Batch { return batches.Get().(*Batch) }

// Free returns the batch to the pool.
func (b *Batch) Free() {
	if cap(b.Frames) <= maxPooledBytes {
		clear(b.parts)
		*b = Batch{Frames: b.Frames[:0], parts: b.parts[:0]}
		batches.Put(b)
	}
}

// Len is the number of bytes gathered.
func (b *Batch) Len() int { return len(b.Frames) + b.borrowed }

// Add gathers data, and reports whether it was borrowed: if so it must not change before Free.
func (b *Batch) Add(data []byte) (borrowed bool) {
	if len(data) < borrowBytes {
		b.Frames = append(b.Frames, data...)
		return false
	}
	b.parts = append(b.parts, b.Frames[b.cut:], data)
	b.cut = len(b.Frames)
	b.borrowed += len(data)
	return true
}

// Send writes all that was gathered. Only Free may follow.
func (b *Batch) Send(w io.Writer) error {
	if len(b.parts) == 0 {
		_, err := w.Write(b.Frames)
		return err
	}
	b.parts = append(b.parts, b.Frames[b.cut:])
	parts := b.parts // WriteTo consumes its receiver
	_, err := parts.WriteTo(w)
	return err
}
