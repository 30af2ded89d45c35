package wire

import (
	"bytes"
	"unicode/utf8"
)

const (
	// MaxDepth is how deep lists, maps, arrays and descriptors may nest.
	MaxDepth = 32
	// MaxCount bounds what costs more to hold or to walk than to send: the entries of a Map, the symbols in a
	// performative's field, and the items of an array whose items have no width.
	MaxCount = 1024
)

var (
	errTruncated  = Errorf(DecodeError, "the data ends in the middle of a value")
	errTooDeep    = Errorf(DecodeError, "values are nested more than %d deep", MaxDepth)
	errDescriptor = Errorf(DecodeError, "a descriptor is itself described, or is a list, map or array")
)

// Cut checks the value at the start of data, with all that it holds, and returns it and what follows.
func Cut(data []byte) (v Value, rest []byte, err error) {
	if v, rest, err = CutUnchecked(data); err != nil {
		return Value{}, nil, err
	}
	return v, rest, v.Check()
}

// CutUnchecked is Cut without a look inside a list, map or array. The contents of such a value end at their
// first flaw, and may nest to any depth.
func CutUnchecked(data []byte) (v Value, rest []byte, err error) {
	if v.descriptors, v.code, rest, err = cutConstructor(data); err != nil {
		return Value{}, nil, err
	}
	if v.data, rest, err = cutData(v.code, rest); err != nil {
		return Value{}, nil, err
	}
	return v, rest, nil
}

// PeekDescriptor returns the Descriptor of the value that begins at the start of data.
func PeekDescriptor(data []byte) Descriptor {
	descriptors, _, _, _ := cutConstructor(data)
	return descriptorOf(descriptors)
}

// CutBinarySize reads a described binary up to its content, which need not be there.
func CutBinarySize(data []byte) (d Descriptor, size int64, rest []byte, ok bool) {
	descriptors, code, rest, _ := cutConstructor(data)
	d = descriptorOf(descriptors)
	switch {
	case code == codeBinary8 && len(rest) >= 1:
		return d, int64(rest[0]), rest[1:], true
	case code == codeBinary32 && len(rest) >= 4:
		return d, int64(be.Uint32(rest)), rest[4:], true
	}
	return d, 0, nil, false
}

func cutConstructor(data []byte) (descriptors []byte, code byte, rest []byte, err error) {
	if len(data) > 3 && data[0] == codeDescribed && data[1] == codeSmallUlong && data[3] != codeDescribed { // the usual descriptor
		return data[:3], data[3], data[4:], nil
	}
	rest = data
	for depth := 0; len(rest) > 1 && rest[0] == codeDescribed; depth++ {
		switch code := rest[1]; {
		case depth == MaxDepth:
			return nil, 0, nil, errTooDeep
		case code == codeDescribed || kinds[code] >= ListKind:
			return nil, 0, nil, errDescriptor
		}
		if _, rest, err = cutData(rest[1], rest[2:]); err != nil {
			return nil, 0, nil, err
		}
	}
	if len(rest) == 0 || rest[0] == codeDescribed {
		return nil, 0, nil, errTruncated
	}
	return data[:len(data)-len(rest)], rest[0], rest[1:], nil
}

func cutData(code byte, data []byte) (content, rest []byte, err error) {
	var size, countBytes int64
	switch {
	case fixedSizes[code] > 0:
		size = int64(fixedSizes[code]) - 1
	case kinds[code] == NullKind:
		return nil, nil, Errorf(DecodeError, "a value has the unknown format code %#02x", code)
	case code&wide == 0 && len(data) >= 1:
		size, countBytes, data = int64(data[0]), 1, data[1:]
	case code&wide != 0 && len(data) >= 4:
		size, countBytes, data = int64(be.Uint32(data)), 4, data[4:]
	default:
		return nil, nil, errTruncated
	}
	if size > int64(len(data)) || code >= codeList8 && size < countBytes {
		return nil, nil, errTruncated
	}
	return data[:size:size], data[size:], nil
}

// A cursor walks over the contents of a list, map or array.
type cursor struct {
	rest        []byte
	left        int
	descriptors []byte // of an array's items
	code        byte   // likewise; 0 for a list or a map
	err         error  // from an array's constructor
}

func (v Value) cursor() (c cursor) {
	c.left, c.rest = v.contents()
	if v.Kind() == ArrayKind && (c.left > 0 || len(c.rest) > 0) { // some clients give an empty array no constructor
		c.descriptors, c.code, c.rest, c.err = cutConstructor(c.rest)
	}
	return c
}

func (c *cursor) next() (v Value, err error) {
	c.left--
	switch {
	case c.err != nil:
		return Value{}, c.err
	case c.code == 0:
		v, c.rest, err = CutUnchecked(c.rest)
		return v, err
	}
	v.descriptors, v.code = c.descriptors, c.code
	if v.data, c.rest, err = cutData(c.code, c.rest); err != nil {
		return Value{}, err
	}
	return v, nil
}

// skipFixed passes over the next items of a list or a map while they have fixed widths, without the cost of next.
func (c *cursor) skipFixed() {
	for c.code == 0 && c.left > 0 && len(c.rest) > 0 {
		size := int(fixedSizes[c.rest[0]])
		if size == 0 || size > len(c.rest) {
			return
		}
		c.rest, c.left = c.rest[size:], c.left-1
	}
}

// Check looks at all that a value from CutUnchecked holds. It takes time in proportion to the value's bytes.
func (v Value) Check() error { return v.check(1) }

func (v Value) check(depth int) error {
	if v.code < codeList8 {
		return nil
	}
	if depth > MaxDepth {
		return errTooDeep
	}
	c := v.cursor()
	switch {
	case c.err != nil:
		return c.err
	case v.Kind() == MapKind && c.left%2 != 0:
		return Errorf(DecodeError, "a map has a key without a value")
	case c.code >= codeNull && c.code <= codeList0:
		if c.left > MaxCount {
			return Errorf(DecodeError, "an array has %d items of no width, and may have at most %d", c.left, MaxCount)
		}
		c.left = 0
	}
	for c.skipFixed(); c.left > 0; c.skipFixed() {
		item, err := c.next()
		if err == nil && item.code >= codeList8 {
			err = item.check(depth + 1)
		}
		if err != nil {
			return err
		}
	}
	if len(c.rest) > 0 {
		return Errorf(DecodeError, "%d bytes follow the last item of a value of type %s", len(c.rest), v.Kind())
	}
	return nil
}

// validUTF8 copies only a text that it has to change.
func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))
}
