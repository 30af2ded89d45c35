package entry

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/message"
)

// An Origin is who owns a lane: a node's edge, or a queue that sends its dead letters. The zero
// Origin is the queue's own leader.
type Origin struct{ Node, Queue uint64 }

// A Lane names one ordered, numbered stream of commands. Of an origin's lanes only the latest counts.
type Lane struct {
	Origin
	Incarnation, Epoch uint64
}

// Before reports whether other replaces l.
func (l Lane) Before(other Lane) bool {
	return l.Incarnation < other.Incarnation || l.Incarnation == other.Incarnation && l.Epoch < other.Epoch
}

// Code encodes or decodes the name.
func (l *Lane) Code(c *codec.Coder) {
	codec.Uint(c, &l.Node, &l.Queue, &l.Incarnation, &l.Epoch)
	if c.Input().Err() != nil {
		*l = Lane{} // a part of a name could be another lane's whole name
	}
}

// A Header places a batch in its lane.
type Header struct {
	Lane         Lane
	First        uint64 // the number of the first command; a lane counts from 1
	Acknowledged uint64 // the sender has the replies through this number
	Atomic       bool   // the publishes are all taken or all refused
}

// A Batch is consecutive commands of one lane.
type Batch struct {
	Header
	Count    uint64 // of commands
	Keys     []Key  // those that its commands look up; only Check finds them
	commands []byte
	ends     []byte // for each body, where it ends in bodies: 4 bytes, little-endian
	bodies   []byte
}

func (b *Batch) code(c *codec.Coder) {
	b.codeHead(c)
	c.Bytes(&b.bodies)
}

func (b *Batch) codeHead(c *codec.Coder) {
	b.Lane.Code(c)
	codec.Uint(c, &b.First, &b.Count, &b.Acknowledged)
	c.Bool(&b.Atomic)
	c.Bytes(&b.commands, &b.ends)
	if len(b.ends)%4 != 0 {
		c.Input().Fail()
	}
}

// Check decodes a batch and all its commands. What passes can be applied.
//
// With an error it still returns as much of the Header as it could read, so that the leader can end the
// lane. The Lane is either whole or zero.
func Check(s Sealed) (Batch, error) {
	b, err := s.decode()
	if err != nil {
		return Batch{Header: b.Header}, fmt.Errorf("a batch: %w", err)
	}
	if b.Bodies() > MaxBodies {
		return b, malformed("a batch has %d bodies, and at most %d fit an entry", b.Bodies(), MaxBodies)
	}
	var bodies int
	for command, err := range b.Commands() {
		if err != nil {
			return b, err
		}
		if keyed, ok := command.(interface{ AppendKeys([]Key) []Key }); ok {
			b.Keys = keyed.AppendKeys(b.Keys)
		}
		if !HasBody(command) {
			continue
		}
		// A message is always longer than its body, and a page is never empty.
		var least int64
		if p, ok := command.(*Publish); ok {
			least = int64(p.BodyBytes)
		}
		if size := len(b.Body(bodies)); int64(size) <= least {
			return b, malformed("body %d of a batch has %d bytes, and must have more than %d", bodies, size, least)
		}
		bodies++
	}
	if bodies != b.Bodies() {
		return b, malformed("a batch has %d bodies, and its commands take %d", b.Bodies(), bodies)
	}
	if left := len(b.bodies) - int(b.end(bodies-1)); left != 0 {
		return b, malformed("%d bytes are left over after a batch's last body", left)
	}
	return b, nil
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", codec.ErrMalformed, fmt.Sprintf(format, args...))
}

// Last is the number of the last command.
func (b *Batch) Last() uint64 { return b.First + b.Count - 1 }

// Bodies is the number of bodies.
func (b *Batch) Bodies() int { return len(b.ends) / 4 }

// Body returns the i-th body, or nothing if there is none or the batch is malformed.
func (b *Batch) Body(i int) []byte {
	if i >= b.Bodies() {
		return nil
	}
	start, end := b.end(i-1), b.end(i)
	if start > end || int64(end) > int64(len(b.bodies)) {
		return nil
	}
	return b.bodies[start:end:end]
}

// end is where the i-th body ends, and so where the next one starts.
func (b *Batch) end(i int) uint32 {
	if i < 0 {
		return 0
	}
	return binary.LittleEndian.Uint32(b.ends[4*i:])
}

// Commands decodes the commands in order. Each is valid until the next is yielded. An error comes last,
// with no command. A command that is yielded is known, belongs on the batch's lane, and has its body.
func (b *Batch) Commands() iter.Seq2[Command, error] {
	return func(yield func(Command, error) bool) {
		if err := b.decodeCommands(yield); err != nil {
			yield(nil, err)
		}
	}
}

