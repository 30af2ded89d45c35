package convert

import (
	"github.com/warrenmq/warren/amqp10/internal/wire"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
)

// An original is all of a payload but the message's Body and the delivery annotations, which are for one hop.
// It is stored as
//
//	originalVersion, the length of the head, the head, the length of dataStart, dataStart, the footer
type original struct {
	Head
	// dataStart is the body's only data section, up to its content, which is the Body. If it is empty, the Body
	// has the sections of the body, still encoded.
	dataStart []byte
	footer    []byte
}

const originalVersion = 1

// parse splits a payload, and returns the Body.
func (o *original) parse(payload []byte) (body []byte, err error) {
	rest, err := o.Head.parse(payload)
	if err != nil {
		return nil, err
	}
	if body, o.footer, err = splitBody(rest); err != nil {
		return nil, err
	}
	if d, size, content, _ := wire.CutBinarySize(body); d == wire.DataCode && size == int64(len(content)) {
		o.dataStart, body = body[:len(body)-len(content)], content
	}
	return body, nil
}

func (o *original) append(b []byte) []byte {
	b = codec.AppendUint(append(b, originalVersion), uint64(len(o.header)+len(o.annotations)+len(o.bare)))
	b = append(append(append(b, o.header...), o.annotations...), o.bare...)
	return append(codec.AppendBytes(b, o.dataStart), o.footer...)
}

// read reports whether the message has an original that makes a valid payload with its Body. One from a backup
// need not, and is then converted from its view, like a message of another protocol.
func (o *original) read(m *message.Message) bool {
	if m.Format != message.AMQP10 {
		return false
	}
	r := codec.NewReader(m.Original)
	version, head := r.Byte(), r.Bytes()
	o.dataStart, o.footer = r.Bytes(), r.Rest()
	if r.Err() != nil || version != originalVersion {
		return false
	}
	if rest, err := o.Head.parse(head); err != nil || len(rest) > 0 {
		return false
	}
	if body, _, err := splitBody(o.footer); err != nil || len(body) > 0 {
		return false
	}
	if len(o.dataStart) == 0 {
		_, footer, err := splitBody(m.Body)
		return err == nil && len(footer) == 0
	}
	d, size, rest, ok := wire.CutBinarySize(o.dataStart)
	return ok && d == wire.DataCode && size == int64(len(m.Body)) && len(rest) == 0
}
