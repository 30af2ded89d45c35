package filter

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/warrenmq/warren/amqp10/internal/convert"
	"github.com/warrenmq/warren/amqp10/internal/wire"
)

// An expression gives a value for each message.
type expression func(*convert.Head) value

type kind uint8

const (
	unknownKind kind = iota // SQL's NULL
	boolKind
	textKind // also for binaries and UUIDs
	integerKind
	largeKind // an integer above math.MaxInt64
	floatKind // never NaN
)

// A value is what filters compare. The zero value is unknown.
type value struct {
	kind    kind
	integer int64 // 0 or 1 for boolKind, and the bits of a uint64 for largeKind
	float   float64
	text    []byte
}

var unknown value

func boolean(b bool) value {
	if b {
		return value{kind: boolKind, integer: 1}
	}
	return value{kind: boolKind}
}

func integer(n int64) value { return value{kind: integerKind, integer: n} }

func unsigned(n uint64) value {
	if n > math.MaxInt64 {
		return value{kind: largeKind, integer: int64(n)}
	}
	return integer(int64(n))
}

func float(f float64) value {
	if math.IsNaN(f) {
		return unknown
	}
	return value{kind: floatKind, float: f}
}

func text(content []byte) value { return value{kind: textKind, text: content} }

// fromWire gives a timestamp as its milliseconds, and unknown for what cannot be compared.
func fromWire(v wire.Value) value {
	switch v.Kind() {
	case wire.StringKind, wire.SymbolKind, wire.BinaryKind, wire.UUIDKind:
		return text(v.Bytes())
	case wire.CharKind:
		return text(utf8.AppendRune(nil, rune(binary.BigEndian.Uint32(v.Bytes()))))
	case wire.BoolKind:
		b, _ := v.Bool()
		return boolean(b)
	case wire.FloatKind, wire.DoubleKind:
		f, _ := v.Float()
		return float(f)
	case wire.TimestampKind:
		ms, _ := v.Timestamp()
		return integer(ms)
	}
	if n, ok := v.Int(); ok {
		return integer(n)
	}
	if n, ok := v.Uint(); ok {
		return unsigned(n)
	}
	return unknown
}

func (v value) is(b bool) bool { return v.kind == boolKind && (v.integer == 1) == b }

func (v value) isNumber() bool { return v.kind >= integerKind }

func (v value) approximate() float64 {
	switch v.kind {
	case integerKind:
		return float64(v.integer)
	case largeKind:
		return float64(uint64(v.integer))
	}
	return v.float
}

// order compares two numbers or two texts.
func (v value) order(other value) (sign int, ordered bool) {
	switch {
	case v.kind == textKind && other.kind == textKind:
		return bytes.Compare(v.text, other.text), true
	case !v.isNumber() || !other.isNumber():
		return 0, false
	case v.kind == floatKind || other.kind == floatKind:
		return cmp.Compare(v.approximate(), other.approximate()), true
	}
	return cmp.Or(cmp.Compare(v.kind, other.kind), cmp.Compare(v.integer, other.integer)), true
}

func (v value) equals(other value) bool {
	if v.kind == boolKind {
		return other.is(v.is(true))
	}
	sign, ordered := v.order(other)
	return ordered && sign == 0
}

// compare follows RabbitMQ: values of unlike types are unequal, and neither is the greater.
func compare(operator string, left, right value) value {
	if left.kind == unknownKind || right.kind == unknownKind {
		return unknown
	}
	switch operator {
	case "=":
		return boolean(left.equals(right))
	case "<>", "!=":
		return boolean(!left.equals(right))
	}
	sign, ordered := left.order(right)
	return boolean(ordered && (sign < 0 && operator[0] == '<' || sign > 0 && operator[0] == '>' || sign == 0 && len(operator) == 2))
}

// calculate is exact for integers while the result fits 64 bits. A quotient is always a float.
func calculate(operator string, left, right value) value {
	if !left.isNumber() || !right.isNumber() {
		return unknown
	}
	if left.kind == integerKind && right.kind == integerKind {
		if n, exact := calculateExactly(operator, left.integer, right.integer); exact {
			return integer(n)
		}
	}
	switch x, y := left.approximate(), right.approximate(); {
	case operator == "+":
		return float(x + y)
	case operator == "-":
		return float(x - y)
	case operator == "*":
		return float(x * y)
	case operator == "/" && y != 0:
		return float(x / y)
	case operator == "%" && left.kind == largeKind && right.kind == integerKind && right.integer > 0:
		return unsigned(uint64(left.integer) % uint64(right.integer))
	}
	return unknown
}

func calculateExactly(operator string, x, y int64) (n int64, exact bool) {
	switch {
	case operator == "+":
		return x + y, (x+y > x) == (y > 0)
	case operator == "-":
		return x - y, (x-y < x) == (y > 0)
	case operator == "*":
		return x * y, x == 0 || (x*y)/x == y && (x != -1 || y != math.MinInt64)
	case operator == "%" && y != 0:
		return x % y, true
	}
	return 0, false
}
