package filter

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// anyCharacter stands for _ in a pattern.
const anyCharacter rune = -1

// maxSearchLength bounds a part that has a _ and lies between two %. The search keeps one bit for each of its
// characters, and so reads the text once, where backtracking would read it once for each.
const maxSearchLength = 64

// A pattern is the right side of LIKE, split at each %.
type pattern struct {
	first, last []rune
	middle      []search
	hasPercent  bool
}

// A search finds a part of a pattern, and returns the text after its first occurrence.
type search func(text []byte) (rest []byte, found bool)

// parsePattern takes anyCharacter as the escape if there is none.
func parsePattern(source string, escape rune) (*pattern, error) {
	parts, escaped := [][]rune{nil}, false
	for _, c := range source {
		switch {
		case escaped:
			escaped = false
		case c == escape:
			escaped = true
			continue
		case c == '%':
			parts = append(parts, nil)
			continue
		case c == '_':
			c = anyCharacter
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], c)
	}
	if escaped {
		return nil, errors.New("a pattern ends with its escape character")
	}
	p := &pattern{first: parts[0], last: parts[len(parts)-1], hasPercent: len(parts) > 1}
	for i := 1; i < len(parts)-1; i++ {
		switch part := parts[i]; {
		case !slices.Contains(part, anyCharacter):
			p.middle = append(p.middle, searchLiteral([]byte(string(part))))
		case len(part) <= maxSearchLength:
			p.middle = append(p.middle, searchWildcards(part))
		default:
			return nil, fmt.Errorf("a part of a pattern that has a _ and lies between two %% may have at most %d characters", maxSearchLength)
		}
	}
	return p, nil
}

func searchLiteral(literal []byte) search {
	return func(text []byte) ([]byte, bool) {
		_, rest, found := bytes.Cut(text, literal)
		return rest, found
	}
}

// searchWildcards is the shift-and algorithm: bit i of the state says that the text so far ends with part[:i+1].
func searchWildcards(part []rune) search {
	places := map[rune]uint64{}
	for i, c := range part {
		places[c] |= 1 << i
	}
	wildcards, whole := places[anyCharacter], uint64(1)<<(len(part)-1)
	return func(text []byte) ([]byte, bool) {
		for state := uint64(0); len(text) > 0; {
			c, size := utf8.DecodeRune(text)
			state, text = (state<<1|1)&(places[c]|wildcards), text[size:]
			if state&whole != 0 {
				return text, true
			}
		}
		return nil, false
	}
}

func (p *pattern) matches(text []byte) bool {
	for _, wanted := range p.first {
		c, size := utf8.DecodeRune(text)
		if size == 0 || c != wanted && wanted != anyCharacter {
			return false
		}
		text = text[size:]
	}
	if !p.hasPercent {
		return len(text) == 0
	}
	for _, wanted := range slices.Backward(p.last) {
		c, size := utf8.DecodeLastRune(text)
		if size == 0 || c != wanted && wanted != anyCharacter {
			return false
		}
		text = text[:len(text)-size]
	}
	for _, find := range p.middle {
		rest, found := find(text)
		if !found {
			return false
		}
		text = rest
	}
	return true
}
