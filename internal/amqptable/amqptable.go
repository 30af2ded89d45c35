// Package amqptable converts between the field tables of package field and those of the client library amqp091-go.
// Values keep their meaning, and may become wider.
package amqptable

import (
	"encoding/binary"
	"maps"
	"reflect"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/field"
)

// ToField converts a table, with its names in order.
func ToField(t amqp.Table) (table field.Table) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		table = append(table, field.Entry{Name: name, Value: ValueToField(t[name])})
	}
	return table
}

// ValueToField converts a value of a table. One of a type that AMQP does not have becomes void.
func ValueToField(value any) field.Value {
	switch v := value.(type) {
	case bool:
		return field.Bool(v)
	case string:
		return field.String(v)
	case []byte:
		return field.Bytes(v)
	case int, int8, int16, int32, int64:
		return field.Int(reflect.ValueOf(v).Int())
	case uint8, uint16, uint32:
		return field.Int(int64(reflect.ValueOf(v).Uint()))
	case float32, float64:
		return field.Float(reflect.ValueOf(v).Float())
	case amqp.Decimal: // package field makes none, so it is read from its encoding in a table
		decimal, _ := field.Lookup(binary.BigEndian.AppendUint32([]byte{0, 'D', v.Scale}, uint32(v.Value)), "")
		return decimal
	case time.Time:
		return field.Time(v)
	case amqp.Table:
		return field.Nested(ToField(v))
	case []any:
		items := make([]field.Value, len(v))
		for i, item := range v {
			items[i] = ValueToField(item)
		}
		return field.Array(items...)
	}
	return field.Value{}
}

// FromField converts a table. The result is never nil.
func FromField(t field.Table) amqp.Table {
	table := make(amqp.Table, len(t))
	for _, entry := range slices.Backward(t) { // where a name repeats, the first counts
		table[entry.Name] = ValueFromField(entry.Value)
	}
	return table
}

// ValueFromField converts a value of a table.
func ValueFromField(v field.Value) any {
	if text, ok := v.Text(); ok {
		if v == field.String(text) {
			return text
		}
		return []byte(text)
	}
	if n, ok := v.Int(); ok {
		return n
	}
	if f, ok := v.Float(); ok {
		return f
	}
	if b, ok := v.Bool(); ok {
		return b
	}
	if seconds, ok := v.Timestamp(); ok {
		return time.Unix(seconds, 0)
	}
	if table, ok := v.Table(); ok {
		return FromField(table)
	}
	if items, ok := v.Array(); ok {
		values := make([]any, len(items))
		for i, item := range items {
			values[i] = ValueFromField(item)
		}
		return values
	}
	return nil
}
