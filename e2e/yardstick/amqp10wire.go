//go:build linux

package main

import (
	"bufio"
	"fmt"
	"net"
	"net/url"
	"slices"
)

// An amqp10Link is a minimal AMQP 1.0 connection with one session of one link. Like link, it leaves the machine to the broker.
type amqp10Link struct {
	net.Conn
	in *bufio.Reader
	// The broker's first transfer ID, and the delivery count that it starts from as a sender.
	firstTransfer, firstCount uint32
}

// The descriptors of performatives, outcomes and sections.
const (
	amqp10Open, amqp10Begin, amqp10Attach, amqp10Flow, amqp10Transfer = 0x10, 0x11, 0x12, 0x13, 0x14
	amqp10Disposition, amqp10Detach, amqp10End, amqp10Close           = 0x15, 0x16, 0x17, 0x18
	amqp10Accepted, amqp10Source, amqp10Target                        = 0x24, 0x28, 0x29
	saslInit, saslOutcome                                             = 0x41, 0x44
	amqp10Header, amqp10Data                                          = 0x70, 0x75
)

// sessionWindow is more transfers than a run has, so only link credit holds the broker back.
const sessionWindow = 1 << 30

// An amqp10Value is a value in its encoded form.
type amqp10Value []byte

var null, yes, no = amqp10Value{0x40}, amqp10Value{0x41}, amqp10Value{0x42}

func ubyte(n byte) amqp10Value       { return amqp10Value{0x50, n} }
func uintValue(n uint32) amqp10Value { return be.AppendUint32(amqp10Value{0x70}, n) }
func binary8(s string) amqp10Value   { return append(amqp10Value{0xa0, byte(len(s))}, s...) }
func string8(s string) amqp10Value   { return append(amqp10Value{0xa1, byte(len(s))}, s...) }
func symbol8(s string) amqp10Value   { return append(amqp10Value{0xa3, byte(len(s))}, s...) }

// described is a list with a descriptor. Its fields must take under 255 bytes.
func described(descriptor byte, fields ...amqp10Value) amqp10Value {
	content := slices.Concat(fields...)
	return append(amqp10Value{0, 0x53, descriptor, 0xc0, byte(1 + len(content)), byte(len(fields))}, content...)
}

// amqp10Frame starts a frame on channel 0, of which so many bytes follow the performative.
func amqp10Frame(performative amqp10Value, following int) []byte {
	var kind byte
	if performative.descriptor() == saslInit {
		kind = 1
	}
	return append(append(be.AppendUint32(nil, uint32(8+len(performative)+following)), 2, kind, 0, 0), performative...)
}

// cutValue splits off the first value. The upper half of a format code gives the width of the value, or of its size.
func cutValue(b []byte) (first amqp10Value, rest []byte) {
	var size int
	switch code := b[0] >> 4; code {
	case 0:
		_, rest = cutValue(b[1:])
		_, rest = cutValue(rest)
		size = len(b) - len(rest)
	case 0xa, 0xc, 0xe:
		size = 2 + int(b[1])
	case 0xb, 0xd, 0xf:
		size = 5 + int(be.Uint32(b[1:]))
	default:
		size = 1 + (1<<(code-4))/2
	}
	return b[:size], b[size:]
}

// descriptor is that of a described value. Both brokers write it in one byte. Other values give 0.
func (v amqp10Value) descriptor() byte {
	if v[0] != 0 {
		return 0
	}
	return v[2]
}

// field returns a field of a described list, or null if the list ends before it.
func (v amqp10Value) field(index int) (field amqp10Value) {
	var rest []byte
	switch v[3] {
	case 0xc0:
		rest = v[6:]
	case 0xd0:
		rest = v[12:]
	}
	for range index + 1 {
		if len(rest) == 0 {
			return null
		}
		field, rest = cutValue(rest)
	}
	return field
}

// number reads an unsigned integer of up to 32 bits, or returns absent for null.
func (v amqp10Value) number(absent uint32) (n uint32) {
	if v[0] == null[0] {
		return absent
	}
	for _, b := range v[1:] {
		n = n<<8 | uint32(b)
	}
	return n
}

// dialAMQP10 connects as guest, and attaches a link that sends to a queue or receives from it. No delivery is sent settled.
func dialAMQP10(address, queue string, receiver bool) (*amqp10Link, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", u.Host)
	if err != nil {
		return nil, err
	}
	l := &amqp10Link{Conn: conn, in: bufio.NewReaderSize(conn, 256<<10)}
	role, source, target := no, described(amqp10Source), described(amqp10Target, string8("/queues/"+queue))
	if receiver {
		role, source, target = yes, described(amqp10Source, string8("/queues/"+queue)), described(amqp10Target)
	}
	for _, step := range []struct {
		header  string
		request amqp10Value
		reply   byte
	}{
		{"AMQP\x03\x01\x00\x00", described(saslInit, symbol8("PLAIN"), binary8("\x00guest\x00guest")), saslOutcome},
		{"AMQP\x00\x01\x00\x00", described(amqp10Open, string8(conn.LocalAddr().String()), null, uintValue(frameMax)), amqp10Open},
		{"", described(amqp10Begin, null, uintValue(0), uintValue(sessionWindow), uintValue(sessionWindow)), amqp10Begin},
		{"", described(amqp10Attach, string8(queue), uintValue(0), role, ubyte(0), ubyte(0), source, target, null, null, uintValue(0)), amqp10Attach},
	} {
		if _, err := l.Write(append([]byte(step.header), amqp10Frame(step.request, 0)...)); err != nil {
			return nil, err
		}
		if _, err := l.in.Discard(len(step.header)); err != nil {
			return nil, err
		}
		if err := l.await(step.reply); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// await reads up to a reply of the handshake, and keeps what the link needs of it.
func (l *amqp10Link) await(reply byte) error {
	for {
		performative, _, err := l.next()
		if err != nil {
			return err
		}
		switch performative.descriptor() {
		case saslOutcome:
			if code := performative.field(0).number(0); code != 0 {
				return fmt.Errorf("the login was refused with the SASL code %d", code)
			}
		case amqp10Begin:
			l.firstTransfer = performative.field(1).number(0)
		case amqp10Attach:
			l.firstCount = performative.field(9).number(0)
		}
		if performative.descriptor() == reply {
			return nil
		}
	}
}

// next reads a frame that is not a heartbeat. What it returns is valid until the following call.
func (l *amqp10Link) next() (performative amqp10Value, payload []byte, err error) {
	for len(payload) == 0 {
		head, err := l.in.Peek(8)
		if err != nil {
			return nil, nil, err
		}
		frame, err := take(l.in, int(be.Uint32(head)))
		if err != nil {
			return nil, nil, err
		}
		payload = frame[4*int(frame[4]):]
	}
	performative, payload = cutValue(payload)
	if d := performative.descriptor(); d == amqp10Detach || d == amqp10End || d == amqp10Close {
		return nil, nil, fmt.Errorf("closed by the broker: %q", []byte(performative))
	}
	return performative, payload, nil
}

// take reads so many bytes without copying them. They are valid until the next read.
func take(in *bufio.Reader, size int) ([]byte, error) {
	b, err := in.Peek(size)
	if err == nil {
		_, err = in.Discard(size)
	}
	return b, err
}
