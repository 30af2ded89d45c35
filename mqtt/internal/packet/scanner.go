package packet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"
)

var be = binary.BigEndian

// A scanner cuts a packet's body into fields, and checks each. After the first error it yields only zeros.
type scanner struct {
	of      Type
	version Version
	rest    []byte
	err     error
}

// scan checks the flags of any frame but a PUBLISH.
func scan(f Frame, version Version) scanner {
	s := scanner{of: f.Type, version: version, rest: f.Body}
	flags, want := f.Flags, uint8(0)
	if f.Type == TypePubrel || f.Type == TypeSubscribe || f.Type == TypeUnsubscribe {
		want = 1 << qosShift
	}
	if version == V31 { // it marks any packet that it repeats
		flags &^= dupFlag
	}
	if flags != want && f.Type != TypePublish {
		s.fail(Malformed, "its reserved flags are %04b", f.Flags)
	}
	return s
}

func (s *scanner) fail(reason Reason, format string, args ...any) {
	if s.err == nil {
		s.err, s.rest = Errorf(reason, "invalid %s: %s", s.of, fmt.Sprintf(format, args...)), nil
	}
}

// end returns the first error, and counts what is left over as one.
func (s *scanner) end() error {
	if len(s.rest) > 0 {
		s.fail(Malformed, "%d bytes follow its last field", len(s.rest))
	}
	return s.err
}

func (s *scanner) take(n int) []byte {
	if n > len(s.rest) {
		s.fail(Malformed, "it ends in the middle of a field")
		return nil
	}
	taken := s.rest[:n:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) uint(width int) (value uint32) {
	for _, b := range s.take(width) {
		value = value<<8 | uint32(b)
	}
	return value
}

func (s *scanner) varint() int {
	value, width := varint(s.rest)
	if width <= 0 || width > 1 && s.rest[width-1] == 0 {
		s.fail(Malformed, "a variable byte integer is cut off, or longer than it need be")
		return 0
	}
	s.rest = s.rest[width:]
	return value
}

func (s *scanner) binary() []byte { return s.take(int(s.uint(2))) }

func (s *scanner) text() []byte {
	text := s.binary()
	if !ValidText(text) {
		s.fail(Malformed, "a string is not UTF-8, or holds U+0000")
		return nil
	}
	return text
}

func (s *scanner) packetID() uint16 {
	id := s.uint(2)
	if id == 0 {
		s.fail(ProtocolError, "its packet identifier is 0")
	}
	return uint16(id)
}

// topic reads a topic name, which may be empty.
func (s *scanner) topic() []byte {
	topic := s.text()
	if hasWildcard(topic) {
		s.fail(TopicNameInvalid, "the topic %.255q holds a wildcard", topic)
	}
	return topic
}

func hasWildcard(topic []byte) bool {
	return bytes.IndexByte(topic, '+') >= 0 || bytes.IndexByte(topic, '#') >= 0
}

// ValidText reports whether MQTT can carry the bytes as a string.
func ValidText(text []byte) bool {
	return len(text) < 1<<16 && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

// ValidTopic reports whether the bytes are a topic name.
func ValidTopic(topic []byte) bool { return len(topic) > 0 && ValidText(topic) && !hasWildcard(topic) }
