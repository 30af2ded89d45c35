package rabbitconf

import (
	"regexp"
	"slices"
	"strings"
)

// A term is one of Erlang's, of the kinds that LDAP queries are made of.
type term struct {
	kind   termKind
	text   string // of an atom, a string or a binary
	items  []term // of a tuple or a list
	source string // as it was written
}

type termKind uint8

const (
	atomTerm termKind = iota
	stringTerm
	binaryTerm
	tupleTerm
	listTerm
)

const maxTermDepth = 32

var (
	termBlanks = regexp.MustCompile(`^(?:\s+|%[^\r\n]*)*`)
	// Of Erlang's escapes only \\ and \" are read, and no text has a line break, which would end a row of a table.
	termLeaf = regexp.MustCompile(`^(?:([a-z]\w*)|'([^'\\\r\n]*)'|"((?:[^"\\\r\n]|\\[\\"])*)"|<<\s*"((?:[^"\\\r\n]|\\[\\"])*)"\s*>>)`)
	unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// parseTerm reads one term, with or without its full stop.
func parseTerm(text string) (t term, ok bool) {
	t, rest, ok := cutTerm(text, 0)
	return t, ok && skipBlanks(strings.TrimPrefix(skipBlanks(rest), ".")) == ""
}

func skipBlanks(text string) string { return text[len(termBlanks.FindString(text)):] }

func cutTerm(text string, depth int) (t term, rest string, ok bool) {
	text = skipBlanks(text)
	switch {
	case depth > maxTermDepth:
	case strings.HasPrefix(text, "{"):
		t.kind = tupleTerm
		t.items, rest, ok = cutItems(text[1:], "}", depth)
	case strings.HasPrefix(text, "["):
		t.kind = listTerm
		t.items, rest, ok = cutItems(text[1:], "]", depth)
	default:
		parts := termLeaf.FindStringSubmatch(text)
		if parts == nil {
			break
		}
		t.kind = map[byte]termKind{'"': stringTerm, '<': binaryTerm}[text[0]]
		t.text, rest, ok = unescape.Replace(strings.Join(parts[1:], "")), text[len(parts[0]):], true
	}
	t.source = text[:len(text)-len(rest)]
	return t, rest, ok
}

func cutItems(text, end string, depth int) (items []term, rest string, ok bool) {
	if rest, empty := strings.CutPrefix(skipBlanks(text), end); empty {
		return nil, rest, true
	}
	for more := true; more; {
		item, after, ok := cutTerm(text, depth+1)
		if !ok {
			return nil, "", false
		}
		items = append(items, item)
		text, more = strings.CutPrefix(skipBlanks(after), ",")
	}
	rest, ok = strings.CutPrefix(text, end)
	return items, rest, ok
}

// split returns the atom that begins a tuple, and the other items. The name is "" for any other term.
func (t term) split() (name string, arguments []term) {
	if t.kind != tupleTerm || len(t.items) == 0 || t.items[0].kind != atomTerm {
		return "", nil
	}
	return t.items[0].text, t.items[1:]
}

// are reports whether terms are of just these kinds.
func are(terms []term, kinds ...termKind) bool {
	return slices.EqualFunc(terms, kinds, func(t term, kind termKind) bool { return t.kind == kind })
}
