package convert

import (
	"encoding/binary"
	"iter"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/field"
)

var be = binary.BigEndian

// Table converts a map whose keys are texts, such as the arguments of a declaration. An error is a *wire.Error.
func Table(entries iter.Seq2[wire.Value, wire.Value]) (field.Table, error) {
	var b []byte
	for key, v := range entries {
		name, isText := key.Text()
		switch {
		case !isText || len(name) > maxShortString:
			return nil, wire.Errorf(wire.InvalidField, "a key must be a string or a symbol of at most 255 bytes, and the %s given is not", key.Type())
		case v.Kind() == wire.DecimalKind:
			return nil, wire.Errorf(wire.InvalidField, "the value of %q is a decimal, which is not supported", name)
		}
		if b = appendAnnotation(b, name, v); len(b) > maxHeadBytes {
			return nil, wire.Errorf(wire.InvalidField, "a map may take at most %d bytes as an AMQP 0-9-1 table", maxHeadBytes)
		}
	}
	return field.Parse(b)
}

// Modifications converts the annotations of a modified outcome, less those that the broker writes. An error is a *wire.Error.
func Modifications(annotations wire.Map) (field.Table, error) {
	for _, e := range annotations {
		if name, _ := e.Key.Text(); !isAnnotation(name) {
			return nil, wire.Errorf(wire.InvalidField, "the annotations of a modified outcome must have names that begin x-, and %.40q does not", name)
		}
	}
	return Table(func(yield func(key, v wire.Value) bool) {
		for _, e := range annotations {
			if !isBrokers(e.Key.Bytes()) && !yield(e.Key, e.Value) {
				return
			}
		}
	})
}

// appendAnnotation is appendEntry, but a time of delivery keeps its milliseconds.
func appendAnnotation(b, name []byte, v wire.Value) []byte {
	if ms, ok := v.Timestamp(); ok && string(name) == deliveryTimeAnnotation {
		return be.AppendUint64(append(appendName(b, name), 'l'), uint64(ms))
	}
	return appendEntry(b, name, v)
}

// appendEntry encodes an entry of a field table, unless a table cannot hold it.
func appendEntry(b, name []byte, v wire.Value) []byte {
	if len(name) > maxShortString || v.Kind() == wire.DecimalKind {
		return b
	}
	return appendField(appendName(b, name), v)
}

func appendName(b, name []byte) []byte { return append(append(b, byte(len(name))), name...) }

// sameLayout has the field types whose bytes are those of an AMQP 1.0 type with one encoding.
var sameLayout = [...]byte{
	wire.UbyteKind: 'B', wire.UshortKind: 'u', wire.ByteKind: 'b', wire.ShortKind: 's', wire.FloatKind: 'f', wire.DoubleKind: 'd',
}

// appendField encodes the nearest field value, without allocating. It cuts lists and maps short once b is
// over maxHeadBytes, which the caller must then refuse.
func appendField(b []byte, v wire.Value) []byte {
	switch kind := v.Kind(); kind {
	case wire.UbyteKind, wire.UshortKind, wire.ByteKind, wire.ShortKind, wire.FloatKind, wire.DoubleKind:
		return append(append(b, sameLayout[kind]), v.Bytes()...)
	case wire.BoolKind:
		if is, _ := v.Bool(); is {
			return append(b, 't', 1)
		}
		return append(b, 't', 0)
	case wire.UintKind:
		n, _ := v.Uint()
		return be.AppendUint32(append(b, 'i'), uint32(n))
	case wire.IntKind:
		n, _ := v.Int()
		return be.AppendUint32(append(b, 'I'), uint32(n))
	case wire.LongKind, wire.UlongKind:
		if n, ok := v.Int(); ok {
			return be.AppendUint64(append(b, 'l'), uint64(n))
		}
		n, _ := v.Uint()
		return endCounted(strconv.AppendUint(beginCounted(b, 'S'), n, 10), len(b))
	case wire.TimestampKind:
		ms, _ := v.Timestamp()
		return be.AppendUint64(append(b, 'T'), uint64(max(ms, 0)/1000))
	case wire.CharKind:
		return endCounted(utf8.AppendRune(beginCounted(b, 'S'), rune(be.Uint32(v.Bytes()))), len(b))
	case wire.UUIDKind:
		return endCounted(appendURN(beginCounted(b, 'S'), v.Bytes()), len(b))
	case wire.StringKind, wire.SymbolKind:
		return endCounted(append(beginCounted(b, 'S'), v.Bytes()...), len(b))
	case wire.BinaryKind:
		return endCounted(append(beginCounted(b, 'x'), v.Bytes()...), len(b))
	case wire.ListKind, wire.ArrayKind:
		return endCounted(appendItems(beginCounted(b, 'A'), v), len(b))
	case wire.MapKind:
		return endCounted(appendEntries(beginCounted(b, 'F'), v), len(b))
	}
	return append(b, 'V')
}

