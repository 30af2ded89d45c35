//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// A natsLink is a minimal NATS connection. Like link, it leaves the machine to the broker.
type natsLink struct {
	net.Conn
	in     *bufio.Reader
	buffer []byte
}

// A natsMessage is valid until its link reads the next.
type natsMessage struct {
	subject, reply []byte
	header, body   []byte // only the server's status messages have a header
}

// dialNATS connects, and subscribes to a subject.
func dialNATS(address, subject string) (*natsLink, error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(address, "nats://"))
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(conn, "CONNECT {\"verbose\":false,\"headers\":true,\"no_responders\":true}\r\nSUB %s 1\r\n", subject)
	return &natsLink{Conn: conn, in: bufio.NewReaderSize(conn, 256<<10)}, err
}

// next reads a message, and answers pings on the way.
func (l *natsLink) next() (natsMessage, error) {
	for {
		line, err := l.in.ReadSlice('\n')
		if err != nil {
			return natsMessage{}, err
		}
		l.buffer = append(l.buffer[:0], bytes.TrimSpace(line)...)
		switch verb, arguments, _ := bytes.Cut(l.buffer, []byte(" ")); string(verb) {
		case "MSG":
			return l.readMessage(bytes.Fields(arguments), 1)
		case "HMSG":
			return l.readMessage(bytes.Fields(arguments), 2)
		case "PING":
			if _, err := io.WriteString(l, "PONG\r\n"); err != nil {
				return natsMessage{}, err
			}
		case "-ERR":
			return natsMessage{}, fmt.Errorf("closed by the broker: %q", arguments)
		}
	}
}

// readMessage reads what follows a line of these fields: subject, subscription, [reply], [header size], total size.
func (l *natsLink) readMessage(fields [][]byte, sizes int) (m natsMessage, err error) {
	if len(fields) < 2+sizes {
		return m, fmt.Errorf("a malformed line: %q", l.buffer)
	}
	m.subject = fields[0]
	if len(fields) > 2+sizes {
		m.reply = fields[2]
	}
	total, err := strconv.Atoi(string(fields[len(fields)-1]))
	header := 0
	if err == nil && sizes == 2 {
		header, err = strconv.Atoi(string(fields[len(fields)-2]))
	}
	if err != nil {
		return m, err
	}
	start := len(l.buffer)
	l.buffer = append(l.buffer, make([]byte, total+len("\r\n"))...)
	payload := l.buffer[start:]
	_, err = io.ReadFull(l.in, payload)
	m.header, m.body = payload[:header], payload[header:total]
	return m, err
}

// appendPub adds a publish. The reply subject may be empty.
func appendPub(b, subject, reply, body []byte) []byte {
	b = append(append(append(b, "PUB "...), subject...), ' ')
	if len(reply) > 0 {
		b = append(append(b, reply...), ' ')
	}
	b = append(strconv.AppendInt(b, int64(len(body)), 10), "\r\n"...)
	return append(append(b, body...), "\r\n"...)
}
