package rabbitconf

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-ldap/ldap/v3"

	table "github.com/warrenmq/warren/internal/row"
)

// This file turns RabbitMQ's LDAP queries into rows of Warren's table. A query becomes a list of clauses, and is true
// exactly if one of them holds. What cannot be written so is an error, and is never approximated.

// A clause holds for the members of all its groups. The other fields narrow it, unless they are "".
type clause struct {
	groups table.Row
	vhost  string
	right  string
	name   string // a pattern
}

const maxClauses = 1000

var (
	always = []clause{{}}
	rights = []string{"configure", "write", "read"}

	errQueryForm      = errors.New("it is not a query in a form that Warren reads")
	errTooManyClauses = fmt.Errorf("it comes to more than %d rows", maxClauses)
)

// A queryReader remembers what the queries of one set-up must agree on.
type queryReader struct{ memberAttribute string }

// read takes the names of the variables that RabbitMQ gives this query.
func (r *queryReader) read(query term, variables ...string) ([]clause, error) {
	switch name, arguments := query.split(); {
	case name == "constant" && are(arguments, atomTerm) && arguments[0].text == "true":
		return always, nil
	case name == "constant" && are(arguments, atomTerm) && arguments[0].text == "false":
		return nil, nil
	case name == "in_group":
		return r.inGroup("group", arguments, variables)
	case name == "in_group_nested":
		if are(arguments, stringTerm, stringTerm, atomTerm) && arguments[2].text == "subtree" {
			arguments = arguments[:2]
		}
		return r.inGroup("nested-group", arguments, variables)
	case name == "and" && are(arguments, listTerm):
		return r.combine(always, both, arguments[0].items, variables)
	case name == "or" && are(arguments, listTerm):
		return r.combine(nil, either, arguments[0].items, variables)
	case name == "for" && are(arguments, listTerm):
		return r.choose(arguments[0].items, variables)
	case name == "match" && len(arguments) == 2 && slices.Contains(variables, "name"):
		return matchName(arguments[0], arguments[1])
	case slices.Contains([]string{"not", "exists", "equals", "match"}, name):
		return nil, fmt.Errorf("the table has nothing like this use of %s", name)
	}
	return nil, errQueryForm
}

func (r *queryReader) inGroup(column string, arguments []term, variables []string) ([]clause, error) {
	attribute := "member"
	if are(arguments, stringTerm, stringTerm) {
		attribute = arguments[1].text
	} else if !are(arguments, stringTerm) {
		return nil, errQueryForm
	}
	r.memberAttribute = cmp.Or(r.memberAttribute, attribute)
	group, ok := renameVariables(arguments[0].text, "vhost")
	switch {
	case !strings.EqualFold(attribute, r.memberAttribute):
		return nil, errors.New("all groups must list their members in the same attribute")
	case !ok || group != arguments[0].text && !slices.Contains(variables, "vhost"):
		return nil, errors.New("a group's DN may have no variable but ${vhost}, and none for a tag")
	case !strings.Contains(group, "="):
		return nil, errors.New("a group must be given by its DN")
	}
	return []clause{{groups: table.Row{{Column: column, Value: group}}}}, nil
}

var variableForm = regexp.MustCompile(`\$\{[^}]*\}|\{(?:username|vhost|client_id)\}`)

// renameVariables writes ${name} as Warren's {name}. It fails for other variables, and for text that Warren would take for one.
func renameVariables(text string, names ...string) (renamed string, ok bool) {
	ok = true
	renamed = variableForm.ReplaceAllStringFunc(text, func(variable string) string {
		ok = ok && variable[0] == '$' && slices.Contains(names, variable[2:len(variable)-1])
		return variable[1:]
	})
	return renamed, ok
}

func (r *queryReader) combine(clauses []clause, join func(a, b []clause) ([]clause, error), queries []term, variables []string) ([]clause, error) {
	for _, query := range queries {
		more, err := r.read(query, variables...)
		if err != nil {
			return nil, err
		}
		clauses, err = join(clauses, more)
		if err != nil {
			return nil, err
		}
	}
	return clauses, nil
}

