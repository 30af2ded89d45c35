package amqp

import (
	"sync"

	"github.com/warrenmq/warren/amqp/internal/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/reply"
	"github.com/warrenmq/warren/quorum"
)

const (
	// partialMessages is how many messages of the largest size a connection may have partly sent. It
	// leaves room for clients whose threads interleave them. The bytes that this makes are kept in a range.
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
	if *p = (partial{data: p.data[:0]}); cap(p.data) <= largePartialBytes {
		partials.Put(p)
	} else {
		largePartials.Put(p)
	}
}

// add doubles the buffer as bytes arrive, so a size that is only claimed costs nothing. Only a
// connection's sole partial may take a large buffer early, which its limit has room for.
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
	return blame(reply.Errorf(reply.UnexpectedFrame, "%s", text), wire.BasicPublishID)
}

// readPublish handles basic.publish, and its content too if that has arrived.
func (ch *channel) readPublish(payload []byte) error {
	c := ch.conn
	var m wire.BasicPublish
	if err := m.Decode(payload); err != nil || !ch.is(channelOpen) {
		return err
	}
	if m.Immediate {
		return reply.Errorf(reply.NotImplemented, "immediate=true")
	}
	if !ch.busy.Load() {
		if properties, body, ok := c.takeWholeContent(ch.number); ok {
			whole := message.Message{Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: properties, Body: body}
			ch.check(ch.publish(&c.publication, whole, m.Mandatory), wire.BasicPublishID)
			return nil
		}
	}
	p := partials.Get().(*partial)
	p.data = append(append(p.data, m.Exchange...), m.RoutingKey...)
	p.exchangeEnd, p.keyEnd, p.mandatory = len(m.Exchange), len(p.data), m.Mandatory
	ch.partial = p
	c.partialBytes += len(p.data)
	return nil
}

// takeWholeContent consumes a header and at most one body frame if they come next in the read buffer
// and make a whole message. Anything else, faults included, is left to readContent.
func (c *connection) takeWholeContent(number uint16) (properties, body []byte, ok bool) {
	unread := c.in.Unread()
	header, size, _ := wire.ParseFrame(unread, c.frameMax)
	if header.Type != wire.FrameHeader || header.Channel != number {
		return nil, nil, false
	}
	bodyBytes, properties, err := wire.ParseHeader(header.Payload)
	if err != nil || bodyBytes > uint64(c.server.config.MaxMessageBytes) {
		return nil, nil, false
	}
	if bodyBytes > 0 {
		f, n, _ := wire.ParseFrame(unread[size:], c.frameMax)
		if f.Type != wire.FrameBody || f.Channel != number || uint64(len(f.Payload)) != bodyBytes {
			return nil, nil, false
		}
		body, size = f.Payload, size+n
	}
	c.in.Skip(size)
	return properties, body, true
}

// readContent handles a header or body frame.
func (ch *channel) readContent(f wire.Frame) error {
	p := ch.partial
	switch {
	case !ch.is(channelOpen):
		ch.dropPartial()
		return nil
	case p == nil:
		return errNotMethod
	case p.refused:
		return nil
	case p.hasHeader != (f.Type == wire.FrameBody):
		return p.unexpectedFrame()
	case !p.hasHeader:
		return ch.readHeader(f.Payload)
	case len(f.Payload) > p.bodyEnd-len(p.data):
		return blame(reply.Errorf(reply.FrameError, "the content body is longer than the %d bytes that its header announced",
			p.bodyEnd-p.propertiesEnd), wire.BasicPublishID)
	}
	ch.extendPartial(f.Payload)
	return nil
}

func (ch *channel) readHeader(payload []byte) error {
	bodyBytes, properties, err := wire.ParseHeader(payload)
	if err != nil {
		return blame(err, wire.BasicPublishID)
	}
	if limit := ch.conn.server.config.MaxMessageBytes; bodyBytes > uint64(limit) {
		ch.refusePartial(reply.Errorf(reply.PreconditionFailed, "message size %d is larger than configured max size %d", bodyBytes, limit))
		return nil
	}
	p := ch.partial
	p.hasHeader, p.propertiesEnd = true, p.keyEnd+len(properties)
	p.bodyEnd = p.propertiesEnd + int(bodyBytes)
	ch.extendPartial(properties)
	return nil
}

func (s *Server) partialLimit() int64 {
	return min(max(partialMessages*int64(s.config.MaxMessageBytes), minPartialBytes), maxPartialBytes)
}

// extendPartial adds bytes to the partial message, and publishes it if they were its last.
func (ch *channel) extendPartial(data []byte) {
	c, p := ch.conn, ch.partial
	if limit := c.server.partialLimit(); int64(c.partialBytes+len(data)) > limit {
		ch.refusePartial(reply.Errorf(reply.ContentTooLarge, "the unfinished messages on this connection exceed %d bytes", limit))
		return
	}
	p.add(data, c.partialBytes == len(p.data))
	if c.partialBytes += len(data); len(p.data) < p.bodyEnd {
		return
	}
	c.partialBytes -= len(p.data)
	ch.partial = nil
	if ch.busy.Load() {
		ch.submit(command{id: wire.BasicPublishID, bytes: len(p.data), run: func() error {
			defer p.free()
			return ch.publish(new(quorum.Publication), p.message(), p.mandatory)
		}})
		return
	}
	ch.check(ch.publish(&c.publication, p.message(), p.mandatory), wire.BasicPublishID)
	c.publication.Message, c.publication.Properties = message.Message{}, message.Properties{}
	p.free()
}

// refusePartial closes the channel, in its turn, and skips the rest of the message meanwhile.
func (ch *channel) refusePartial(err error) {
	ch.dropPartial()
	ch.partial = &partial{refused: true}
	ch.submit(command{id: wire.BasicPublishID, run: func() error { return err }})
}

func (ch *channel) dropPartial() {
	if p := ch.partial; p != nil {
		ch.conn.partialBytes -= len(p.data)
		ch.partial = nil
		p.free()
	}
}
