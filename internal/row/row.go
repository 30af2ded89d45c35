// Package row reads and writes the rows of a setting that is a table.
//
// A row is cells with blanks between them, such as: group="Order Desk" vhost=shop read=^orders\.
// A backslash means nothing here, since patterns and DNs have their own use for it. Within quotes, "" is one quote.
package row

import (
	"fmt"
	"slices"
	"strings"
)

const blanks = " \t"

// A Cell is a column's name with a value, which is never empty.
type Cell struct{ Column, Value string }

// A Row has its cells in the order of writing.
type Row []Cell

// Columns name those that a row may have once, and those that it may repeat.
type Columns struct{ Single, Repeated []string }

// Parse reads a row.
func (c Columns) Parse(text string) (Row, error) {
	var r Row
	for text = strings.TrimLeft(text, blanks); text != ""; text = strings.TrimLeft(text, blanks) {
		column, rest, found := strings.Cut(text, "=")
		switch {
		case !found || strings.ContainsAny(column, blanks):
			return nil, fmt.Errorf("expected COLUMN=VALUE at %.40q: a value with blanks needs double quotes", text)
		case !slices.Contains(c.Single, column) && !slices.Contains(c.Repeated, column):
			return nil, fmt.Errorf("unknown column %.40q: there are %s", column, strings.Join(slices.Concat(c.Repeated, c.Single), ", "))
		case slices.Contains(c.Single, column) && r.Value(column) != "":
			return nil, fmt.Errorf("%s is there twice", column)
		}
		value, rest, ok := cutValue(rest)
		if !ok {
			return nil, fmt.Errorf("the value of %s must end with its closing quote", column)
		}
		if value == "" {
			return nil, fmt.Errorf("%s has no value", column)
		}
		r, text = append(r, Cell{column, value}), rest
	}
	return r, nil
}

func cutValue(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		end := strings.IndexAny(text+" ", blanks)
		return text[:end], text[end:], true
	}
	var pieces []string
	for rest = text; strings.HasPrefix(rest, `"`); {
		piece, after, closed := strings.Cut(rest[1:], `"`)
		if !closed {
			return "", "", false
		}
		pieces, rest = append(pieces, piece), after
	}
	return strings.Join(pieces, `"`), rest, rest == "" || strings.ContainsAny(rest[:1], blanks)
}

// Value returns that of a column, or "".
func (r Row) Value(column string) string {
	if values := r.Values(column); len(values) > 0 {
		return values[0]
	}
	return ""
}

// Values returns all those of a column.
func (r Row) Values(column string) (values []string) {
	for _, cell := range r {
		if cell.Column == column {
			values = append(values, cell.Value)
		}
	}
	return values
}

// Add appends a cell for each value that is not empty.
func (r *Row) Add(column string, values ...string) {
	for _, value := range values {
		if value != "" {
			*r = append(*r, Cell{column, value})
		}
	}
}

// String writes the row as Parse reads it.
func (r Row) String() string {
	cells := make([]string, len(r))
	for i, cell := range r {
		if strings.ContainsAny(cell.Value, blanks+`"`) {
			cell.Value = `"` + strings.ReplaceAll(cell.Value, `"`, `""`) + `"`
		}
		cells[i] = cell.Column + "=" + cell.Value
	}
	return strings.Join(cells, " ")
}
