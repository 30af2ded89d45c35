package filter

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits on an SQL expression, which are RabbitMQ's. That on tokens also bounds the nesting.
const (
	maxSQLCharacters = 4096
	maxSQLTokens     = 200
)

type tokenKind uint8

const (
	endToken      tokenKind = iota
	operatorToken           // also a keyword, in capitals
	nameToken
	stringToken
	constantToken // of any other type
)

type token struct {
	kind     tokenKind
	text     string // without quotes or brackets
	constant value
	position int // in characters, from 1
}

var keywords = []string{"AND", "OR", "NOT", "LIKE", "ESCAPE", "IN", "IS", "NULL", "TRUE", "FALSE"}

var (
	operatorSyntax  = regexp.MustCompile(`^(<>|!=|<=|>=|[-+*/%=<>(),.])`)
	wordSyntax      = regexp.MustCompile(`^[\pL_][\pL\pN_]*`)
	delimitedSyntax = regexp.MustCompile(`^\[([^\[\]]|\[\[|\]\])+\]`)
	stringSyntax    = regexp.MustCompile(`^('([^']|'')*'|"([^"]|"")*")`)
	binarySyntax    = regexp.MustCompile(`^0[xX]([[:xdigit:]]{2})+`)
	numberSyntax    = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?`)

	brackets = strings.NewReplacer("[[", "[", "]]", "]")
)

// scan splits an expression into its tokens, the last of which is an endToken.
func scan(sql string) (tokens []token, err error) {
	length := utf8.RuneCountInString(sql)
	if length > maxSQLCharacters {
		return nil, fmt.Errorf("it has %d characters, and may have at most %d", length, maxSQLCharacters)
	}
	for rest := sql; ; {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		position := 1 + utf8.RuneCountInString(sql[:len(sql)-len(rest)])
		if rest == "" {
			return append(tokens, token{position: position}), nil
		}
		if len(tokens) == maxSQLTokens {
			return nil, fmt.Errorf("it has more than %d tokens", maxSQLTokens)
		}
		t, size := cutToken(rest)
		if size == 0 {
			return nil, fmt.Errorf("%.20q at character %d is no name, operator or valid constant", rest, position)
		}
		t.position = position
		tokens, rest = append(tokens, t), rest[size:]
	}
}

// cutToken returns the token at the start of sql, and its size in bytes, which is 0 if there is none.
func cutToken(sql string) (t token, size int) {
	if s := wordSyntax.FindString(sql); s != "" {
		if keyword := strings.ToUpper(s); slices.Contains(keywords, keyword) {
			return token{kind: operatorToken, text: keyword}, len(s)
		}
		return token{kind: nameToken, text: s}, len(s)
	}
	if s := delimitedSyntax.FindString(sql); s != "" {
		return token{kind: nameToken, text: brackets.Replace(s[1 : len(s)-1])}, len(s)
	}
	if s := stringSyntax.FindString(sql); s != "" {
		content := strings.ReplaceAll(s[1:len(s)-1], s[:1]+s[:1], s[:1])
		return token{kind: stringToken, text: content, constant: text([]byte(content))}, len(s)
	}
	if s := binarySyntax.FindString(sql); s != "" {
		content, _ := hex.DecodeString(s[2:])
		return token{kind: constantToken, text: s, constant: text(content)}, len(s)
	}
	if s := numberSyntax.FindString(sql); s != "" {
		if n, err := strconv.ParseUint(s, 10, 64); err == nil {
			return token{kind: constantToken, text: s, constant: unsigned(n)}, len(s)
		}
		if f, err := strconv.ParseFloat(s, 64); err == nil {
			return token{kind: constantToken, text: s, constant: float(f)}, len(s)
		}
		return token{}, 0
	}
	s := operatorSyntax.FindString(sql)
	return token{kind: operatorToken, text: s}, len(s)
}
