package ctl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/cmd/warren/internal/management"
	"github.com/warrenmq/warren/cmd/warren/internal/terminal"
)

// Under the name of one of RabbitMQ's tools, a command prints what that tool does, since scripts count
// its lines and cut its fields. This file has the forms that differ from those of warren ctl.

// statusOr chooses an exit status where RabbitMQ's tools have a less telling one.
func (c *call) statusOr(own, rabbits int) int {
	if c.linked {
		return rabbits
	}
	return own
}

// announceListing prints the line before a list of a vhost's. RabbitMQ words some in their own way.
func (c *call) announceListing(what string) {
	format := `Listing %s for vhost "%s" ...`
	if c.linked {
		format = cmp.Or(map[string]string{
			"queues": "Listing %s for vhost %s ...", "unresponsive queues": "Listing %s for vhost %s ...", "exchanges": "Listing %s for vhost %s ...",
			"bindings": "Listing %s for vhost %s...", "consumers": "Listing %s in vhost %s ...",
		}[what], format)
	}
	c.say(format, what, c.vhost)
}

// conclude prints a result that is a sentence. RabbitMQ's tools do so even with -q.
func (c *call) conclude(format string, args ...any) error {
	switch sentence := fmt.Sprintf(format, args...); {
	case !c.linked:
		c.say("%s", sentence)
	case c.formatter == "json":
		return printValue(c, object{"result": management.JSON("ok"), "message": management.JSON(sentence)})
	default:
		terminal.Line(c.out, sentence)
	}
	return nil
}

// printOK is the JSON of a command that has succeeded. It names the node, if there is one to ask.
func (c *call) printOK(fields object) error {
	fields["result"] = management.JSON("ok")
	if node, err := c.subject(); err == nil {
		fields["node"] = management.JSON(node)
	}
	return printValue(c, fields)
}

// inRabbitForm rewrites the columns that RabbitMQ prints as Erlang terms, or as the JSON of such.
func (c *call) inRabbitForm(o object, columns []string) {
	for _, column := range slices.Compact(slices.Sorted(slices.Values(columns))) { // one that is named twice is rewritten once
		value, asJSON := gjson.ParseBytes(o[column]), c.formatter == "json"
		switch {
		case (column == "arguments" || column == "client_properties") && asJSON:
			o[column] = typedJSON(value)
		case column == "arguments" || column == "client_properties":
			o[column] = management.JSON(erlangTerm(value, "{%s,%s}", ",", strconv.Quote))
		case column == "effective_policy_definition" && asJSON:
			o[column] = pairsJSON(value)
		case column == "effective_policy_definition":
			o[column] = management.JSON(erlangTerm(value, "{%s, %s}", ", ", func(s string) string { return "<<" + strconv.Quote(s) + ">>" }))
		case column == "cluster_state" && !asJSON:
			o[column] = management.JSON(erlangTerm(value, "{%s, %s}", ", ", func(s string) string { return s }))
		case column == "protocol" && protocolName.MatchString(value.Str):
			o[column] = protocolTerm(value.Str, asJSON)
		case (column == "host" || column == "peer_host") && asJSON:
			o[column] = addressJSON(value)
		case column == "value" || column == "limits": // JSON within a string, so that a string keeps its quotes
			o[column] = management.JSON(value.Get("@ugly").Raw)
		case value.Type == gjson.Null && !isCount(column):
			o[column] = management.JSON("")
		}
	}
}

// protocolName matches a name and a version, such as "Web MQTT 3-1-1" or "STOMP 1.2".
var protocolName = regexp.MustCompile(`^([A-Za-z ]+) (\d+(?:[-.]\d+)*)$`)