func (b *Batch) decodeCommands(yield func(Command, error) bool) error {
	c := codec.Decoder(b.commands)
	in := c.Input()
	var (
		command Command
		current op
		count   uint64
		bodies  int
	)
	for in.Len() > 0 {
		count++
		// Many commands of one kind usually follow one another, and then share one allocation.
		if next := in.Uint(); command == nil || next != uint64(current) {
			if err := cmp.Or(in.Err(), b.allows(next)); err != nil {
				return commandError(count, err)
			}
			current = op(next)
			command = current.command()
		}
		command.code(c)
		if err := in.Err(); err != nil {
			return commandError(count, fmt.Errorf("%T: %w", command, err))
		}
		if current.hasBody() {
			bodies++
		}
		if bodies > b.Bodies() {
			return commandError(count, malformed("%T has no body", command))
		}
		if !yield(command, nil) {
			return nil
		}
	}
	if count != b.Count {
		return malformed("a batch has %d commands, and says that it has %d", count, b.Count)
	}
	return nil
}

// allows returns an error unless the batch may hold commands with the given op.
func (b *Batch) allows(number uint64) error {
	o, leaders := op(number), b.Lane == Lane{}
	switch {
	case number == 0 || number > uint64(lastOp):
		return fmt.Errorf("%w command %d", codec.ErrUnknown, number)
	case o.leaderOnly() && !leaders:
		return malformed("%T is on a lane, and only the leader may propose it", o.command())
	case !o.leaderOnly() && leaders:
		return malformed("%T is on no lane", o.command())
	}
	return nil
}

func commandError(position uint64, err error) error {
	return fmt.Errorf("a batch, at its command %d: %w", position, err)
}

// ByReferenceBytes is the size from which a Builder refers to a message's body, and copies it only in Seal.
const ByReferenceBytes = 256 << 10

// A Builder collects the commands of a batch. The zero value is empty.
type Builder struct {
	count        uint64
	commands     codec.Coder
	ends, bodies []byte
	parts        [][]byte // what comes before bodies, if any body is held by reference
	partsBytes   int
	shared       []byte // the body of the last AddShared
}

// Add appends a command. If it has a body, AddBody, AddMessage or AddShared must follow.
func (b *Builder) Add(command Command) {
	b.count++
	kind := command.op()
	codec.Uint(&b.commands, &kind)
	command.code(&b.commands)
}

// AddBody appends a copy of body.
func (b *Builder) AddBody(body []byte) { b.endBody(append(b.bodies, body...)) }

// AddMessage appends m as a body. If m.Body has ByReferenceBytes, it must not change before Seal.
func (b *Builder) AddMessage(m *message.Message) {
	if len(m.Body) < ByReferenceBytes {
		b.endBody(m.Append(b.bodies))
		return
	}
	before := m.AppendHead(b.bodies)
	b.parts, b.partsBytes = append(b.parts, before, m.Body), b.partsBytes+len(before)+len(m.Body)
	b.endBody(nil)
}

// AddShared appends a body that must never change, and does not copy it.
func (b *Builder) AddShared(body []byte) {
	b.parts, b.partsBytes = append(b.parts, b.bodies, body), b.partsBytes+len(b.bodies)+len(body)
	b.shared = body
	b.endBody(b.bodies[len(b.bodies):])
}

func (b *Builder) endBody(bodies []byte) {
	b.bodies = bodies
	b.ends = binary.LittleEndian.AppendUint32(b.ends, uint32(b.partsBytes+len(bodies)))
}

// Count is the number of commands so far.
func (b *Builder) Count() uint64 { return b.count }

// Bodies is the number of bodies so far.
func (b *Builder) Bodies() int { return len(b.ends) / 4 }

// Size is about the size of the batch so far.
func (b *Builder) Size() int {
	return len(b.commands.Encoded()) + len(b.ends) + b.partsBytes + len(b.bodies)
}

// Seal returns the encoded batch in memory of its own, and empties the builder.
func (b *Builder) Seal(h Header) []byte {
	parts := append(append(make([][]byte, 0, 4), b.head(h)), b.parts...)
	data := bytes.Join(append(parts, b.bodies), nil)
	b.reset()
	return data
}

// SealShared is Seal, except that a batch whose only body came from AddShared goes on sharing it.
func (b *Builder) SealShared(h Header) Sealed {
	if len(b.shared) == 0 || len(b.shared) < b.partsBytes+len(b.bodies) {
		return Sealed{Data: b.Seal(h)}
	}
	s := Sealed{Data: b.head(h), Shared: b.shared}
	b.reset()
	return s
}

// head encodes all that comes before the bodies.
func (b *Builder) head(h Header) []byte {
	batch := Batch{Header: h, Count: b.count, commands: b.commands.Encoded(), ends: b.ends}
	c := codec.Encoder(make([]byte, 0, 64+len(batch.commands)+len(batch.ends)))
	batch.codeHead(c)
	c.Count(b.partsBytes + len(b.bodies))
	return c.Encoded()
}

func (b *Builder) reset() {
	b.parts, b.partsBytes, b.shared = nil, 0, nil
	b.commands.Reset()
	b.count, b.ends, b.bodies = 0, b.ends[:0], b.bodies[:0]
}
