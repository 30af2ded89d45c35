// Package codec reads and writes the primitives of Warren's own binary formats: varints, flags and
// counted byte strings.
//
// Decoding trusts no length in its input: it never panics, and allocates only in proportion to what it is given.
package codec

import (
	"encoding/binary"
	"errors"
)

var (
	// ErrMalformed means that the input ended early or held an impossible value.
	ErrMalformed = errors.New("truncated or malformed data")
	// ErrUnknown means that the input held something that only a later version may know. It is always
	// wrapped in an error that says what.
	ErrUnknown = errors.New("unknown")
)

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
