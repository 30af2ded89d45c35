package rabbitconf

import (
	"errors"
	"regexp"
	"slices"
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

// parseStatement reads the statement that lines begin with, and returns how many it has. A value has
// several lines if three single quotes follow the =, up to a line of just those.
func parseStatement(lines []string) (s statement, count int, err error) {
	const quotes = "'''"
	key, rest, _ := strings.Cut(lines[0], "=")
	s.key = strings.Trim(key, blanks)
	if strings.Trim(rest, blanks) != quotes || !keyForm.MatchString(s.key) {
		s, err = parseLine(lines[0])
		return s, 1, err
	}
	end := slices.IndexFunc(lines, func(line string) bool { return strings.Trim(line, blanks) == quotes })
	if end < 0 {
		return s, len(lines), errors.New("its value has no end: close it with a line of three single quotes")
	}
	s.value = strings.TrimSpace(strings.Join(lines[1:end], "\n"))
	return s, end + 1, checkText(strings.Join(lines[1:end], ""))
}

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
