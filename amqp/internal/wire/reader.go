package wire

import (
	"io"
	"sync"
)

const (
	smallBufferBytes = 4 << 10
	largeBufferBytes = 2 * MaxFrameMax
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}

// A Reader cuts a stream into frames without copying them. It has a small buffer of its own, and
// borrows a large one only when bytes have arrived to fill the small one.
//
// Payloads stay valid until the next Fill or Shrink. The zero Reader is ready for use.
type Reader struct {
	small      [smallBufferBytes]byte
	large      *[largeBufferBytes]byte
	start, end int // of the unread bytes
}

func (r *Reader) buffer() []byte {
	if r.large != nil {
		return r.large[:]
	}
	return r.small[:]
}

// Unread returns the bytes that have arrived and have not been consumed.
func (r *Reader) Unread() []byte { return r.buffer()[r.start:r.end] }

// Skip consumes n unread bytes.
func (r *Reader) Skip(n int) { r.start += n }

// Next consumes a frame, if a whole one has arrived. frameMax is at most MaxFrameMax.
func (r *Reader) Next(frameMax int) (f Frame, ok bool, err error) {
	f, size, err := ParseFrame(r.Unread(), frameMax)
	r.start += size
	return f, size > 0, err
}

// Full reports whether no more can be read ahead. It is false when Next has found no whole frame.
func (r *Reader) Full() bool { return r.end-r.start == largeBufferBytes }

// Fill reads once from source. The Reader must not be Full.
func (r *Reader) Fill(source io.Reader) error {
	unread := r.Unread()
	if r.large == nil && r.end == len(r.small) {
		r.large = largeBuffers.Get().(*[largeBufferBytes]byte)
		r.moveToFront(unread)
	} else if r.start > 0 {
		r.moveToFront(unread)
	}
	n, err := source.Read(r.buffer()[r.end:])
	r.end += n
	if n > 0 {
		return nil // the next read reports the error again
	}
	return err
}

func (r *Reader) moveToFront(unread []byte) {
	r.start, r.end = 0, copy(r.buffer(), unread)
}

// Shrinkable reports whether Shrink would give a buffer back.
func (r *Reader) Shrinkable() bool { return r.large != nil && r.end-r.start < len(r.small) }

// Shrink gives the large buffer back, if what is unread fits the small one.
func (r *Reader) Shrink() {
	if r.Shrinkable() {
		unread, large := r.Unread(), r.large
		r.large = nil
		r.moveToFront(unread)
		largeBuffers.Put(large)
	}
}
