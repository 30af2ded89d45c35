package amqp

import (
	"sync"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/session"
)

const (
	// partialMessages is how many messages of the largest size a connection may have partly sent. It
	// allows for clients whose threads interleave them. The bytes that this makes are kept in a range.
	partialMessages                  = 8
	minPartialBytes, maxPartialBytes = 8 << 20, 1 << 30
	// A buffer over largePartialBytes is pooled apart, for messages of about its size.
	largePartialBytes = 2 << 20
)

var errNotMethod = reply.Errorf(reply.UnexpectedFrame, "expected method frame, got non method frame instead")

// A partial is a copy of a publish whose frames did not all lie in the read buffer, or that has to wait.
type partial struct {
	data                   []byte // exchange, routing key, properties and body, as far as they have arrived
	exchangeEnd, keyEnd    int
	propertiesEnd, bodyEnd int // set by the header
	mandatory, hasHeader   bool
	refused                bool // the rest is skipped
}

var (
	partials      = sync.Pool{New: func() any { return new(partial) }}
	largePartials sync.Pool
)

func (p *partial) free() {
	*p = partial{data: p.data[:0]}
	if cap(p.data) <= largePartialBytes {
		partials.Put(p)
	} else {
		largePartials.Put(p)
	}
}

// add doubles the buffer as bytes arrive, so a size that is only claimed costs nothing. Only a
// connection's sole partial may take a large buffer early, which its limit allows for.
func (p *partial) add(data []byte, sole bool) {
	if size := len(p.data) + len(data); size > cap(p.data) {
		p.data = append(p.larger(size, sole), p.data...)
	}
	p.data = append(p.data, data...)
}

func (p *partial) larger(size int, sole bool) []byte {
	capacity := min(2*size, max(size, p.bodyEnd))
	if sole && capacity > largePartialBytes {
		if spare, ok := largePartials.Get().(*partial); ok && size <= cap(spare.data) && cap(spare.data) <= 2*p.bodyEnd {
			return spare.data
		}
	}
	return make([]byte, 0, capacity)
}

func (p *partial) message() message.Message {
	part := func(from, to int) []byte { return p.data[from:to:to] }
	return message.Message{
		Exchange:   part(0, p.exchangeEnd),
		RoutingKey: part(p.exchangeEnd, p.keyEnd),
		Properties: part(p.keyEnd, p.propertiesEnd),
		Body:       part(p.propertiesEnd, p.bodyEnd),
	}
}

func (p *partial) unexpectedFrame() error {
	text := "expected content header for class 60, got non content header frame instead"
	if p.hasHeader {
		text = "expected content body, got non content body frame instead"
	}
	return newException(reply.Errorf(reply.UnexpectedFrame, "%s", text), wire.BasicPublishID)
}

// An assembler puts the frames of a connection's publishes together. It is the reader's.
type assembler struct {
	in              *wire.Reader
	maxMessageBytes int
	bytes, maxBytes int64 // of partial messages, on all channels
}

func newAssembler(in *wire.Reader, maxMessageBytes int) assembler {
	return assembler{in: in, maxMessageBytes: maxMessageBytes, maxBytes: min(max(partialMessages*int64(maxMessageBytes), minPartialBytes), maxPartialBytes)}
}

// readPublish handles basic.publish, and its content too if that has arrived.
func (a *assembler) readPublish(batch *session.Batch, ch *channel, payload []byte) error {
	var m wire.BasicPublish
	if err := m.Decode(payload); err != nil || !ch.Open() {
		return err
	}
	if m.Immediate {
		return reply.Errorf(reply.NotImplemented, "immediate=true")
	}
	if !ch.commands.Busy() {
		if properties, body, ok := a.takeWholeContent(ch.number, ch.conn.terms.FrameMax); ok {
			whole := message.Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: properties, Body: body}
			ch.failOn(ch.publish(batch, whole, m.Mandatory), wire.BasicPublishID)
			return nil
		}
	}
	p := partials.Get().(*partial)
	p.data = append(append(p.data, m.Exchange...), m.RoutingKey...)
	p.exchangeEnd, p.keyEnd, p.mandatory = len(m.Exchange), len(p.data), m.Mandatory
	ch.partial = p
	a.bytes += int64(len(p.data))
	return nil
}

