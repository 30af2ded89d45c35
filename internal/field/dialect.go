package field

import (
	"bytes"
	"math"
)

// A Dialect says which values a client's decoder fails on. Each is given to it as another type that holds
// the same value.
//
// The zero Dialect is what RabbitMQ sends. It reads both 'l' and 'L' as a signed long and always writes 'l',
// so most libraries know no 'L'.
type Dialect struct {
	// NoShort widens a signed 16-bit integer to 32 bits.
	NoShort bool
	// UnsignedLong is for a decoder that takes 'l' as unsigned. It gets a negative long with 'L'.
	UnsignedLong bool
	// NoNonFinite turns NaN and infinity into strings.
	NoNonFinite bool
	// MaxTimestamp, unless it is 0, turns later timestamps into longs.
	MaxTimestamp uint64
	// MaxNesting and MaxItems, unless they are 0, bound how deep tables and arrays lie within the outermost
	// table, and how much each holds. One beyond them becomes a byte array of its encoding.
	MaxNesting, MaxItems int
}

// Reads reports whether the dialect has every value among the encoded entries. It does not allocate.
func (d Dialect) Reads(data []byte) bool {
	return !d.needsWalk(data) || d.readsAll(data, true, 1)
}

// needsWalk clears most tables by a search for bytes, which is much quicker than a walk over their fields.
func (d Dialect) needsWalk(data []byte) bool {
	if d.NoShort || d.UnsignedLong || d.NoNonFinite || d.MaxTimestamp > 0 || bytes.IndexByte(data, 'L') >= 0 {
		return true
	}
	if d.MaxItems > 0 && len(data) > d.MaxItems {
		return true
	}
	const levelBytes = 5 // the tag and the length of a container
	return d.MaxNesting > 0 && len(data) > d.MaxNesting*levelBytes &&
		bytes.Count(data, []byte{'A'})+bytes.Count(data, []byte{'F'}) > d.MaxNesting
}

func (d Dialect) readsAll(data []byte, named bool, nesting int) bool {
	for len(data) > 0 {
		if named {
			_, data, _ = cutName(data)
		}
		tag, raw, rest, _ := cutValue(data)
		if d.tagFor(tag, raw, nesting) != tag || isContainer(tag) && !d.readsAll(raw, tag == 'F', nesting+1) {
			return false
		}
		data = rest
	}
	return true
}

func isContainer(tag byte) bool { return tag == 'A' || tag == 'F' }

// tagFor returns the type in which the dialect gets a value.
func (d Dialect) tagFor(tag byte, raw []byte, nesting int) byte {
	switch tag {
	case 'l', 'L':
		if d.UnsignedLong && int64(be.Uint64(raw)) < 0 {
			return 'L'
		}
		return 'l'
	case 's':
		if d.NoShort {
			return 'I'
		}
	case 'T':
		if d.MaxTimestamp > 0 && be.Uint64(raw) > d.MaxTimestamp {
			return d.tagFor('l', raw, nesting)
		}
	case 'f', 'd':
		if d.NoNonFinite && !isFinite(raw) {
			return 'S'
		}
	case 'A', 'F':
		if d.MaxNesting > 0 && nesting > d.MaxNesting || d.MaxItems > 0 && len(raw) > d.MaxItems && countItems(raw, tag == 'F') > d.MaxItems {
			return 'x'
		}
	}
	return tag
}

// isFinite takes the bytes of a float or a double.
func isFinite(raw []byte) bool {
	f := float64(math.Float32frombits(be.Uint32(raw)))
	if len(raw) == 8 {
		f = math.Float64frombits(be.Uint64(raw))
	}
	return !math.IsNaN(f) && !math.IsInf(f, 0)
}

func countItems(data []byte, named bool) (count int) {
	for ; len(data) > 0; count++ {
		if named {
			_, data, _ = cutName(data)
		}
		_, _, data, _ = cutValue(data)
	}
	return count
}

// Translate returns a copy of entries that have passed Check, with only values that the dialect has.
func (d Dialect) Translate(data []byte) []byte {
	return d.appendTranslated(make([]byte, 0, len(data)), data, true, 1)
}

func (d Dialect) appendTranslated(b, data []byte, named bool, nesting int) []byte {
	for len(data) > 0 {
		if named {
			name, rest, _ := cutName(data)
			b, data = append(append(b, byte(len(name))), name...), rest
		}
		tag, raw, rest, _ := cutValue(data)
		data = rest
		switch newTag := d.tagFor(tag, raw, nesting); {
		case isContainer(newTag):
			start := len(b) + 5
			b = d.appendTranslated(append(b, tag, 0, 0, 0, 0), raw, tag == 'F', nesting+1)
			be.PutUint32(b[start-4:], uint32(len(b)-start))
		case tag == 's' && newTag == 'I':
			b = be.AppendUint32(append(b, newTag), uint32(int16(be.Uint16(raw))))
		case tag != 'S' && newTag == 'S':
			b = String(Value{tag, string(raw)}.String()).append(b)
		default: // the two types are laid out alike
			b = Value{newTag, string(raw)}.append(b)
		}
	}
	return b
}
