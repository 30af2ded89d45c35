// Package frame holds the messages between a lane's owner and a queue's leader.
//
// Any frame may be lost when a stream breaks or a leader changes. Both events make the owner attach and
// send again, and the numbers in the frames make that harmless.
package frame

import (
	"bytes"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// Version is the format of frames.
const Version = 1

// A Frame is one message about a queue. It must not change once it is sent.
type Frame interface {
	kind() kind
	code(*codec.Coder)
}

type kind uint8

const (
	kindLeading kind = iota + 1
	kindAttach
	kindCommands
	kindAnswer
	kindDeliveries
	kindPoll
	kindPolled
	kindResigned
	kindDepth
	kindCopyDepth
)

// Leading tells every node that the sender leads the queue. The highest term counts.
type Leading struct{ Term uint64 }

// Resigned tells every node that the sender no longer leads the queue in that term.
type Resigned struct{ Term uint64 }

// Depth tells every node what the queue holds, in case it loses its leader.
type Depth struct{ machine.Depth }

// CopyDepth tells what the sender's replica holds, while the queue has no leader.
type CopyDepth struct{ machine.Depth }

// Attach tells a leader where a lane stands. Its owner then sends all that is unanswered.
type Attach struct {
	Lane   entry.Lane
	From   uint64 // the first delivery that the edge lacks
	Inline bool   // the edge cannot read bodies from its own replica
}

// Commands carries an encoded batch.
type Commands struct {
	Batch    entry.Sealed
	OnlyAcks bool // so nobody waits for the answer, and the sender will not either
}

// Answer tells a lane's owner where the lane stands.
type Answer struct {
	Lane entry.Lane
	machine.Answer
	Window uint64 // if not 0, the bytes of messages that the lane should keep unanswered at most
}

// Deliveries carries those of a lane's deliveries From to Through that are still held.
type Deliveries struct {
	Lane          entry.Lane
	From, Through uint64
	Items         []Delivery
}

// A Delivery is one message for a consumer. Without a Body, the edge reads Message from its own
// replica. Without either, a stream has dropped the message meanwhile, and the edge only settles it.
type Delivery struct {
	machine.Delivery
	Body []byte
}

// Poll asks what a Get or a redeclaration would find. It is no command, so it costs no entry. It is not sent again.
type Poll struct {
	Lane   entry.Lane
	Number uint64 // counts the lane's polls
}

// Polled answers a Poll. What it does not say, only a command can tell.
type Polled struct {
	Lane   entry.Lane
	Number uint64
	Empty  bool // a Get would find nothing
	// Counted says that a redeclaration would change nothing, and would find these counts.
	Counted             bool
	Messages, Consumers uint64
}

func (*Leading) kind() kind    { return kindLeading }
func (*Attach) kind() kind     { return kindAttach }
func (*Commands) kind() kind   { return kindCommands }
func (*Answer) kind() kind     { return kindAnswer }
func (*Deliveries) kind() kind { return kindDeliveries }
func (*Poll) kind() kind       { return kindPoll }
func (*Polled) kind() kind     { return kindPolled }
func (*Resigned) kind() kind   { return kindResigned }
func (*Depth) kind() kind      { return kindDepth }
func (*CopyDepth) kind() kind  { return kindCopyDepth }

func (f *Leading) code(c *codec.Coder) { codec.Uint(c, &f.Term) }

func (f *Resigned) code(c *codec.Coder) { codec.Uint(c, &f.Term) }

func (f *Depth) code(c *codec.Coder) { f.Code(c) }

func (f *CopyDepth) code(c *codec.Coder) { f.Code(c) }

func (f *Attach) code(c *codec.Coder) {
	f.Lane.Code(c)
	codec.Uint(c, &f.From)
	c.Bool(&f.Inline)
}

func (f *Commands) code(c *codec.Coder) {
	c.Bool(&f.OnlyAcks)
	if c.Decoding() {
		c.Bulk(&f.Batch.Data)
	} else {
		c.BulkOf(f.Batch.Data, f.Batch.Shared)
	}
}

func (f *Answer) code(c *codec.Coder) {
	f.Lane.Code(c)
	codec.Uint(c, &f.Window)
	f.Code(c)
}

func (f *Deliveries) code(c *codec.Coder) {
	f.Lane.Code(c)
	codec.Uint(c, &f.From, &f.Through)
	codec.List(c, &f.Items, func(d *Delivery) {
		codec.Uint(c, &d.Number, &d.Consumer, &d.Offset)
		codec.Uint(c, &d.Message)
		entry.OptionalFlag(c, entry.TagMaybeSeen, &d.MaybeSeen)
		codec.Optional(c, entry.TagModified, &d.Modified, func() { codec.Text(c, &d.Modified) })
		codec.Optional(c, entry.TagLinkDelivery, &d.Ticket, func() { codec.Uint(c, &d.Ticket.Series, &d.Ticket.Number, &d.Ticket.Floor) })
		codec.Uint(c, &d.Failures, &d.Cost)
		c.Bulk(&d.Body)
	})
}

func (f *Poll) code(c *codec.Coder) {
	f.Lane.Code(c)
	codec.Uint(c, &f.Number)
}

func (f *Polled) code(c *codec.Coder) {
	f.Lane.Code(c)
	codec.Uint(c, &f.Number)
	c.Bool(&f.Empty)
	c.Bool(&f.Counted)
	codec.Uint(c, &f.Messages, &f.Consumers)
}

// Encode returns the frame in parts, which share its large byte strings rather than copy them.
func Encode(f Frame) [][]byte {
	c := codec.Encoder(append(make([]byte, 0, 64), Version, byte(f.kind())))
	f.code(c)
	return c.Parts()
}

// Decode is the inverse of Encode. The frame aliases data.
func Decode(data []byte) (f Frame, err error) {
	c := codec.Decoder(data)
	if version := c.Input().Byte(); version != Version {
		return nil, fmt.Errorf("a lane frame has format version %d, and this Warren reads version %d", version, Version)
	}
	switch k := kind(c.Input().Byte()); k {
	case kindLeading:
		f = new(Leading)
	case kindAttach:
		f = new(Attach)
	case kindCommands:
		f = new(Commands)
	case kindAnswer:
		f = new(Answer)
	case kindDeliveries:
		f = new(Deliveries)
	case kindPoll:
		f = new(Poll)
	case kindPolled:
		f = new(Polled)
	case kindResigned:
		f = new(Resigned)
	case kindDepth:
		f = new(Depth)
	case kindCopyDepth:
		f = new(CopyDepth)
	default:
		return nil, fmt.Errorf("a lane frame is of the unknown kind %d", k)
	}
	f.code(c)
	return f, c.Input().End()
}

// DecodeParts is Decode for a frame in parts. It copies them, unless they are Commands and their batch's bodies.
func DecodeParts(parts [][]byte) (Frame, error) {
	if len(parts) == 2 {
		if f, ok := commandsSharing(parts[0], parts[1]); ok {
			return f, nil
		}
	}
	return Decode(bytes.Join(parts, nil))
}

func commandsSharing(head, bodies []byte) (f *Commands, ok bool) {
	in := codec.NewReader(head)
	if in.Byte() != Version || kind(in.Byte()) != kindCommands {
		return nil, false
	}
	onlyAcks, size := in.Bool(), in.Uint()
	batch := entry.Sealed{Data: in.Rest(), Shared: bodies}
	if in.Err() != nil || size != uint64(batch.Len()) || !batch.WellFormed() {
		return nil, false
	}
	return &Commands{Batch: batch, OnlyAcks: onlyAcks}, true
}
