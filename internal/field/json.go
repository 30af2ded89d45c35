package field

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MarshalJSON writes an object, which is {} for a nil table.
func (t Table) MarshalJSON() ([]byte, error) { return t.appendJSON(nil), nil }

// MarshalJSON writes the nearest JSON value. JSON has fewer types: a timestamp
// becomes its Unix seconds, a byte array a string, and so do NaN and infinity.
func (v Value) MarshalJSON() ([]byte, error) { return v.appendJSON(nil), nil }

func (t Table) appendJSON(b []byte) []byte {
	b = append(b, '{')
	seen := make(map[string]bool)
	for _, e := range t {
		if seen[e.Name] {
			continue
		}
		if len(seen) > 0 {
			b = append(b, ',')
		}
		seen[e.Name] = true
		b = e.Value.appendJSON(append(appendQuoted(b, e.Name), ':'))
	}
	return append(b, '}')
}

func (v Value) appendJSON(b []byte) []byte {
	if t, ok := v.Table(); ok {
		return t.appendJSON(b)
	}
	if items, ok := v.Array(); ok {
		b = append(b, '[')
		for i, item := range items {
			if i > 0 {
				b = append(b, ',')
			}
			b = item.appendJSON(b)
		}
		return append(b, ']')
	}
	if seconds, ok := v.Timestamp(); ok {
		return strconv.AppendInt(b, seconds, 10)
	}
	if v.IsVoid() {
		return append(b, "null"...)
	}
	text := v.String()
	f, isFloat := v.Float()
	if _, isText := v.Text(); isText || math.IsNaN(f) || math.IsInf(f, 0) {
		return appendQuoted(b, text)
	}
	if isFloat && !strings.ContainsAny(text, ".e") {
		text += ".0" // or it would be read back as an integer
	}
	return append(b, text...)
}

func appendQuoted(b []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // it never fails for a string
	return append(b, quoted...)
}

// UnmarshalJSON reads an object. It takes null and [], which RabbitMQ writes for an empty one, as empty.
func (t *Table) UnmarshalJSON(data []byte) error {
	var v Value
	if string(data) != "{}" {
		if err := v.UnmarshalJSON(data); err != nil {
			return err
		}
	}
	table, isTable := v.Table()
	if !isTable && !v.IsVoid() && v != Array() {
		return fmt.Errorf("expected a JSON object, got %.40s", data)
	}
	*t = table
	return nil
}

// UnmarshalJSON reads any JSON value. A number without fraction or exponent becomes an integer.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	decoder.UseNumber()
	*v, err = readJSON(decoder, 1)
	return err
}

func readJSON(decoder *json.Decoder, depth int) (Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return String(token), nil
	case json.Number:
		return readNumber(token)
	case json.Delim:
		if depth > MaxDepth {
			return Value{}, errTooDeep
		}
		if token == '[' {
			return readArray(decoder, depth)
		}
		return readObject(decoder, depth)
	}
	return Value{}, err
}

func readNumber(number json.Number) (Value, error) {
	if strings.ContainsAny(string(number), ".eE") {
		if f, err := number.Float64(); err == nil {
			return Float(f), nil
		}
	} else if n, err := number.Int64(); err == nil {
		return Int(n), nil
	}
	return Value{}, fmt.Errorf("the number %.40s does not fit 64 bits", number)
}

func readArray(decoder *json.Decoder, depth int) (Value, error) {
	var items []byte
	for decoder.More() {
		item, err := readJSON(decoder, depth+1)
		if err != nil {
			return Value{}, err
		}
		items = item.append(items)
	}
	_, err := decoder.Token()
	return Value{'A', string(items)}, err
}

// readObject lets the last of repeated names count, as JSON decoders do.
func readObject(decoder *json.Decoder, depth int) (Value, error) {
	var t Table
	places := make(map[string]int)
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return Value{}, err
		}
		name, _ := token.(string)
		if len(name) > math.MaxUint8 {
			return Value{}, errors.New("the name of a field is longer than 255 bytes")
		}
		value, err := readJSON(decoder, depth+1)
		if err != nil {
			return Value{}, err
		}
		if i, repeated := places[name]; repeated {
			t[i].Value = value
		} else {
			places[name], t = len(t), append(t, Entry{name, value})
		}
	}
	_, err := decoder.Token()
	return Nested(t), err
}
