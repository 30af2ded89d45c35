// Package codec reads and writes the primitives of Warren's own binary formats: varints, flags and
// counted byte strings.
//
// Decoding trusts no length in its input: it never panics, and allocates only in proportion to what it is given.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that the input ended early or held an impossible value.
var ErrMalformed = errors.New("truncated or malformed data")

// AppendUint appends each value as an unsigned varint.
func AppendUint(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

// AppendInt appends each value as a signed varint.
func AppendInt(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.AppendVarint(b, v)
	}
	return b
}

// AppendBool appends each value as one byte.
func AppendBool(b []byte, values ...bool) []byte {
	for _, v := range values {
		if v {
			b = append(b, 1)
		} else {
			b = append(b, 0)
		}
	}
	return b
}

// AppendBytes appends s after its length.
func AppendBytes[S ~string | ~[]byte](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// A Reader decodes from front to back. After the first fault every call returns zero, so a decoder
// checks Err once, at its end. The slices that it returns alias the input.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from data.
func NewReader(data []byte) *Reader { return &Reader{rest: data} }

// Err is ErrMalformed if any read has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Len is the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

// Rest takes all unread bytes.
func (r *Reader) Rest() []byte { return r.Take(len(r.rest)) }

// Take reads n bytes.
func (r *Reader) Take(n int) []byte {
	if n < 0 || n > len(r.rest) {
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

// Bool reads one byte as a flag.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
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
// its decoder allocate or loop out of proportion.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }

// Text is Bytes, copied into a string.
func (r *Reader) Text() string { return string(r.Bytes()) }
