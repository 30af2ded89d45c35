package packet

import (
	"io"
	"sync"
)

const (
	smallBufferBytes = 512
	largeBufferBytes = 128 << 10
	// burstBytes is the size of a read after which more is expected soon.
	burstBytes = 4 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}

// A Reader cuts a stream into frames without copying them. It has a small buffer of its own, and borrows a
// large one while that is too small. A packet that exceeds both gets memory only as its bytes arrive.
//
// Bodies stay valid until the next Fill, Shrink or Extract. The zero Reader is ready for use.
type Reader struct {
	small      [smallBufferBytes]byte
	grown      []byte // nil while small is in use
	start, end int    // of the unread bytes
	awaited    int    // the size of the packet that has partly arrived, or 0
	lastRead   int
}

func (r *Reader) buffer() []byte {
	if r.grown != nil {
		return r.grown
	}
	return r.small[:]
}

// Unread returns the bytes that have arrived and have not been consumed.
func (r *Reader) Unread() []byte { return r.buffer()[r.start:r.end] }

// Next consumes a frame, if a whole one has arrived. It refuses one of more than maxBytes by its fixed header.
func (r *Reader) Next(maxBytes int) (f Frame, ok bool, err error) {
	f, size, err := parseFrame(r.Unread(), maxBytes)
	if size == 0 || size > r.end-r.start {
		r.awaited = size
		return f, false, err
	}
	r.start, r.awaited = r.start+size, 0
	return f, true, nil
}

// At reports whether the next packet is of a type, even if it has only begun to arrive.
func (r *Reader) At(t Type) bool { return r.start < r.end && Type(r.buffer()[r.start]>>4) == t }

// Extract offers each whole frame to take, out of turn, and consumes those for which it reports true.
func (r *Reader) Extract(maxBytes int, take func(Frame) bool) {
	buffer, next, kept := r.buffer(), r.start, r.start
	for {
		f, size, _ := parseFrame(buffer[next:r.end], maxBytes) // Next will report the error
		if size == 0 || next+size > r.end {
			break
		}
		if !take(f) {
			kept += copy(buffer[kept:], buffer[next:next+size])
		}
		next += size
	}
	r.end = kept + copy(buffer[kept:], buffer[next:r.end])
}

// Full reports whether no more can be read ahead. It is false when Next has found no whole frame.
func (r *Reader) Full() bool { return r.end-r.start >= max(largeBufferBytes, r.awaited) }

// Fill reads once from source. The Reader must not be Full.
func (r *Reader) Fill(source io.Reader) error {
	size, unread := len(r.buffer()), r.end-r.start
	switch {
	case r.grown == nil && r.end == size:
		r.moveTo(largeBuffers.Get().(*[largeBufferBytes]byte)[:])
	case unread == size:
		r.moveTo(make([]byte, min(r.awaited, 4*size)))
	case r.lastRead < burstBytes && r.Shrinkable():
		r.Shrink()
	case r.start > 0:
		r.start, r.end = 0, copy(r.buffer(), r.Unread())
	}
	n, err := source.Read(r.buffer()[r.end:])
	r.end, r.lastRead = r.end+n, n
	if n > 0 {
		return nil // the next read reports the error again
	}
	return err
}

func (r *Reader) moveTo(grown []byte) {
	unread, old := r.Unread(), r.grown
	r.grown = grown
	r.start, r.end = 0, copy(r.buffer(), unread)
	if len(old) == largeBufferBytes {
		largeBuffers.Put((*[largeBufferBytes]byte)(old))
	}
}

// Shrinkable reports whether Shrink would give a buffer back.
func (r *Reader) Shrinkable() bool { return r.grown != nil && r.end-r.start < smallBufferBytes }

// Shrink gives the large buffer back, if what is unread fits the small one.
func (r *Reader) Shrink() {
	if r.Shrinkable() {
		r.moveTo(nil)
	}
}
