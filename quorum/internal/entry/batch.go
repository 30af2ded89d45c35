package entry

import (
	"bytes"
	"encoding/binary"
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
func (l *Lane) Code(c *codec.Coder) { codec.Uint(c, &l.Node, &l.Queue, &l.Incarnation, &l.Epoch) }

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
}

// Check decodes a batch and all its commands. What passes can be applied.
func Check(data []byte) (b Batch, err error) {
	c := codec.Decoder(data)
	b.code(c)
	var count uint64
	var bodies int
	for command, err := range b.Commands() {
		if err != nil {
			return b, err
		}
		if count++; !HasBody(command) {
			continue
		}
		// A message is always longer than its body, and a page is never empty.
		var least int64
		if p, ok := command.(*Publish); ok {
			least = int64(p.BodyBytes)
		}
		if bodies == b.Bodies() || int64(len(b.Body(bodies))) <= least {
			return b, codec.ErrMalformed
		}
		bodies++
	}
	if count != b.Count || 4*bodies != len(b.ends) || bodies > MaxBodies || c.Input().Len() > 0 {
		return b, codec.ErrMalformed
	}
	return b, c.Input().Err()
}

// Last is the number of the last command.
func (b *Batch) Last() uint64 { return b.First + b.Count - 1 }

// Bodies is the number of bodies.
func (b *Batch) Bodies() int { return len(b.ends) / 4 }

// Body returns the i-th body, or nothing if the batch is malformed.
func (b *Batch) Body(i int) []byte {
	var start uint32
	if i > 0 {
		start = binary.LittleEndian.Uint32(b.ends[4*i-4:])
	}
	end := binary.LittleEndian.Uint32(b.ends[4*i:])
	if start > end || int64(end) > int64(len(b.bodies)) {
		return nil
	}
	return b.bodies[start:end:end]
}

// Commands decodes the commands in order. Each is valid until the next is yielded.
func (b *Batch) Commands() iter.Seq2[Command, error] {
	return func(yield func(Command, error) bool) {
		c := codec.Decoder(b.commands)
		var command Command
		for in := c.Input(); in.Len() > 0; {
			// Commands come in long runs of one kind, which then share one allocation.
			if next := op(in.Byte()); command == nil || command.op() != next {
				command = next.command()
			}
			if command == nil {
				in.Fail()
			} else {
				command.code(c)
			}
			if !yield(command, in.Err()) {
				return
			}
		}
	}
}

// BorrowBytes is the size from which a Builder refers to a message's body, and copies it only in Seal.
const BorrowBytes = 256 << 10

// A Builder gathers the commands of a batch. The zero value is empty.
type Builder struct {
	count        uint64
	commands     codec.Coder
	ends, bodies []byte
	earlier      [][]byte // what comes before bodies, if any was borrowed
	earlierBytes int
}

// Add appends a command. If it has a body, AddBody or AddMessage must follow.
func (b *Builder) Add(command Command) {
	b.count++
	kind := command.op()
	codec.Uint(&b.commands, &kind)
	command.code(&b.commands)
}

// AddBody appends a copy of body.
func (b *Builder) AddBody(body []byte) { b.endBody(append(b.bodies, body...)) }

// AddMessage appends m as a body. If m.Body has BorrowBytes, it must not change before Seal.
func (b *Builder) AddMessage(m *message.Message) {
	if len(m.Body) < BorrowBytes {
		b.endBody(m.Append(b.bodies))
		return
	}
	before := m.AppendHead(b.bodies)
	b.earlier, b.earlierBytes = append(b.earlier, before, m.Body), b.earlierBytes+len(before)+len(m.Body)
	b.endBody(nil)
}

func (b *Builder) endBody(bodies []byte) {
	b.bodies = bodies
	b.ends = binary.LittleEndian.AppendUint32(b.ends, uint32(b.earlierBytes+len(bodies)))
}

// Count is the number of commands so far.
func (b *Builder) Count() uint64 { return b.count }

// Bodies is the number of bodies so far.
func (b *Builder) Bodies() int { return len(b.ends) / 4 }

// Size is about the size of the batch so far.
func (b *Builder) Size() int {
	return len(b.commands.Encoded()) + len(b.ends) + b.earlierBytes + len(b.bodies)
}

// Seal returns the encoded batch in memory of its own, and empties the builder.
func (b *Builder) Seal(h Header) []byte {
	batch := Batch{Header: h, Count: b.count, commands: b.commands.Encoded(), ends: b.ends}
	head := codec.Encoder(make([]byte, 0, 64+len(batch.commands)+len(batch.ends)))
	batch.codeHead(head)
	head.Count(b.earlierBytes + len(b.bodies))
	parts := append(append(make([][]byte, 0, 4), head.Encoded()), b.earlier...)
	data := bytes.Join(append(parts, b.bodies), nil)
	b.earlier, b.earlierBytes = nil, 0
	b.commands.Reset()
	b.count, b.ends, b.bodies = 0, b.ends[:0], b.bodies[:0]
	return data
}
