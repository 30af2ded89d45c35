package field

import (
	"errors"
	"fmt"
)

// MaxDepth is how deep tables and arrays may nest.
const MaxDepth = 64

var (
	errTruncated = errors.New("a field table ends in the middle of a field")
	errTooDeep   = fmt.Errorf("field tables and arrays are nested more than %d deep", MaxDepth)
)

const counted = -1 // the width of a type that starts with a 32-bit length

var types = [256]struct {
	name  string
	width int
}{
	't': {"bool", 1}, 'b': {"byte", 1}, 'B': {"unsignedbyte", 1}, 's': {"short", 2}, 'u': {"unsignedshort", 2},
	'I': {"signedint", 4}, 'i': {"unsignedint", 4}, 'l': {"long", 8}, 'L': {"long", 8},
	'f': {"float", 4}, 'd': {"double", 8}, 'D': {"decimal", 5}, 'T': {"timestamp", 8}, 'V': {"void", 0},
	'S': {"longstr", counted}, 'x': {"binary", counted}, 'A': {"array", counted}, 'F': {"table", counted},
}

type encoded interface{ string | []byte }

// Parse decodes the entries of a table, given without its length prefix. The result does not alias data.
func Parse(data []byte) (Table, error) {
	if err := Check(data); err != nil {
		return nil, err
	}
	return decode(string(data)), nil
}

// Check reports what Parse would refuse, without allocating.
func Check(data []byte) error { return check(data, true, 1) }

// Lookup finds one value among entries that have passed Check. It allocates only for a value found.
func Lookup(data []byte, name string) (Value, bool) {
	for len(data) > 0 {
		key, rest, _ := cutName(data)
		tag, raw, rest, _ := cutValue(rest)
		if string(key) == name {
			return Value{tag, string(raw)}, true
		}
		data = rest
	}
	return Value{}, false
}

func check(data []byte, named bool, depth int) (err error) {
	if depth > MaxDepth {
		return errTooDeep
	}
	for len(data) > 0 {
		if named {
			_, data, err = cutName(data)
			if err != nil {
				return err
			}
		}
		tag, raw, rest, err := cutValue(data)
		if err == nil && isContainer(tag) {
			err = check(raw, tag == 'F', depth+1)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

func decode(data string) (t Table) {
	for data != "" {
		var e Entry
		e.Name, data, _ = cutName(data)
		e.Value.tag, e.Value.raw, data, _ = cutValue(data)
		t = append(t, e)
	}
	return t
}

func cutName[B encoded](data B) (name, rest B, err error) {
	end := 1 + int(data[0])
	if end > len(data) {
		return name, rest, errTruncated
	}
	return data[1:end], data[end:], nil
}

func cutValue[B encoded](data B) (tag byte, raw, rest B, err error) {
	if len(data) == 0 {
		return 0, raw, rest, errTruncated
	}
	tag, data = data[0], data[1:]
	if types[tag].name == "" {
		return 0, raw, rest, fmt.Errorf("a field has the unknown type %q", tag)
	}
	width := int64(types[tag].width)
	if width == counted {
		if len(data) < 4 {
			return 0, raw, rest, errTruncated
		}
		width, data = int64(be.Uint32([]byte(data[:4]))), data[4:]
	}
	if width > int64(len(data)) {
		return 0, raw, rest, errTruncated
	}
	return tag, data[:width], data[width:], nil
}

// Append encodes the entries, without a length prefix. Names must fit 255 bytes.
func (t Table) Append(b []byte) []byte {
	for _, e := range t {
		b = e.Value.append(append(append(b, byte(len(e.Name))), e.Name...))
	}
	return b
}

func (v Value) append(b []byte) []byte {
	if v.IsVoid() {
		return append(b, 'V')
	}
	b = append(b, v.tag)
	if types[v.tag].width == counted {
		b = be.AppendUint32(b, uint32(len(v.raw)))
	}
	return append(b, v.raw...)
}

// MarshalBinary lets stored formats carry a table as its wire bytes.
func (t Table) MarshalBinary() ([]byte, error) { return t.Append([]byte{}), nil }

// UnmarshalBinary is the inverse of MarshalBinary.
func (t *Table) UnmarshalBinary(data []byte) (err error) {
	*t, err = Parse(data)
	return err
}
