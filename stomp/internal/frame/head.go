package frame

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	maxCommandBytes = 32
	maxHeaders      = 1000
)

// ErrNoCommand says that the bytes are not the beginning of a frame.
var ErrNoCommand = errors.New("a frame must begin with a command in capital letters, on a line of its own")

// checkCommand looks at as much of a frame's first line as has arrived, so that another protocol shows at once.
func checkCommand(data []byte) error {
	for i, b := range data {
		switch {
		case b == '\n', b == '\r' && (i+1 == len(data) || data[i+1] == '\n'):
			return nil
		case b < 'A' || b > 'Z' || i == maxCommandBytes:
			return ErrNoCommand
		}
	}
	return nil
}

// parseHead reads a whole head, whose command has been checked. It appends the headers to the given ones.
// Its errors quote no value, since one may be a password.
func parseHead(head string, v Version, headers Headers) (Frame, error) {
	command, rest := cutLine(head)
	// CONNECT has no escapes. STOMP, its other name, exists only in the versions that have them.
	escaped := command == "STOMP" || v > V10 && command != "CONNECT"
	for {
		var line string
		if line, rest = cutLine(rest); line == "" {
			return Frame{Command: command, Headers: headers}, nil
		}
		name, value, ok := strings.Cut(line, ":")
		switch {
		case !ok || name == "":
			return Frame{}, fmt.Errorf("header %d of the %s frame must be a name, a colon and a value", len(headers)+1, command)
		case len(headers) == maxHeaders:
			return Frame{}, fmt.Errorf("the %s frame has more than %d headers", command, maxHeaders)
		case escaped:
			var nameOK, valueOK bool
			name, nameOK = unescape(name)
			value, valueOK = unescape(value)
			if !nameOK || !valueOK {
				return Frame{}, fmt.Errorf(`header %d of the %s frame has a backslash that is not in \\, \c, \n or \r`, len(headers)+1, command)
			}
		case command != "CONNECT":
			value = Unpad(value)
		}
		headers = append(headers, Header{name, value})
	}
}

// Unpad removes the spaces that version 1.0 allows behind a header's colon. A Reader leaves them in CONNECT,
// whose version it cannot know.
func Unpad(value string) string { return strings.TrimLeft(value, " ") }

func cutLine(text string) (line, rest string) {
	line, rest, _ = strings.Cut(text, "\n")
	return strings.TrimSuffix(line, "\r"), rest
}

func unescape(text string) (string, bool) {
	if !strings.Contains(text, `\`) {
		return text, true
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		out.WriteString(before)
		if !found {
			return out.String(), true
		}
		if after == "" {
			return "", false
		}
		i := strings.IndexByte(`\cnr`, after[0])
		if i < 0 {
			return "", false
		}
		out.WriteByte("\\:\n\r"[i])
		text = after[1:]
	}
}

// unknownLength is that of a body which ends at its first NUL.
const unknownLength = -1

// bodyLength reads content-length. As in RabbitMQ, that is ignored on a frame that can have no body.
func bodyLength(f *Frame, limit int) (int, error) {
	text, ok := f.Headers.Lookup(ContentLength)
	if !ok || f.Command != "SEND" && f.Command != "MESSAGE" && f.Command != "ERROR" {
		return unknownLength, nil
	}
	length, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	switch {
	case err != nil:
		return 0, fmt.Errorf("the content-length %.30q is not a number of bytes", text)
	case length > uint64(limit):
		return 0, fmt.Errorf("message size %d is larger than configured max size %d", length, limit)
	}
	return int(length), nil
}
