//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
)

// A link is a minimal AMQP connection with one channel. It exists because a full client
// library would use more of a two-core machine than the broker that it measures.
type link struct {
	net.Conn
	in      *bufio.Reader
	payload []byte
}

const (
	frameMethod, frameHeader, frameBody = 1, 2, 3
	frameMax                            = 131072
	maxPayload                          = frameMax - 8

	connectionStartOk, connectionTuneOk, connectionOpen, connectionClose = 10<<16 | 11, 10<<16 | 31, 10<<16 | 40, 10<<16 | 50
	channelOpen, channelClose                                            = 20<<16 | 10, 20<<16 | 40
	basicQos, basicConsume, basicPublish                                 = 60<<16 | 10, 60<<16 | 20, 60<<16 | 40
	basicDeliver, basicAck, basicNack                                    = 60<<16 | 60, 60<<16 | 80, 60<<16 | 120
	confirmSelect                                                        = 85<<16 | 10
)

var be = binary.BigEndian

// dial connects as guest and sends setup, methods on channel 1 that each get one reply.
func dial(address string, setup ...[]byte) (*link, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		return nil, err
	}
	l := &link{Conn: conn, in: bufio.NewReaderSize(conn, 256<<10)}
	steps := append([][]byte{
		[]byte("AMQP\x00\x00\x09\x01"),
		method(0, connectionStartOk, uint32(0), "PLAIN", uint32(12), []byte("\x00guest\x00guest"), "en_US"),
		append(method(0, connectionTuneOk, uint16(1), uint32(frameMax), uint16(0)), method(0, connectionOpen, "/", "", byte(0))...),
		method(1, channelOpen, ""),
	}, setup...)
	for _, step := range steps {
		if _, err := l.Write(step); err != nil {
			return nil, err
		}
		if _, _, err := l.next(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// next reads one frame. The payload is valid until the following call.
func (l *link) next() (kind byte, payload []byte, err error) {
	head, err := l.in.Peek(7)
	if err != nil {
		return 0, nil, err
	}
	kind, size := head[0], int(be.Uint32(head[3:]))+8
	if cap(l.payload) < size {
		l.payload = make([]byte, size)
	}
	if _, err := io.ReadFull(l.in, l.payload[:size]); err != nil {
		return 0, nil, err
	}
	payload = l.payload[7 : size-1]
	if kind == frameMethod {
		if id := be.Uint32(payload); id == connectionClose || id == channelClose {
			return 0, nil, fmt.Errorf("closed by the broker: %q", payload[7:7+int(payload[6])])
		}
	}
	return kind, payload, nil
}

func method(channel uint16, id uint32, args ...any) []byte {
	return frame(frameMethod, channel, encode(append([]any{id}, args...)...))
}

func encode(values ...any) (out []byte) {
	for _, v := range values {
		if s, ok := v.(string); ok {
			out = append(append(out, byte(len(s))), s...)
		} else {
			out, _ = binary.Append(out, be, v)
		}
	}
	return out
}

func frame(kind byte, channel uint16, payload []byte) []byte {
	return append(append(encode(kind, channel, uint32(len(payload))), payload...), 0xCE)
}

// appendBody adds a body's frames, on channel 1.
func appendBody(b, body []byte) []byte {
	for payload := range slices.Chunk(body, maxPayload) {
		b = be.AppendUint32(append(b, frameBody, 0, 1), uint32(len(payload)))
		b = append(append(b, payload...), 0xCE)
	}
	return b
}
