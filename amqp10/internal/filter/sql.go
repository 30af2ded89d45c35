package filter

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp10/internal/convert"
)

// defaultPriority is that of a message whose header gives none.
const defaultPriority = 4

// A parser descends this grammar, with a method for each rule:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [comparison sum | IS [NOT] NULL | [NOT] IN "(" sum {"," sum} ")" | [NOT] LIKE string [ESCAPE string]]
//	sum       = product {("+" | "-") product}
//	product   = signed {("*" | "/" | "%") signed}
//	signed    = ("+" | "-") signed | operand
//	operand   = constant | "(" or ")" | "UTC" "(" ")" | [section "."] name
//
// After its first error it finds no more tokens, so the methods return without checking for one.
type parser struct {
	tokens []token // those still to be read; never empty
	now    func() time.Time
	err    error
}

// parseSQL reads an expression of the OASIS AMQP Filter Expressions. A message passes if it is true, and not if
// it is false or unknown.
func parseSQL(sql string, now func() time.Time) (test, error) {
	tokens, err := scan(sql)
	if err != nil {
		return nil, err
	}
	p := parser{tokens: tokens, now: now}
	e := p.or()
	if p.tokens[0].kind != endToken {
		p.expected("an operator or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return func(h *convert.Head) bool { return e(h).is(true) }, nil
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err, p.tokens = err, []token{{}}
	}
}

func (p *parser) expected(what string) {
	if t := p.tokens[0]; t.kind == endToken {
		p.fail(fmt.Errorf("it ends where %s should follow", what))
	} else {
		p.fail(fmt.Errorf("it has %.40q at character %d, where %s should be", t.text, t.position, what))
	}
}

// takeAny reads the next token if it is one of the operators, and returns that or "".
func (p *parser) takeAny(operators ...string) string {
	t := p.tokens[0]
	if t.kind != operatorToken || !slices.Contains(operators, t.text) {
		return ""
	}
	p.tokens = p.tokens[1:]
	return t.text
}

func (p *parser) take(operator string) bool { return p.takeAny(operator) != "" }

func (p *parser) require(operator string) {
	if !p.take(operator) {
		p.expected(operator)
	}
}

func (p *parser) requireKind(kind tokenKind, what string) string {
	t := p.tokens[0]
	if t.kind != kind {
		p.expected(what)
		return ""
	}
	p.tokens = p.tokens[1:]
	return t.text
}

func (p *parser) or() expression {
	e := p.and()
	for p.take("OR") {
		e = connect(true, e, p.and())
	}
	return e
}

func (p *parser) and() expression {
	e := p.not()
	for p.take("AND") {
		e = connect(false, e, p.not())
	}
	return e
}

// connect is OR if true decides, and AND if false does. Short of a side that decides, an unknown one makes it unknown.
func connect(decides bool, left, right expression) expression {
	return func(h *convert.Head) value {
		l := left(h)
		if l.is(decides) {
			return l
		}
		if r := right(h); r.is(decides) || l.kind == boolKind && r.kind == boolKind {
			return r
		}
		return unknown
	}
}

func (p *parser) not() expression {
	if p.take("NOT") {
		return negate(p.not())
	}
	return p.predicate()
}

func negate(e expression) expression {
	return func(h *convert.Head) value {
		if v := e(h); v.kind == boolKind {
			return boolean(v.is(false))
		}
		return unknown
	}
}

func (p *parser) predicate() expression {
	left := p.sum()
	if operator := p.takeAny("=", "<>", "!=", "<", "<=", ">", ">="); operator != "" {
		right := p.sum()
		return func(h *convert.Head) value { return compare(operator, left(h), right(h)) }
	}
	is, negated := p.take("IS"), p.take("NOT")
	e := left
	switch {
	case is:
		p.require("NULL")
		e = func(h *convert.Head) value { return boolean(left(h).kind == unknownKind) }
	case p.take("IN"):
		e = p.in(left)
	case p.take("LIKE"):
		e = p.like(left)
	case negated:
		p.expected("IN or LIKE")
	}
	if negated {
		return negate(e)
	}
	return e
}

func (p *parser) in(left expression) expression {
	p.require("(")
	items := []expression{p.sum()}
	for p.take(",") {
		items = append(items, p.sum())
	}
	p.require(")")
	return func(h *convert.Head) value {
		v := left(h)
		if v.kind == unknownKind {
			return unknown
		}
		return boolean(slices.ContainsFunc(items, func(item expression) bool { return v.equals(item(h)) }))
	}
}

func (p *parser) like(left expression) expression {
	source, escape := p.requireKind(stringToken, "a pattern in quotes"), anyCharacter
	if p.take("ESCAPE") {
		if given := []rune(p.requireKind(stringToken, "a character in quotes")); len(given) == 1 {
			escape = given[0]
		} else {
			p.fail(fmt.Errorf("ESCAPE takes one character, and has %d", len(given)))
		}
	}
	pattern, err := parsePattern(source, escape)
	if err != nil {
		p.fail(err)
	}
	return func(h *convert.Head) value {
		if v := left(h); v.kind == textKind {
			return boolean(pattern.matches(v.text))
		}
		return unknown
	}
}

func (p *parser) sum() expression { return p.arithmetic(p.product, "+", "-") }

func (p *parser) product() expression { return p.arithmetic(p.signed, "*", "/", "%") }

func (p *parser) arithmetic(operand func() expression, operators ...string) expression {
	e := operand()
	for operator := p.takeAny(operators...); operator != ""; operator = p.takeAny(operators...) {
		e = calculation(operator, e, operand())
	}
	return e
}

func calculation(operator string, left, right expression) expression {
	return func(h *convert.Head) value { return calculate(operator, left(h), right(h)) }
}

func (p *parser) signed() expression {
	if sign := p.takeAny("+", "-"); sign != "" {
		return calculation(sign, constant(integer(0)), p.signed())
	}
	return p.operand()
}

func constant(v value) expression { return func(*convert.Head) value { return v } }

func (p *parser) operand() expression {
	if t := p.tokens[0]; t.kind == stringToken || t.kind == constantToken {
		p.tokens = p.tokens[1:]
		return constant(t.constant)
	}
	if word := p.takeAny("TRUE", "FALSE"); word != "" {
		return constant(boolean(word == "TRUE"))
	}
	if p.take("(") {
		e := p.or()
		p.require(")")
		return e
	}
	name := p.requireKind(nameToken, "a name or a constant")
	switch {
	case p.take("."):
		return p.field(name, p.requireKind(nameToken, "the name of a field"))
	case !p.take("("):
		return applicationProperty(name)
	case !strings.EqualFold(name, "UTC"):
		p.fail(fmt.Errorf("it calls %.40q, and the only function is UTC()", name))
	}
	p.require(")")
	now := p.now
	return func(*convert.Head) value { return integer(now().UnixMilli()) }
}

func (p *parser) field(section, name string) expression {
	switch {
	case section == "a" || section == "application_properties":
		return applicationProperty(name)
	case section == "p" || section == "properties":
		e, err := propertyNamed(strings.ReplaceAll(name, "_", "-"))
		if err != nil {
			p.fail(err)
		}
		return e
	case (section == "h" || section == "header") && name == "priority":
		return func(h *convert.Head) value {
			if priority := h.Priority(); !priority.IsNull() {
				return fromWire(priority)
			}
			return integer(defaultPriority)
		}
	}
	p.fail(fmt.Errorf("it names %.40q, and can name only h.priority, properties (p.) and application properties, in brackets if they have a dot", section+"."+name))
	return nil
}
