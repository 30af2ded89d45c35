// Package frame reads and writes the frames of STOMP 1.0 to 1.2. It knows nothing of queues.
//
// A frame is a command, headers, an empty line, a body and a NUL. The part before the body is called its head here.
package frame

import (
	"slices"
	"strconv"
	"strings"
)

// A Version is one of the protocol.
type Version uint8

// The versions, oldest first.
const (
	V10 Version = iota
	V11
	V12
)

func (v Version) String() string { return "1." + strconv.Itoa(int(v)) }

// ContentLength is the header that lets a body contain NUL.
const ContentLength = "content-length"

// End closes each frame that is written. The line break is RabbitMQ's, and some clients wait for it.
const End = "\x00\n"

// A Header is a name and a value, without their escapes.
type Header struct{ Name, Value string }

// Headers keep their order. Where a name repeats, the first counts.
type Headers []Header

// Lookup returns the value of a header.
func (hs Headers) Lookup(name string) (value string, ok bool) {
	if i := hs.Index(name); i >= 0 {
		return hs[i].Value, true
	}
	return "", false
}

// Get returns the value of a header, or "".
func (hs Headers) Get(name string) string {
	value, _ := hs.Lookup(name)
	return value
}

// Index returns the position of a header, or -1.
func (hs Headers) Index(name string) int {
	return slices.IndexFunc(hs, func(h Header) bool { return h.Name == name })
}

// A Frame is what either side sends.
type Frame struct {
	Command string
	Headers Headers
	Body    []byte
}

// NUL has no escape in any version, and many clients would take it for the end of the frame.
const nulReplacement = "\uFFFD"

var (
	escapes = strings.NewReplacer("\x00", nulReplacement, "\n", `\n`, "\r", `\r`, ":", `\c`, `\`, `\\`)
	// Version 1.0 has no escapes. It gets them only for what would otherwise begin another header or end a name.
	nameEscapes10  = strings.NewReplacer("\x00", nulReplacement, "\n", `\n`, "\r", `\r`, ":", `\c`)
	valueEscapes10 = strings.NewReplacer("\x00", nulReplacement, "\n", `\n`, "\r", `\r`)
)

// Append encodes the frame, and adds its content-length. Whatever a header holds, it stays one header.
func (f *Frame) Append(b []byte, v Version) []byte {
	names, values := escapes, escapes
	if v == V10 {
		names, values = nameEscapes10, valueEscapes10
	}
	b = append(append(b, f.Command...), '\n')
	for _, h := range f.Headers {
		b = append(append(b, names.Replace(h.Name)...), ':')
		b = append(append(b, values.Replace(h.Value)...), '\n')
	}
	if len(f.Body) > 0 {
		b = append(strconv.AppendInt(append(b, ContentLength+":"...), int64(len(f.Body)), 10), '\n')
	}
	b = slices.Grow(b, 1+len(f.Body)+len(End))
	return append(append(append(b, '\n'), f.Body...), End...)
}

// AppendHeartbeat encodes a heartbeat.
func AppendHeartbeat(b []byte) []byte { return append(b, '\n') }
