package ctl

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

// A listing is a command that prints objects of the API as a table.
type listing struct {
	// defaultColumns are the columns that are printed unless others are named. With no more, none can be.
	defaultColumns, more string
	// fields says where a column is found, if not in the field of its name.
	fields map[string]string
	fetch  func(*call) ([]object, error)
	// arguments is how many come before the columns.
	arguments int
	// headless tables have no header in rabbitmqctl's text.
	headless bool
}

// command makes the command, which takes columns as its arguments if there is a choice.
func (l listing) command(use, short string, examples ...string) command {
	c := command{use: use, short: short, examples: examples, run: l.run}
	if l.more != "" {
		c.use += " [COLUMN...]"
		c.columns = strings.Fields(l.defaultColumns + " " + l.more)
		c.more = "Columns unless others are named:\n" + wrap(l.defaultColumns) + "\nOthers:\n" + wrap(l.more)
	}
	return c
}

func wrap(text string) string {
	var lines []string
	for chunk := range slices.Chunk(strings.Fields(text), 5) {
		lines = append(lines, "  "+strings.Join(chunk, " "))
	}
	return strings.Join(lines, "\n")
}

func (l listing) run(c *call) error {
	columns := strings.Fields(l.defaultColumns)
	if chosen := words(c.args[l.arguments:]); l.more != "" && len(chosen) > 0 {
		known := strings.Fields(l.defaultColumns + " " + l.more)
		if unknown := slices.DeleteFunc(slices.Clone(chosen), func(name string) bool { return slices.Contains(known, name) }); len(unknown) > 0 {
			return usageError(c.cmd, fmt.Errorf("info key(s) %s are not supported", strings.Join(unknown, ", ")))
		}
		columns = chosen
	}
	objects, err := l.fetch(c)
	if err != nil {
		return err
	}
	for _, o := range objects {
		for column, field := range l.fields {
			o[column] = o.Field(field)
		}
	}
	if c.linked {
		c.noHeader = c.noHeader || l.headless && c.formatter != "csv"
		for _, o := range objects {
			c.inRabbitForm(o, columns)
		}
	}
	return c.table(columns, objects)
}

// everywhere fetches a list of the whole cluster's.
func everywhere(route, what string) func(*call) ([]object, error) {
	return func(c *call) ([]object, error) {
		c.say("Listing %s ...", what)
		return c.list(path(route))
	}
}

// inVhost fetches a list of the vhost's. A * in the route stands for its name, which otherwise comes last.
func inVhost(route, what string) func(*call) ([]object, error) {
	return func(c *call) ([]object, error) {
		c.announceListing(what)
		before, after, _ := strings.Cut(route, "/*")
		objects, err := c.list(path(before, c.vhost) + after)
		return objects, ifMissing(err, exitData, noVhost, c.vhost)
	}
}

func (c *call) table(columns []string, objects []object) error {
	if c.formatter == "json" {
		return c.printJSON(jsonRows(columns, objects))
	}
	var rows [][]string
	if len(objects) > 0 && !c.silent && !c.noHeader {
		rows = append(rows, columns)
	}
	for _, o := range objects {
		row := make([]string, len(columns))
		for i, column := range columns {
			row[i] = cell(o[column])
		}
		rows = append(rows, row)
	}
	return c.rows(rows)
}

func (c *call) rows(rows [][]string) error {
	switch {
	case c.formatter == "csv" && c.linked:
		return quotedCSV(c.out, rows)
	case c.formatter == "csv":
		for _, row := range rows {
			for i := range row {
				row[i] = terminal.Escape(row[i])
			}
		}
		return csv.NewWriter(c.out).WriteAll(rows)
	case c.formatter == "tsv", c.formatter == "" && c.linked && !terminal.Is(c.out): // scripts cut rabbitmqctl's output at tabs
		return terminal.Tabs(c.out, rows)
	}
	return terminal.Table(c.out, rows)
}

// cell shows a field: text as it is, a list as [a, b], and anything else as JSON.
func cell(field json.RawMessage) string {
	var text string
	if json.Unmarshal(field, &text) == nil {
		return text
	}
	var items []json.RawMessage
	if json.Unmarshal(field, &items) == nil {
		cells := make([]string, len(items))
		for i, item := range items {
			cells[i] = cell(item)
		}
		return "[" + strings.Join(cells, ", ") + "]"
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, field) // an absent field stays empty
	return compact.String()
}

// jsonRows keeps the columns in their order, with an object on each line.
func jsonRows(columns []string, objects []object) []byte {
	text := bytes.NewBufferString("[")
	for i, o := range objects {
		if i > 0 {
			text.WriteByte(',')
		}
		separator := "\n{"
		for _, column := range columns {
			fmt.Fprintf(text, "%s%q:", separator, column)
			if json.Compact(text, o[column]) != nil {
				text.WriteString("null")
			}
			separator = ","
		}
		text.WriteByte('}')
	}
	text.WriteString("\n]")
	return text.Bytes()
}

// printJSON writes JSON with \u escapes for all that could steer a terminal, which changes no value.
func (c *call) printJSON(text []byte) error {
	c.answered = true
	var out bytes.Buffer
	for _, r := range string(bytes.TrimSpace(text)) {
		if r < unicode.MaxASCII || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := fmt.Fprintf(c.out, "%s\n", &out)
	return err
}

func printValue[T any](c *call, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if c.linked { // RabbitMQ's tools print one line, which scripts search for text such as "result":"ok"
		text, err = json.Marshal(value)
	}
	if err != nil {
		return err
	}
	return c.printJSON(text)
}

// present prints an answer as JSON if that is asked for, and else as sentences. It returns the answer, decoded.
func present[T any](c *call, answer json.RawMessage, lines func(*T) []string) (value T, err error) {
	if err := json.Unmarshal(answer, &value); err != nil {
		return value, err
	}
	if c.formatter == "json" {
		return value, printValue(c, answer)
	}
	for _, line := range lines(&value) {
		terminal.Line(c.out, line)
	}
	return value, nil
}

// clock spells out a time of the API's, in Unix milliseconds. An absent one stays so.
func clock(field json.RawMessage) json.RawMessage {
	var milliseconds int64
	if json.Unmarshal(field, &milliseconds) != nil {
		return nil
	}
	return management.JSON(time.UnixMilli(milliseconds).Format(time.RFC3339))
}

// counted gives a number with its noun.
func counted(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
