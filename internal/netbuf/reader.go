// Package netbuf has a connection's read buffer and write batch. Both hold little memory while it is idle.
package netbuf

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// MaxFrameBytes is the largest frame that a Reader is meant for. Twice as much fits in it.
const MaxFrameBytes = 128 << 10

// shrinkAfter is the silence after which a connection gives its large buffer back.
const shrinkAfter = time.Second

// ErrSilent says that a client has sent nothing for too long.
var ErrSilent = errors.New("missed heartbeats from the client")

const (
	smallBufferBytes = 4 << 10
	largeBufferBytes = 2 * MaxFrameBytes
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}

// A Reader holds input, so that frames can be cut from it without a copy. It has a small buffer of its own, and
// borrows a large one only when bytes have arrived to fill the small one.
//
// The bytes stay valid until the next Fill or Shrink. The zero Reader is ready for use.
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

// Full reports whether no more can be read ahead. It is false while no whole frame is unread.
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

// A Client is a connection whose context ends with an interruption of its read.
type Client interface {
	io.Reader
	Conn() net.Conn
	Context() context.Context
}

// A Buffer takes input, and can give memory back while none comes. A Reader is one.
type Buffer interface {
	Fill(io.Reader) error
	Shrinkable() bool
	Shrink()
}

// Await fills a buffer once, but fails with ErrSilent after maxSilence, unless that is 0. Silence is the sum of at least two
// timeouts spent here, so neither a reader that has paused nor a stall of this process counts against the client.
func Await(c Client, b Buffer, maxSilence time.Duration) error {
	for silence := time.Duration(0); maxSilence == 0 || silence < maxSilence; {
		wait, deadline := min(maxSilence/2, maxSilence-silence), time.Time{}
		if b.Shrinkable() && (wait <= 0 || wait > shrinkAfter) {
			wait = shrinkAfter
		}
		if wait > 0 {
			deadline = time.Now().Add(wait)
		}
		_ = c.Conn().SetReadDeadline(deadline)
		// Checked after the deadline is set, since that may have undone the interruption.
		if err := c.Context().Err(); err != nil {
			return err
		}
		if err := b.Fill(c); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		silence += wait
		b.Shrink()
	}
	return ErrSilent
}
