package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// readBytes is how much a Reader asks of its source at a time.
const readBytes = 16 << 10

// A Reader decodes from front to back. After the first fault every call returns zero, so a decoder
// checks Err once, at its end. The slices that it returns alias the input.
type Reader struct {
	rest   []byte
	source io.Reader // of what follows rest; nil once there is no more
	err    error
}

// NewReader reads from data.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// Err is the first fault: ErrMalformed, ErrUnknown or the error of a stream.
func (r *Reader) Err() error { return r.err }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.fail(ErrMalformed) }

// FailUnknown marks the input as holding a value that this version has no meaning for.
func (r *Reader) FailUnknown(what string, value uint64) {
	r.fail(fmt.Errorf("%w %s %d", ErrUnknown, what, value))
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		*r = Reader{err: err}
	}
}

// End is Err for a decoder that should have read everything: it also refuses what is left over.
func (r *Reader) End() error {
	switch {
	case r.atField():
		r.failField()
	case r.has(1):
		r.fail(fmt.Errorf("%w: bytes are left over after its end", ErrMalformed))
	}
	return r.err
}

// has reports whether n more bytes can be read, and if so puts them in rest.
func (r *Reader) has(n int) bool { return n <= len(r.rest) || r.fill(n) }

// fill never overwrites what was read before, so slices that were returned stay valid. The buffer grows
// with what arrives and not with n, which comes from the input.
func (r *Reader) fill(n int) bool {
	for len(r.rest) < n && r.source != nil {
		if len(r.rest) == cap(r.rest) {
			r.rest = slices.Grow(r.rest, readBytes)
		}
		got, err := r.source.Read(r.rest[len(r.rest):cap(r.rest)])
		r.rest = r.rest[:len(r.rest)+got]
		if errors.Is(err, io.EOF) {
			r.source = nil
		} else if err != nil {
			r.fail(err)
		}
	}
	return n <= len(r.rest)
}

// Len is the number of unread bytes. Of a stream it counts only those that have arrived.
func (r *Reader) Len() int { return len(r.rest) }

// Rest takes the bytes that Len counts.
func (r *Reader) Rest() []byte { return r.Take(len(r.rest)) }

// Take reads n bytes.
func (r *Reader) Take(n int) []byte {
	if n < 0 || !r.has(n) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Take(1); b != nil {
		return b[0]
	}
	return 0
}

// Bool reads a flag, which is 0 or 1.
func (r *Reader) Bool() bool {
	v := r.Uint()
	if v > 1 {
		r.FailUnknown("flag value", v)
	}
	return v == 1
}

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	r.has(binary.MaxVarintLen64)
	v, n := binary.Uvarint(r.rest)
	switch {
	case n <= 0:
		r.Fail()
		return 0
	case v == 0 && r.atField():
		r.failField()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the length of a list whose items take at least a byte each, so that no input can make
// its decoder allocate or loop out of proportion. The size of a stream is not known, so there the
// caller must allocate as items arrive and stop at the first fault, as List does.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) && (r.source == nil || n > math.MaxInt) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }

// Text is Bytes, copied into a string.
func (r *Reader) Text() string { return string(r.Bytes()) }
