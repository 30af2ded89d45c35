// Package wire encodes and decodes AMQP 1.0: its types, frames and performatives. It knows nothing of queues.
//
// A Value keeps its wire bytes. Input is checked once, on the way in, and the accessors trust it. Decoding takes
// no memory for a stated length or count. A decoded performative owns its bytes, but for a transfer's tag.
package wire

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
)

var be = binary.BigEndian

// A Value is one value of any type, which may be described. The zero Value is null. One that was decoded
// aliases its input: see Clone.
type Value struct {
	descriptors []byte // the constructor up to its format code; empty unless the value is described
	data        []byte // without the size of a variable width, but with the count of a list, map or array
	code        byte
}

// Kind is the value's type, or that of the value that it describes.
func (v Value) Kind() Kind { return kinds[v.code] }

// IsNull reports whether the value is null, and not described.
func (v Value) IsNull() bool { return v.Kind() == NullKind && len(v.descriptors) == 0 }

// IsDescribed reports whether the value has a descriptor. The other accessors look past it.
func (v Value) IsDescribed() bool { return len(v.descriptors) > 0 }

// DescribedBy returns the value's descriptor as it was given, or null.
func (v Value) DescribedBy() (descriptor Value) {
	if v.IsDescribed() {
		descriptor, _, _ = CutUnchecked(v.descriptors[1:])
	}
	return descriptor
}

// Descriptor returns the code of the value's descriptor, whether that was given as a number or a name.
func (v Value) Descriptor() Descriptor { return descriptorOf(v.descriptors) }

func descriptorOf(descriptors []byte) Descriptor {
	if len(descriptors) == 3 && descriptors[1] == codeSmallUlong {
		return Descriptor(descriptors[2])
	}
	descriptor := Value{descriptors: descriptors}.DescribedBy()
	if descriptor.Kind() == UlongKind {
		return Descriptor(descriptor.bits())
	}
	if name, isText := descriptor.Text(); isText {
		if d, known := descriptorsByName[string(name)]; known {
			return d
		}
	}
	return NoDescriptor
}

// Type names the value's type, for an error.
func (v Value) Type() string {
	switch d := v.Descriptor(); {
	case d != NoDescriptor:
		return d.String()
	case v.IsDescribed():
		return "described " + v.Kind().String()
	}
	return v.Kind().String()
}

// Clone returns a value that has its own bytes.
func (v Value) Clone() Value {
	return Value{bytes.Clone(v.descriptors), bytes.Clone(v.data), v.code}
}

// Bytes returns the content of a binary, string or symbol, and the bytes of a UUID or decimal.
func (v Value) Bytes() []byte { return v.data }

func (v Value) bits() (n uint64) {
	for _, b := range v.data {
		n = n<<8 | uint64(b)
	}
	return n
}

func (v Value) signed() int64 {
	unused := 64 - 8*len(v.data)
	return int64(v.bits()<<unused) >> unused
}

// Bool returns the value of a boolean.
func (v Value) Bool() (b, ok bool) {
	return v.code == codeTrue || v.code == codeBool && v.data[0] != 0, v.Kind() == BoolKind
}

// Uint returns the value of an integer of any type, unless it is negative.
func (v Value) Uint() (uint64, bool) {
	switch v.Kind() {
	case UbyteKind, UshortKind, UintKind, UlongKind:
		return v.bits(), true
	case ByteKind, ShortKind, IntKind, LongKind:
		if n := v.signed(); n >= 0 {
			return uint64(n), true
		}
	}
	return 0, false
}

// Int returns the value of an integer of any type, unless it is too large.
func (v Value) Int() (int64, bool) {
	switch v.Kind() {
	case ByteKind, ShortKind, IntKind, LongKind:
		return v.signed(), true
	case UbyteKind, UshortKind, UintKind, UlongKind:
		if n := v.bits(); n <= math.MaxInt64 {
			return int64(n), true
		}
	}
	return 0, false
}

// Float returns the value of a float or a double.
func (v Value) Float() (float64, bool) {
	switch v.Kind() {
	case FloatKind:
		return float64(math.Float32frombits(uint32(v.bits()))), true
	case DoubleKind:
		return math.Float64frombits(v.bits()), true
	}
	return 0, false
}

// Timestamp returns the Unix milliseconds of a timestamp.
func (v Value) Timestamp() (int64, bool) {
	if v.Kind() != TimestampKind {
		return 0, false
	}
	return v.signed(), true
}

// Text returns the content of a string or a symbol.
func (v Value) Text() ([]byte, bool) {
	if kind := v.Kind(); kind != StringKind && kind != SymbolKind {
		return nil, false
	}
	return v.data, true
}

// Is reports whether the value is a string or a symbol with the given content.
func (v Value) Is(text string) bool {
	content, isText := v.Text()
	return isText && string(content) == text
}

// Len counts the items of a list or an array, or the keys and the values of a map. It is 0 for other types.
func (v Value) Len() int {
	count, _ := v.contents()
	return count
}

// contents returns the count of a list, map or array, and what follows it.
func (v Value) contents() (count int, rest []byte) {
	switch v.code {
	case codeList8, codeMap8, codeArray8:
		return int(v.data[0]), v.data[1:]
	case codeList32, codeMap32, codeArray32:
		return int(min(be.Uint32(v.data), math.MaxInt32)), v.data[4:]
	}
	return 0, nil
}

// Items yields what Len counts.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for c := v.cursor(); c.left > 0; {
			if item, err := c.next(); err != nil || !yield(item) {
				return
			}
		}
	}
}

// Entries yields the keys and values of a map, and nothing for other types.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for c := v.cursor(); c.left > 1 && v.Kind() == MapKind; {
			key, _ := c.next()
			if value, err := c.next(); err != nil || !yield(key, value) {
				return
			}
		}
	}
}

// Get returns the value of a map's first key that Is the name, or null.
func (v Value) Get(name string) Value {
	for key, value := range v.Entries() {
		if key.Is(name) {
			return value
		}
	}
	return Value{}
}

// An Entry is a key of a map, with its value.
type Entry struct{ Key, Value Value }

// A Map is a decoded map, in the order given. An empty one is encoded as null where it is a field.
type Map []Entry

// Named makes an entry whose key is a symbol.
func Named(name string, v Value) Entry { return Entry{Symbol(name), v} }

// Get returns the value of the first key that Is the name, or null.
func (m Map) Get(name string) Value {
	for _, e := range m {
		if e.Key.Is(name) {
			return e.Value
		}
	}
	return Value{}
}

// Value encodes the map.
func (m Map) Value() Value {
	v, _, _ := CutUnchecked(m.append(nil))
	return v
}

func (m Map) append(b []byte) []byte {
	start := len(b)
	b = BeginCompound(b)
	for _, e := range m {
		b = e.Value.Append(e.Key.Append(b))
	}
	return EndMap(b, start, len(m))
}

// An Optional is a field that may be null.
type Optional[T comparable] struct {
	Value T // zero unless Set
	Set   bool
}

// Some makes an Optional that is set.
func Some[T comparable](value T) Optional[T] { return Optional[T]{value, true} }

// Or returns the value, or the default if there is none.
func (o Optional[T]) Or(otherwise T) T {
	if o.Set {
		return o.Value
	}
	return otherwise
}

func unlessZero[T comparable](value T) Optional[T] {
	var zero T
	return Optional[T]{value, value != zero}
}
