package codec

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
		if *v = T(n); uint64(*v) != n {
			c.in.Fail()
		}
	}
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

// Bulk is Bytes for a string that may be large. An encoder refers to such a one instead of copying it,
// so its output must be taken with Parts.
func (c *Coder) Bulk(v *[]byte) {
	const worthAPart = 256
	if c.decoding || len(*v) < worthAPart {
		c.Bytes(v)
		return
	}
	c.Count(len(*v))
	c.parts = append(c.parts, c.out, *v)
	if c.out = c.out[len(c.out):]; cap(c.out) < 64 && len(c.parts) > 2 {
		c.out = make([]byte, 0, 4096)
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
	if n := c.Count(len(*list)); c.decoding {
		*list = nil
		if n > 0 {
			*list = make([]T, n)
		}
	}
	for i := range *list {
		item(&(*list)[i])
	}
}
