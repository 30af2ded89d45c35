package listing

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Columns is a tree of the fields to keep. A nil one keeps everything.
type Columns map[string]Columns

// ParseColumns reads a list such as "name,messages_details.rate".
func ParseColumns(list string) Columns {
	if list == "" {
		return nil
	}
	root := Columns{}
	for path := range strings.SplitSeq(list, ",") {
		root.add(strings.TrimSpace(path))
	}
	return root
}

func (c Columns) add(path string) {
	for {
		name, rest, nested := strings.Cut(path, ".")
		child, known := c[name]
		switch {
		case !nested:
			c[name] = nil
			return
		case known && child == nil: // all of it is kept already
			return
		case !known:
			child = Columns{}
			c[name] = child
		}
		c, path = child, rest
	}
}

// Append appends an encoded value without the fields that were not asked for.
func (c Columns) Append(out, encoded []byte) []byte {
	if c == nil {
		return append(out, encoded...)
	}
	return c.pick(out, gjson.ParseBytes(encoded))
}

func (c Columns) pick(out []byte, value gjson.Result) []byte {
	if c == nil || value.Type != gjson.JSON {
		return append(out, value.Raw...)
	}
	isArray := value.IsArray()
	out = append(out, value.Raw[0])
	empty := len(out)
	for key, child := range value.ForEach {
		below, wanted := c, true
		if !isArray {
			below, wanted = c[key.Str]
		}
		if !wanted {
			continue
		}
		if len(out) > empty {
			out = append(out, ',')
		}
		if !isArray {
			out = append(append(out, key.Raw...), ':')
		}
		out = below.pick(out, child)
	}
	return append(out, value.Raw[len(value.Raw)-1])
}
