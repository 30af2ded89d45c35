package match

import (
	"bytes"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/tree"
)

// Headers matches a binding's arguments against the message's headers.
//
// A term is a name with a canonical value, encoded; a void value asks only for
// the name. The table is a trie of terms: an "all" binding is one path through
// all of its terms, and an "any" binding is a path of one step for each. A
// message visits only the nodes whose terms it has.
type Headers struct{ root *node }

// BoundFrom is the argument in which federation records where a binding has come from. It is no term in any mode.
const BoundFrom = "x-bound-from"

type headersMode struct{ any, withX bool }

var headersModes = map[string]headersMode{
	"all":        {},
	"any":        {any: true},
	"all-with-x": {withX: true},
	"any-with-x": {any: true, withX: true},
}

func modeOf(arguments field.Table) (headersMode, error) {
	value, found := arguments.Get("x-match")
	if !found {
		return headersMode{}, nil
	}
	name, isText := value.Text()
	if !isText {
		return headersMode{}, fault.Errorf(fault.PreconditionFailed,
			"Invalid x-match field type %s (value %.64s); expected longstr", value.Type(), value)
	}
	mode, known := headersModes[name]
	if !known {
		return mode, fault.Errorf(fault.PreconditionFailed,
			"Invalid x-match field value <<%.64q>>; expected all, any, all-with-x, or any-with-x", name)
	}
	return mode, nil
}

// Check implements Table.
func (Headers) Check(b Binding) error {
	_, err := modeOf(b.Arguments)
	return err
}

// Terms returns the headers that a checked binding asks for, and whether any one of them will do.
func Terms(arguments field.Table) (terms field.Table, anyOne bool) {
	mode, _ := modeOf(arguments)
	return slices.DeleteFunc(arguments.Canonical(), func(e field.Entry) bool {
		return e.Name == "x-match" || e.Name == BoundFrom || !mode.withX && strings.HasPrefix(e.Name, "x-")
	}), mode.any
}

// Update implements Table.
func (h Headers) Update(b Binding, change Change) Table {
	entries, anyOne := Terms(b.Arguments)
	var terms []string
	for _, entry := range entries {
		terms = append(terms, string(field.Table{entry}.Append(nil)))
	}
	if !anyOne {
		return Headers{h.root.update(terms, b, change)}
	}
	for i := range terms {
		h.root = h.root.update(terms[i:i+1], b, change)
	}
	return h
}

// Match implements Table.
func (h Headers) Match(q *Query) {
	if h.root == nil {
		return
	}
	q.readTerms()
	q.nodes = append(q.nodes[:0], h.root)
	for i := 0; i < len(q.nodes); i++ {
		q.reach(q.nodes[i].group)
		q.descend(q.nodes[i])
	}
}

// readTerms lists the terms that the message meets, sorted and each once.
func (q *Query) readTerms() {
	q.terms, q.encoded = q.terms[:0], q.encoded[:0]
	for _, header := range q.Properties.Headers().Canonical() {
		q.addTerm(header)
		if !header.Value.IsVoid() {
			q.addTerm(field.Entry{Name: header.Name})
		}
	}
	slices.SortFunc(q.terms, bytes.Compare)
}

func (q *Query) addTerm(entry field.Entry) {
	start := len(q.encoded)
	q.encoded = field.Table{entry}.Append(q.encoded)
	q.terms = append(q.terms, q.encoded[start:])
}

// descend holds the children of n whose terms the message meets. It goes
// through the shorter of the two lists, since clients choose both lengths.
func (q *Query) descend(n *node) {
	if len(q.terms) <= n.children.Len() {
		for _, term := range q.terms {
			if child := tree.GetBytes(n.children, term); child != nil {
				q.nodes = append(q.nodes, child)
			}
		}
		return
	}
	for term, child := range n.children.All {
		if _, met := slices.BinarySearchFunc(q.terms, term, compareTerm); met {
			q.nodes = append(q.nodes, child)
		}
	}
}

func compareTerm(have []byte, want string) int { return strings.Compare(string(have), want) }
