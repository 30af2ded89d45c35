package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/warrenmq/warren/internal/bom"
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/router"
)

// Parse reads a file in UTF-8, or in UTF-16 with a byte order mark. If vhost is
// not "", the queues, exchanges, bindings, policies and parameters go there, and the
// rest is ignored. It fails with PreconditionFailed, and names the line and column of the fault.
func Parse(data []byte, vhost string) (*router.Definitions, error) {
	if len(data) > MaxBytes {
		return nil, fault.Errorf(fault.PreconditionFailed, "the definitions have more than %d MiB", MaxBytes>>20)
	}
	text, err := bom.Strip(data)
	if err != nil {
		return nil, fault.Errorf(fault.PreconditionFailed, "the definitions are not text: %v", err)
	}
	p := &parser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), reader: reader{into: vhost}}
	if err := p.checkSyntax(); err != nil {
		return nil, err
	}
	p.serverNamed = gjson.GetBytes(text, serverNamedKey).Type == gjson.True // it may follow the queues
	if err := p.file(); err != nil {
		return nil, err
	}
	p.defs.Origin = p.heading.origin()
	return &p.defs, nil
}

// A parser walks the file entry by entry, so that it knows where each one starts.
type parser struct {
	text    []byte
	decoder *json.Decoder
	heading heading
	reader
}

func (p *parser) errAt(offset int, format string, args ...any) error {
	before := p.text[:min(max(offset, 0), len(p.text))]
	line, column := 1+bytes.Count(before, []byte("\n")), 1+utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fault.Errorf(fault.PreconditionFailed, "line %d, column %d of the definitions: %s", line, column, fmt.Sprintf(format, args...))
}

// next returns the offset of the next token.
func (p *parser) next() int {
	return len(p.text) - len(bytes.TrimLeft(p.text[p.decoder.InputOffset():], " \t\r\n,:"))
}

// checkSyntax also refuses bytes that are not UTF-8: package json would put U+FFFD in a name, and say nothing.
func (p *parser) checkSyntax() error {
	for offset := 0; offset < len(p.text); {
		r, size := utf8.DecodeRune(p.text[offset:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return p.errAt(offset, "the byte 0x%02X is not UTF-8 text: save the file as UTF-8", p.text[offset])
		}
		offset += size
	}
	if json.Valid(p.text) {
		return nil
	}
	fault, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(p.text, new(struct{})))
	if strings.HasPrefix(fault.Error(), "unexpected end") {
		return p.errAt(len(p.text), "%v", fault)
	}
	offset, cause := int(fault.Offset)-1, fault.Error()
	if r, _ := utf8.DecodeRune(p.text[offset:]); r >= utf8.RuneSelf { // package json shows only its first byte
		cause = fmt.Sprintf("invalid character %#U", r)
	}
	return p.errAt(offset, "%s", cause)
}

const serverNamedKey = "warren_server_named_queues"

// about lists the keys that describe a file, and define nothing.
var about = []string{
	"product_version", "rabbitmq_definition_format", serverNamedKey,
	"original_cluster_name", "original_vhost_name", "explanation", "description", "metadata", "limits",
}

func (p *parser) file() error {
	if start, token := p.next(), p.token(); token != json.Delim('{') {
		return p.errAt(start, "expected an object with lists such as \"queues\"")
	}
	for p.decoder.More() {
		key, _ := p.token().(string)
		if err := p.section(key); err != nil {
			return err
		}
	}
	return nil
}

// token cannot fail once the syntax is checked.
func (p *parser) token() json.Token {
	token, _ := p.decoder.Token()
	return token
}

func (p *parser) section(key string) error {
	switch key {
	case "rabbit_version":
		return p.label(&p.heading.RabbitVersion)
	case "rabbitmq_version":
		return p.label(&p.heading.RabbitMQVersion)
	case "product_name":
		return p.label(&p.heading.ProductName)
	case "warren_definition_format":
		if start := p.next(); p.decoder.Decode(&p.heading.WarrenFormat) != nil || p.heading.WarrenFormat != format {
			return p.errAt(start, "%q is not %d, which this release reads", key, format)
		}
		return nil
	case "users":
		return list(p, key, p.user)
	case "vhosts":
		return list(p, key, p.vhost)
	case "permissions":
		return list(p, key, p.permission)
	case "topic_permissions":
		return list(p, key, p.topicPermission)
	case "global_parameters":
		return list(p, key, p.globalParameter)
	case "parameters":
		return list(p, key, p.parameter)
	case "policies":
		return list(p, key, func(entry policy) error { return p.policy(entry, false) })
	case "queues":
		return list(p, key, p.queue)
	case "exchanges":
		return list(p, key, p.exchange)
	case "bindings":
		return list(p, key, p.binding)
	}
	if !slices.Contains(about, key) {
		p.ignore(router.Object{Kind: "section", Name: key}, "definitions have no such list")
	}
	return p.decoder.Decode(new(json.RawMessage))
}

// label reads a string of the heading. It takes any other value as it is written, such as a version that is a number.
func (p *parser) label(into *string) error {
	var raw json.RawMessage
	err := p.decoder.Decode(&raw)
	if json.Unmarshal(raw, into) != nil {
		*into = string(raw)
	}
	return err
}

func list[Entry any](p *parser, key string, add func(Entry) error) error {
	switch start := p.next(); p.token() {
	case nil:
		return nil
	case json.Delim('['):
	default:
		return p.errAt(start, "%q must be a list", key)
	}
	for i := 0; p.decoder.More(); i++ {
		var entry Entry
		start := p.next()
		err := p.decoder.Decode(&entry)
		if err == nil {
			err = add(entry)
		}
		if err != nil {
			return p.errAt(start, "%s[%d]: %s", key, i, explain(err))
		}
	}
	p.token()
	return nil
}

var expectations = map[reflect.Kind]string{
	reflect.String: "a string", reflect.Bool: "true or false", reflect.Int64: "an integer", reflect.Struct: "an object",
}

// explain words an error in the file's terms, not in Go's.
func explain(err error) string {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := "it"
		if wrong.Field != "" {
			what = fmt.Sprintf("%q", wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:])
		}
		return fmt.Sprintf("%s must be %s, not this %.40s", what, expectations[wrong.Type.Kind()], wrong.Value)
	}
	return err.Error()
}
