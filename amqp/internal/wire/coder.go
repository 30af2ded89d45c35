package wire

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/field"
)

const maxShortBytes = 255

var (
	errTruncated = errors.New("it ends early")
	errTrailing  = errors.New("bytes follow its last field")
)

// A coder walks a method's fields in either direction, so that each layout is written down once.
type coder struct {
	decoding bool
	data     []byte // what is left to decode, or what has been encoded
	err      error  // the first fault; fields after it stay zero
}

// take returns the next n bytes, or false after a fault.
func (c *coder) take(n uint64) ([]byte, bool) {
	if c.err == nil && n > uint64(len(c.data)) {
		c.err = errTruncated
	}
	if c.err != nil {
		return nil, false
	}
	b := c.data[:n:n]
	c.data = c.data[n:]
	return b, true
}

func (c *coder) octet(v *uint8) {
	if !c.decoding {
		c.data = append(c.data, *v)
	} else if b, ok := c.take(1); ok {
		*v = b[0]
	}
}

func (c *coder) uint16(v *uint16) {
	if !c.decoding {
		c.data = binary.BigEndian.AppendUint16(c.data, *v)
	} else if b, ok := c.take(2); ok {
		*v = binary.BigEndian.Uint16(b)
	}
}

func (c *coder) uint32(v *uint32) {
	if !c.decoding {
		c.data = binary.BigEndian.AppendUint32(c.data, *v)
	} else if b, ok := c.take(4); ok {
		*v = binary.BigEndian.Uint32(b)
	}
}

func (c *coder) uint64(v *uint64) {
	if !c.decoding {
		c.data = binary.BigEndian.AppendUint64(c.data, *v)
	} else if b, ok := c.take(8); ok {
		*v = binary.BigEndian.Uint64(b)
	}
}

// bits packs up to eight flags into an octet, the first in the lowest bit.
func (c *coder) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		if *flag {
			packed |= 1 << i
		}
	}
	c.octet(&packed)
	if c.decoding {
		for i, flag := range flags {
			*flag = packed>>i&1 != 0
		}
	}
}

// alias is a short string that is decoded without a copy.
func (c *coder) alias(v *[]byte) {
	size := uint8(min(len(*v), maxShortBytes))
	c.octet(&size)
	if c.decoding {
		*v, _ = c.take(uint64(size))
	} else {
		c.data = append(c.data, (*v)[:size]...)
	}
}

func (c *coder) short(v *string) {
	if c.decoding {
		var b []byte
		c.alias(&b)
		*v = string(b)
		return
	}
	s := shorten(*v)
	c.data = append(append(c.data, byte(len(s))), s...)
}

// shorten cuts s to fit a short string. It splits no character, since clients decode texts strictly.
func shorten(s string) string {
	if len(s) <= maxShortBytes {
		return s
	}
	end := maxShortBytes
	for end > maxShortBytes-utf8.UTFMax+1 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}

func (c *coder) long(v *string) {
	size := uint32(len(*v))
	c.uint32(&size)
	if !c.decoding {
		c.data = append(c.data, *v...)
	} else if b, ok := c.take(uint64(size)); ok {
		*v = string(b)
	}
}

func (c *coder) table(v *field.Table) {
	var size uint32
	c.uint32(&size)
	if !c.decoding {
		start := len(c.data)
		c.data = v.Append(c.data)
		binary.BigEndian.PutUint32(c.data[start-4:], uint32(len(c.data)-start))
	} else if b, ok := c.take(uint64(size)); ok {
		*v, c.err = field.Parse(b)
	}
}
