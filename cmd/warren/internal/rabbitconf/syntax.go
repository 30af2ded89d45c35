package rabbitconf

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A statement is one line of rabbitmq.conf. The zero statement is an empty line or a comment.
type statement struct {
	key, value string
	// include is the pattern of the files to read in the line's place.
	include string
	// cut says that a comment begins right at the value's end, and so may be meant as a part of it.
	cut bool
}

const blanks = " \t"

var (
	lineBreak   = regexp.MustCompile(`\r\n|\n|\r`)
	keyForm     = regexp.MustCompile(`^(?:[\w-]|\\\.)+(?:\.(?:[\w-]|\\\.)+)*$`)
	includeForm = regexp.MustCompile(`^include[ \t]+([\w.*/-]+)[ \t]*(?:#.*)?$`)
)

// parseLine reads a line as RabbitMQ does: key = value, with # before a comment and single quotes around a
// value that holds one. An error never quotes the line. The key is returned with it, if there is one.
func parseLine(line string) (statement, error) {
	line = strings.Trim(line, blanks)
	if line == "" || line[0] == '#' {
		return statement{}, nil
	}
	if parts := includeForm.FindStringSubmatch(line); parts != nil {
		return statement{include: parts[1]}, nil
	}
	key, rest, found := strings.Cut(line, "=")
	key, rest = strings.TrimRight(key, blanks), strings.TrimLeft(rest, blanks)
	switch {
	case !found || !keyForm.MatchString(key):
		if err := checkText(key); err != nil {
			return statement{}, err
		}
		return statement{}, errors.New("expected key = value, or # before a comment")
	case rest == "" || rest[0] == '#':
		return statement{key: key}, errors.New("it has no value: give it one, or remove the line")
	}
	s := statement{key: key}
	if inside, after, closed := strings.Cut(rest[1:], "'"); rest[0] == '\'' && closed {
		if after = strings.TrimLeft(after, blanks); after != "" && after[0] != '#' {
			return s, errors.New("only a comment may follow the closing quote")
		}
		s.value = inside
	} else {
		before, _, commented := strings.Cut(rest, "#")
		s.value = strings.TrimRight(before, blanks)
		s.cut = commented && s.value == before
	}
	return s, checkText(s.value)
}

// checkText refuses what is never meant and cannot be seen, as after copying from a web page.
func checkText(text string) error {
	invisible := func(r rune) bool {
		return r != ' ' && r != '\t' && (unicode.IsSpace(r) || unicode.In(r, unicode.Cc, unicode.Cf))
	}
	switch {
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return errors.New("it is not UTF-8 text: save the file as UTF-8")
	case strings.ContainsFunc(text, invisible):
		return errors.New("it holds an invisible character, such as a no-break space: type the line again")
	}
	return nil
}
