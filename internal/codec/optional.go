package codec

import "encoding/binary"

// A format grows by optional fields. One that has its default is not written at all, so what an earlier
// version wrote is a valid case of the later format, and one decoder reads both. Any other is written as
//
//	0x80 0x00, tag, value
//
// The marker is the varint 0 padded to two bytes, which no encoder writes for a number, a flag or a length.
// So a decoder that expects the field can see whether it is there, and a decoder that does not fails on
// the marker and names the tag. Nothing is ever skipped, which is why a field needs no length.
//
// A field may be added at any point of a format that is followed by a number, a flag, a length or the
// end; that is, anywhere but in front of raw bytes such as those of Fixed. Once released, it stays there.
const fieldMarker = "\x80\x00"

// A Tag names an optional field. No two fields of a format may share one, even in different records of it.
type Tag uint16

// Optional codes a field whose default is the zero value. code codes *v, and is called only if it is present.
func Optional[T comparable](c *Coder, tag Tag, v *T, code func()) {
	var zero T
	if c.Field(tag, *v != zero) {
		code()
	} else if c.decoding {
		*v = zero
	}
}

// Field codes the tag of an optional field, and reports whether the caller must go on to code its value.
// present is for an encoder. It serves values that Optional cannot compare, such as lists.
func (c *Coder) Field(tag Tag, present bool) bool {
	if c.decoding {
		return c.in.takeField(tag)
	}
	if present {
		c.out = AppendUint(append(c.out, fieldMarker...), uint64(tag))
	}
	return present
}

// atField reports whether an optional field comes next.
func (r *Reader) atField() bool {
	return r.has(len(fieldMarker)) && string(r.rest[:len(fieldMarker)]) == fieldMarker
}

// peekTag returns the tag of the field that comes next, and its size with the marker. That is 0 if it is malformed.
func (r *Reader) peekTag() (tag uint64, size int) {
	r.has(len(fieldMarker) + binary.MaxVarintLen64)
	if r.err != nil {
		return 0, 0
	}
	tag, n := binary.Uvarint(r.rest[len(fieldMarker):])
	if n <= 0 {
		return 0, 0
	}
	return tag, len(fieldMarker) + n
}

// takeField reads up to the value of the field that comes next, if that has the given tag.
func (r *Reader) takeField(want Tag) bool {
	if !r.atField() {
		return false
	}
	tag, size := r.peekTag()
	if size == 0 || tag != uint64(want) {
		return false
	}
	r.rest = r.rest[size:]
	return true
}

// failField refuses the field that comes next, which the decoder did not ask for.
func (r *Reader) failField() {
	if tag, size := r.peekTag(); size > 0 {
		r.FailUnknown("field tag", tag)
	} else {
		r.Fail()
	}
}
