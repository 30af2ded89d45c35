package codec

import "io"

// A Coder either encodes the values that it is pointed at or decodes into them. A format is then one
// function that lists its fields, and its two directions cannot drift apart.
type Coder struct {
	parts    [][]byte // what came before out: see Bulk
	out      []byte
	in       Reader
	decoding bool
}

// Encoder returns a Coder that appends to b.
func Encoder(b []byte) *Coder { return &Coder{out: b} }

// Decoder returns a Coder that reads data. Decoded byte slices alias it.
func Decoder(data []byte) *Coder { return &Coder{in: Reader{rest: data}, decoding: true} }

// StreamDecoder returns a Coder that reads source a little at a time, and may read past what it decodes.
func StreamDecoder(source io.Reader) *Coder {
	return &Coder{in: Reader{source: source}, decoding: true}
}

// Decoding tells the direction.
func (c *Coder) Decoding() bool { return c.decoding }

// Encoded is what an encoder has written.
func (c *Coder) Encoded() []byte { return c.out }

// Reset empties an encoder and keeps its buffer.
func (c *Coder) Reset() { c.out = c.out[:0] }

// Input is what a decoder reads from.
func (c *Coder) Input() *Reader { return &c.in }

// Uint codes unsigned integers.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Coder, values ...*T) {
	for _, v := range values {
		if !c.decoding {
			c.out = AppendUint(c.out, uint64(*v))
			continue
		}
		n := c.in.Uint()
		*v = T(n)
		if uint64(*v) != n {
			c.in.Fail()
		}
	}
}

// Enum codes one of the values from 0 to last. A decoder refuses any other, and calls it what in the error.
func Enum[T ~uint8](c *Coder, what string, v *T, last T) {
	if !c.decoding {
		c.out = AppendUint(c.out, uint64(*v))
		return
	}
	n := c.in.Uint()
	if n > uint64(last) {
		c.in.FailUnknown(what, n)
		n = 0
	}
	*v = T(n)
}

// Int codes signed integers.
func Int[T ~int | ~int64](c *Coder, values ...*T) {
	for _, v := range values {
		if c.decoding {
			*v = T(c.in.Int())
		} else {
			c.out = AppendInt(c.out, int64(*v))
		}
	}
}

// Bool codes flags.
func (c *Coder) Bool(values ...*bool) {
	for _, v := range values {
		if c.decoding {
			*v = c.in.Bool()
		} else {
			c.out = AppendBool(c.out, *v)
		}
	}
}

// Bytes codes byte strings of any length.
func (c *Coder) Bytes(values ...*[]byte) {
	for _, v := range values {
		if c.decoding {
			*v = c.in.Bytes()
		} else {
			c.out = AppendBytes(c.out, *v)
		}
	}
}

// Text codes strings. A decoded one is a copy.
func Text[S ~string](c *Coder, values ...*S) {
	for _, v := range values {
		if c.decoding {
			*v = S(c.in.Text())
		} else {
			c.out = AppendBytes(c.out, *v)
		}
	}
}

// Bulk is Bytes for a string that may be large. An encoder refers to such a one instead of copying it,
// so its output must be taken with Parts.
func (c *Coder) Bulk(v *[]byte) {
	if c.decoding {
		c.Bytes(v)
	} else {
		c.BulkOf(*v)
	}
}

// BulkOf encodes pieces as Bulk encodes the string that they make up.
func (c *Coder) BulkOf(pieces ...[]byte) {
	const minPartBytes = 256
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	c.Count(size)
	for _, piece := range pieces {
		if len(piece) < minPartBytes {
			c.out = append(c.out, piece...)
			continue
		}
		c.parts = append(c.parts, c.out, piece)
		c.out = c.out[len(c.out):]
		if cap(c.out) < 64 && len(c.parts) > 2 {
			c.out = make([]byte, 0, 4096)
		}
	}
}

// Parts is what an encoder has written, in pieces.
func (c *Coder) Parts() [][]byte { return append(c.parts, c.out) }

// Fixed codes a byte string whose length both sides know.
func (c *Coder) Fixed(b []byte) {
	if c.decoding {
		copy(b, c.in.Take(len(b)))
	} else {
		c.out = append(c.out, b...)
	}
}

// Count codes the length n of a list whose items take at least a byte each, and returns it.
func (c *Coder) Count(n int) int {
	if c.decoding {
		return c.in.Count()
	}
	c.out = AppendUint(c.out, uint64(n))
	return n
}

// List codes a slice, calling item for each element.
func List[T any](c *Coder, list *[]T, item func(*T)) {
	n := c.Count(len(*list))
	if !c.decoding {
		for i := range *list {
			item(&(*list)[i])
		}
		return
	}
	// A stream cannot vouch for n, so a long list is allocated in steps. The last one makes it exactly n long.
	const firstStep = 4096
	var items []T
	for i := 0; i < n && c.in.err == nil; i++ {
		if i == cap(items) {
			items = append(make([]T, 0, min(n, max(4*i, firstStep, c.in.Len()))), items...)
		}
		items = items[:i+1]
		item(&items[i])
	}
	*list = items
}
