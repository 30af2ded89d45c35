// Package field holds AMQP field tables, in RabbitMQ's dialect of the type tags.
//
// A Value keeps its wire bytes, so a table is written back exactly as it was read. Input is checked
// once, on the way in; the accessors trust it.
package field

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"
)

var be = binary.BigEndian

// A Value is one field of any type. The zero Value is void.
type Value struct {
	tag byte
	raw string // without the length prefix of strings, arrays and tables
}

// Bool makes a boolean.
func Bool(b bool) Value {
	if b {
		return Value{'t', "\x01"}
	}
	return Value{'t', "\x00"}
}

// Int makes a signed 64-bit integer.
func Int(n int64) Value { return wide('l', uint64(n)) }

// Float makes a double.
func Float(f float64) Value { return wide('d', math.Float64bits(f)) }

// Time makes a timestamp, in whole seconds.
func Time(t time.Time) Value { return wide('T', uint64(t.Unix())) }

// String makes a long string.
func String(s string) Value { return Value{'S', s} }

// Bytes makes a byte array.
func Bytes(b []byte) Value { return Value{'x', string(b)} }

// Array makes an array.
func Array(items ...Value) Value {
	var b []byte
	for _, item := range items {
		b = item.append(b)
	}
	return Value{'A', string(b)}
}

// Nested makes a value of a table.
func Nested(t Table) Value { return Value{'F', string(t.Append(nil))} }

func wide(tag byte, bits uint64) Value { return Value{tag, string(be.AppendUint64(nil, bits))} }

func (v Value) bits() (n uint64) {
	for i := range len(v.raw) {
		n = n<<8 | uint64(v.raw[i])
	}
	return n
}

// IsVoid reports whether the value is void.
func (v Value) IsVoid() bool { return v.tag == 'V' || v.tag == 0 }

// Bool returns the value of a boolean.
func (v Value) Bool() (b, ok bool) { return v.tag == 't' && v.raw[0] != 0, v.tag == 't' }

// Int returns the value of an integer of any width.
func (v Value) Int() (int64, bool) {
	switch v.tag {
	case 'b', 's', 'I', 'l', 'L':
		unused := 64 - 8*len(v.raw)
		return int64(v.bits()<<unused) >> unused, true
	case 'B', 'u', 'i':
		return int64(v.bits()), true
	}
	return 0, false
}

// Float returns the value of a float, a double or a decimal.
func (v Value) Float() (float64, bool) {
	switch v.tag {
	case 'f':
		return float64(math.Float32frombits(uint32(v.bits()))), true
	case 'd':
		return math.Float64frombits(v.bits()), true
	case 'D':
		return float64(uint32(v.bits())) / math.Pow10(int(v.raw[0])), true
	}
	return 0, false
}

// Text returns the content of a long string or a byte array.
func (v Value) Text() (string, bool) {
	if v.tag == 'S' || v.tag == 'x' {
		return v.raw, true
	}
	return "", false
}

// Timestamp returns the Unix seconds of a timestamp.
func (v Value) Timestamp() (int64, bool) {
	if v.tag != 'T' {
		return 0, false
	}
	return int64(min(v.bits(), math.MaxInt64)), true
}

const day = 24 * time.Hour

var ageUnits = map[byte]time.Duration{'Y': 365 * day, 'M': 30 * day, 'D': day, 'h': time.Hour, 'm': time.Minute, 's': time.Second}

// Age reads a text such as 7D, the form that streams take ages in. It stops at the longest duration.
func (v Value) Age() (time.Duration, bool) {
	text, _ := v.Text()
	if text == "" {
		return 0, false
	}
	unit, known := ageUnits[text[len(text)-1]]
	n, err := strconv.ParseInt(text[:len(text)-1], 10, 64)
	if !known || err != nil || n <= 0 {
		return 0, false
	}
	if n > math.MaxInt64/int64(unit) {
		return math.MaxInt64, true
	}
	return time.Duration(n) * unit, true
}

// Array returns the items of an array.
func (v Value) Array() (items []Value, ok bool) {
	if v.tag != 'A' {
		return nil, false
	}
	for rest := v.raw; rest != ""; {
		var item Value
		item.tag, item.raw, rest, _ = cutValue(rest)
		items = append(items, item)
	}
	return items, true
}

// Table returns the entries of a nested table.
func (v Value) Table() (Table, bool) {
	if v.tag != 'F' {
		return nil, false
	}
	return decode(v.raw), true
}

// Type is the name that RabbitMQ's error texts give to the value's type.
func (v Value) Type() string {
	if v.IsVoid() {
		return "void"
	}
	return types[v.tag].name
}

// Equal reports whether two values mean the same: integers of any width are compared by number, and
// tables whatever their order.
func (v Value) Equal(other Value) bool {
	return v == other || v.canonical() == other.canonical()
}

// canonical returns the one form that all equal values share.
func (v Value) canonical() Value {
	if n, ok := v.Int(); ok {
		return Int(n)
	}
	if f, ok := v.Float(); ok {
		return Float(f)
	}
	if s, ok := v.Text(); ok {
		return String(s)
	}
	if b, ok := v.Bool(); ok {
		return Bool(b)
	}
	if t, ok := v.Table(); ok {
		return Nested(t.Canonical())
	}
	if items, ok := v.Array(); ok {
		for i := range items {
			items[i] = items[i].canonical()
		}
		return Array(items...)
	}
	if v.IsVoid() {
		return Value{}
	}
	return v
}

// String shows the value to a person.
func (v Value) String() string {
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if f, ok := v.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	if s, ok := v.Text(); ok {
		return s
	}
	if b, ok := v.Bool(); ok {
		return strconv.FormatBool(b)
	}
	if seconds, ok := v.Timestamp(); ok {
		return time.Unix(seconds, 0).UTC().Format(time.RFC3339)
	}
	if t, ok := v.Table(); ok {
		return t.String()
	}
	if items, ok := v.Array(); ok {
		return fmt.Sprint(items)
	}
	return "void"
}