// choose reads the cases of a for, of which the first that fits decides.
func (r *queryReader) choose(cases []term, variables []string) (clauses []clause, err error) {
	var seen []string
	for _, c := range cases {
		variable, arguments := c.split()
		if first, _ := cases[0].split(); len(arguments) != 2 || variable != first || !slices.Contains(variables, variable) {
			return nil, errors.New("the cases of a for must all be about the permission, the vhost or the name: the table does not tell queues from exchanges")
		}
		var fits clause
		switch value := arguments[0]; {
		case variable == "permission" && value.kind == atomTerm && slices.Contains(rights, value.text):
			fits.right = value.text
		case variable == "vhost" && value.kind == binaryTerm && !slices.Contains([]string{"", "*", "{vhost}"}, value.text):
			fits.vhost = value.text
		case variable == "name" && value.kind == binaryTerm:
			fits.name = `^` + regexp.QuoteMeta(value.text) + `\z`
		default:
			return nil, errQueryForm
		}
		if slices.Contains(seen, arguments[0].text) {
			continue
		}
		seen = append(seen, arguments[0].text)
		some, err := r.combine([]clause{fits}, both, arguments[1:], variables)
		if err != nil {
			return nil, err
		}
		clauses, err = either(clauses, some)
		if err != nil {
			return nil, err
		}
	}
	return clauses, nil
}

func matchName(subject, expression term) ([]clause, error) {
	pattern, ok := renameVariables(stringOf(expression), "username", "vhost")
	if stringOf(subject) != "${name}" || !ok || pattern == "" {
		return nil, errors.New("a match must be of ${name}, against a text with no variables but ${username} and ${vhost}")
	}
	return []clause{{name: pattern}}, nil
}

// stringOf reads "text" or {string, "text"}. It returns "" for anything else.
func stringOf(t term) string {
	if name, arguments := t.split(); name == "string" && len(arguments) == 1 {
		t = arguments[0]
	}
	if t.kind != stringTerm {
		return ""
	}
	return t.text
}

func either(a, b []clause) ([]clause, error) {
	if len(a)+len(b) > maxClauses {
		return nil, errTooManyClauses
	}
	return slices.Concat(a, b), nil
}

func both(as, bs []clause) (clauses []clause, err error) {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	for _, a := range as {
		for _, b := range bs {
			switch {
			case differ(a.vhost, b.vhost) || differ(a.right, b.right):
				continue
			case differ(a.name, b.name):
				return nil, errors.New("a name must meet two conditions at once, and a row has one pattern")
			case len(clauses) == maxClauses:
				return nil, errTooManyClauses
			}
			added := slices.DeleteFunc(slices.Clone(b.groups), func(group table.Cell) bool { return slices.Contains(a.groups, group) })
			clauses = append(clauses, clause{slices.Concat(a.groups, added), cmp.Or(a.vhost, b.vhost), cmp.Or(a.right, b.right), cmp.Or(a.name, b.name)})
		}
	}
	return clauses, nil
}

// tagRows reads a list of tags, each with its query.
func (r *queryReader) tagRows(list term) (rows []string, err error) {
	if list.kind != listTerm {
		return nil, errQueryForm
	}
	for _, item := range list.items {
		tag, arguments := item.split()
		if tag == "" || strings.ContainsAny(tag, ", \t") || len(arguments) != 1 {
			return nil, errQueryForm
		}
		clauses, err := r.read(arguments[0])
		if err != nil {
			return nil, err
		}
		for _, c := range clauses {
			cells, _ := c.condition()
			cells.Add("tags", tag)
			rows = appendNew(rows, cells.String())
		}
		if len(rows) > maxClauses {
			return nil, errTooManyClauses
		}
	}
	return rows, nil
}

// condition returns the cells that say whom a clause is for, and the value of its vhost column.
func (c clause) condition() (cells table.Row, vhost string) {
	vhost = cmp.Or(c.vhost, "*")
	for _, group := range c.groups {
		if c.vhost != "" {
			group.Value = strings.ReplaceAll(group.Value, "{vhost}", ldap.EscapeDN(c.vhost))
		} else if strings.Contains(group.Value, "{vhost}") {
			vhost = "{vhost}"
		}
		cells = append(cells, group)
	}
	if len(cells) == 0 {
		cells.Add("group", "*")
	}
	return cells, vhost
}

// accessRows gives rights only where the vhost's query holds too, since in the table a right also opens its vhost.
func accessRows(vhosts, resources []clause) (rows []string, err error) {
	permitted, err := both(vhosts, resources)
	if err != nil {
		return nil, err
	}
	var opened []string
	for i, c := range slices.Concat(permitted, vhosts) {
		cells, vhost := c.condition()
		cells.Add("vhost", vhost)
		onlyOpens := i >= len(permitted)
		if onlyOpens && slices.Contains(opened, cells.String()) {
			continue
		}
		opened = append(opened, cells.String())
		for _, right := range rights {
			if !onlyOpens && cmp.Or(c.right, right) == right {
				cells.Add(right, cmp.Or(c.name, ".*"))
			}
		}
		rows = appendNew(rows, cells.String())
	}
	return rows, nil
}