// protocolTerm writes {0,9,1} for AMQP 0-9-1, and {'MQTT',{5,0}} for MQTT 5-0.
func protocolTerm(protocol string, asJSON bool) json.RawMessage {
	parts := protocolName.FindStringSubmatch(protocol)
	name, version := parts[1], strings.NewReplacer("-", ",", ".", ",").Replace(parts[2])
	switch {
	case name == "AMQP" && asJSON:
		return json.RawMessage("[" + version + "]")
	case name == "AMQP":
		return management.JSON("{" + version + "}")
	case asJSON:
		return json.RawMessage(`["` + name + `",[` + version + "]]")
	}
	return management.JSON("{'" + name + "',{" + version + "}}")
}

// isCount reports whether a column is null because its figure is unknown, and not because nothing is set.
func isCount(column string) bool {
	return strings.HasPrefix(column, "message") || column == "consumers" || column == "memory"
}

// erlangTerm writes a value as Erlang does, with an object as a list of pairs.
func erlangTerm(value gjson.Result, pair, separator string, quote func(string) string) string {
	switch value.Type {
	case gjson.String:
		return quote(value.Str)
	case gjson.Null:
		return "undefined"
	case gjson.JSON:
		var items []string
		for key, v := range value.ForEach {
			item := erlangTerm(v, pair, separator, quote)
			if value.IsObject() {
				item = fmt.Sprintf(pair, quote(key.Str), item)
			}
			items = append(items, item)
		}
		return "[" + strings.Join(items, separator) + "]"
	}
	return value.Raw
}

func listOf(value gjson.Result, item func(key, value gjson.Result) string) json.RawMessage {
	var items []string
	for key, v := range value.ForEach {
		items = append(items, item(key, v))
	}
	return json.RawMessage("[" + strings.Join(items, ",") + "]")
}

// pairsJSON writes an object as a list of [name, value].
func pairsJSON(value gjson.Result) json.RawMessage {
	return listOf(value, func(key, v gjson.Result) string { return "[" + key.Raw + "," + v.Raw + "]" })
}

// typedJSON writes a table as a list of [name, type, value]. The API does not tell an integer's width, so each is a long.
func typedJSON(table gjson.Result) json.RawMessage {
	return listOf(table, func(key, v gjson.Result) string {
		kind, raw := "long", v.Raw
		switch {
		case v.IsObject():
			kind, raw = "table", string(typedJSON(v))
		case v.IsArray():
			kind, raw = "array", string(typedJSON(v))
		case v.IsBool():
			kind = "bool"
		case v.Type == gjson.String:
			kind = "longstr"
		case v.Type == gjson.Null:
			kind = "void"
		case strings.ContainsAny(raw, ".eE"):
			kind = "double"
		}
		if table.IsArray() {
			return fmt.Sprintf("[%q,%s]", kind, raw)
		}
		return fmt.Sprintf("[%s,%q,%s]", key.Raw, kind, raw)
	})
}

// addressJSON writes an IP address as its four bytes, or its eight pairs of them.
func addressJSON(text gjson.Result) json.RawMessage {
	address, err := netip.ParseAddr(text.Str)
	if err != nil {
		return json.RawMessage(text.Raw)
	}
	var parts []string
	for bytes := address.AsSlice(); len(bytes) > 0; bytes = bytes[1:] {
		part := int(bytes[0])
		if address.Is6() {
			bytes = bytes[1:]
			part = part<<8 | int(bytes[0])
		}
		parts = append(parts, strconv.Itoa(part))
	}
	return json.RawMessage("[" + strings.Join(parts, ",") + "]")
}

// quotedCSV quotes every cell, which package csv cannot be told to do.
func quotedCSV(w io.Writer, rows [][]string) error {
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			row[i] = `"` + strings.ReplaceAll(terminal.Escape(cell), `"`, `""`) + `"`
		}
		text.WriteString(strings.Join(row, ",") + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// withRabbitStatus is for the commands of which RabbitMQ's have no status of their own for a missing user.
func (c *call) withRabbitStatus(err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Status == exitNoUser {
		return &Failure{failure.error, c.statusOr(exitNoUser, exitUnavailable)}
	}
	return err
}