// takeWholeContent consumes a header and at most one body frame if they come next in the read buffer
// and make a whole message. Anything else, faults included, is left to readContent.
func (a *assembler) takeWholeContent(number uint16, frameMax int) (properties, body []byte, ok bool) {
	unread := a.in.Unread()
	header, size, _ := wire.ParseFrame(unread, frameMax)
	if header.Type != wire.FrameHeader || header.Channel != number {
		return nil, nil, false
	}
	bodyBytes, properties, err := wire.ParseHeader(header.Payload)
	if err != nil || bodyBytes > uint64(a.maxMessageBytes) {
		return nil, nil, false
	}
	if bodyBytes > 0 {
		f, n, _ := wire.ParseFrame(unread[size:], frameMax)
		if f.Type != wire.FrameBody || f.Channel != number || uint64(len(f.Payload)) != bodyBytes {
			return nil, nil, false
		}
		body, size = f.Payload, size+n
	}
	a.in.Skip(size)
	return properties, body, true
}

// readContent handles a header or body frame.
func (a *assembler) readContent(batch *session.Batch, ch *channel, f wire.Frame) error {
	p := ch.partial
	switch {
	case !ch.Open():
		a.drop(ch)
		return nil
	case p == nil:
		return errNotMethod
	case p.refused:
		return nil
	case p.hasHeader != (f.Type == wire.FrameBody):
		return p.unexpectedFrame()
	case !p.hasHeader:
		return a.readHeader(batch, ch, f.Payload)
	case len(f.Payload) > p.bodyEnd-len(p.data):
		return newException(reply.Errorf(reply.FrameError, "the content body is longer than the %d bytes that its header announced",
			p.bodyEnd-p.propertiesEnd), wire.BasicPublishID)
	}
	a.extend(batch, ch, f.Payload)
	return nil
}

func (a *assembler) readHeader(batch *session.Batch, ch *channel, payload []byte) error {
	bodyBytes, properties, err := wire.ParseHeader(payload)
	if err != nil {
		return newException(err, wire.BasicPublishID)
	}
	if limit := a.maxMessageBytes; bodyBytes > uint64(limit) {
		a.refuse(batch, ch, reply.Errorf(reply.PreconditionFailed, "message size %d is larger than configured max size %d", bodyBytes, limit))
		return nil
	}
	p := ch.partial
	p.hasHeader, p.propertiesEnd = true, p.keyEnd+len(properties)
	p.bodyEnd = p.propertiesEnd + int(bodyBytes)
	a.extend(batch, ch, properties)
	return nil
}

// extend adds bytes to the partial message, and publishes it if they were its last.
func (a *assembler) extend(batch *session.Batch, ch *channel, data []byte) {
	p := ch.partial
	if a.bytes+int64(len(data)) > a.maxBytes {
		a.refuse(batch, ch, reply.Errorf(reply.ContentTooLarge, "the unfinished messages on this connection exceed %d bytes", a.maxBytes))
		return
	}
	p.add(data, a.bytes == int64(len(p.data)))
	a.bytes += int64(len(data))
	if len(p.data) < p.bodyEnd {
		return
	}
	a.bytes -= int64(len(p.data))
	ch.partial = nil
	if ch.commands.Busy() {
		ch.commands.submit(batch, command{id: wire.BasicPublishID, bytes: len(p.data), execute: func(batch *session.Batch) error {
			defer p.free()
			return ch.publish(batch, p.message(), p.mandatory)
		}})
		return
	}
	ch.failOn(ch.publish(batch, p.message(), p.mandatory), wire.BasicPublishID)
	p.free()
}

// refuse closes the channel, in its turn, and skips the rest of the message meanwhile.
func (a *assembler) refuse(batch *session.Batch, ch *channel, err error) {
	a.drop(ch)
	ch.partial = &partial{refused: true}
	ch.commands.submit(batch, command{id: wire.BasicPublishID, execute: func(*session.Batch) error { return err }})
}

// drop forgets the partial message of a channel, if it has one.
func (a *assembler) drop(ch *channel) {
	if p := ch.partial; p != nil {
		a.bytes -= int64(len(p.data))
		ch.partial = nil
		p.free()
	}
}