func appendItems(b []byte, list wire.Value) []byte {
	for v := range list.Items() {
		if b = appendField(b, v); len(b) > maxHeadBytes {
			break
		}
	}
	return b
}

func appendEntries(b []byte, m wire.Value) []byte {
	for key, v := range m.Entries() {
		if name, isText := key.Text(); isText && len(b) <= maxHeadBytes {
			b = appendEntry(b, name, v)
		}
	}
	return b
}

func beginCounted(b []byte, tag byte) []byte { return append(b, tag, 0, 0, 0, 0) }

func endCounted(b []byte, start int) []byte {
	be.PutUint32(b[start+1:], uint32(len(b)-start-5))
	return b
}

func hasEntry(entries, name []byte) bool {
	_, has := field.Lookup(entries, string(name))
	return has
}

func namesIn(entries []byte) map[string]bool {
	table, _ := field.Parse(entries)
	names := make(map[string]bool, len(table))
	for _, e := range table {
		names[e.Name] = true
	}
	return names
}

// FromTable converts a field table into a map whose keys are strings.
func FromTable(t field.Table) wire.Value {
	var m wire.Map
	for e := range firstOfEachName(t) {
		m = append(m, wire.Entry{Key: wire.String(e.Name), Value: fromField(e.Value)})
	}
	return m.Value()
}

// firstOfEachName leaves out the repeats that a table may have and a map may not.
func firstOfEachName(t field.Table) iter.Seq[field.Entry] {
	return func(yield func(field.Entry) bool) {
		seen := map[string]bool{}
		for _, e := range t {
			if !seen[e.Name] && !yield(e) {
				return
			}
			seen[e.Name] = true
		}
	}
}

func fromField(v field.Value) wire.Value {
	n, _ := v.Int()
	f, _ := v.Float()
	switch v.Type() {
	case "bool":
		is, _ := v.Bool()
		return wire.Bool(is)
	case "byte":
		return wire.Byte(int8(n))
	case "unsignedbyte":
		return wire.Ubyte(uint8(n))
	case "short":
		return wire.Short(int16(n))
	case "unsignedshort":
		return wire.Ushort(uint16(n))
	case "signedint":
		return wire.Int(int32(n))
	case "unsignedint":
		return wire.Uint(uint32(n))
	case "long":
		return wire.Long(n)
	case "float":
		return wire.Float(float32(f))
	case "double", "decimal":
		return wire.Double(f)
	case "timestamp":
		seconds, _ := v.Timestamp()
		return wire.Timestamp(milliseconds(uint64(seconds)))
	case "longstr", "binary":
		text, _ := v.Text()
		if v.Type() == "longstr" && utf8.ValidString(text) {
			return wire.String(text)
		}
		return wire.Binary([]byte(text))
	case "array":
		items, _ := v.Array()
		list := make([]wire.Value, len(items))
		for i, item := range items {
			list[i] = fromField(item)
		}
		return wire.List(list...)
	case "table":
		t, _ := v.Table()
		return FromTable(t)
	}
	return wire.Value{}
}

func milliseconds(seconds uint64) int64 { return int64(min(seconds, math.MaxInt64/1000)) * 1000 }
