package history

import (
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A Journal is a list of events, packed to about five bytes each. The zero value is empty.
//
// It only grows, so a copy of the struct can be read while the original is added to.
type Journal struct {
	packed  []byte
	clients []entry.Client // those that packed refers to, by their position plus one
	names   int            // the bytes of those
	base    base
	last    Event // not packed yet, since the next may continue it; its Count is 0 in an empty journal

	numbers map[entry.Client]uint64 // the inverse of clients, for Add alone
}

// A base is what the next event is packed as a difference from. Messages that come in are far ahead of those
// that are delivered, so each sort has its own.
type base struct {
	next              [2]entry.ID
	time, publishedAt int64
}

func (b *base) nextOf(k Kind) *entry.ID {
	if k.Begins() {
		return &b.next[0]
	}
	return &b.next[1]
}

// A packed event is a byte with its kind and these flags, and then varints: its Message, its Time, what the flags
// announce, and for an end its PublishedAt and Bytes.
const (
	hasCount  = 1 << 5
	hasClient = 1 << 6
	hasDetail = 1 << 7 // and its Queue

	kindMask = hasCount - 1
)

// Add appends an event.
func (j *Journal) Add(e *Event) {
	if j.last.Count > 0 {
		if j.last.absorb(e) {
			return
		}
		j.pack(&j.last)
	}
	j.last = *e
}

func (j *Journal) pack(e *Event) {
	head, next := len(j.packed), j.base.nextOf(e.Kind)
	out := codec.AppendInt(append(j.packed, byte(e.Kind)), int64(e.Message-*next), e.Time-j.base.time)
	*next, j.base.time = e.Message+entry.ID(e.Count), e.Time
	if e.Count > 1 {
		out[head] |= hasCount
		out = codec.AppendUint(out, e.Count)
	}
	if e.Client != (entry.Client{}) {
		out[head] |= hasClient
		out = codec.AppendUint(out, j.numberOf(e.Client))
	}
	if e.Detail != 0 || e.Queue != 0 {
		out[head] |= hasDetail
		out = codec.AppendUint(out, uint64(e.Detail), e.Queue)
	}
	if e.Kind.Ends() {
		out = codec.AppendUint(codec.AppendInt(out, e.PublishedAt-j.base.publishedAt), e.Bytes)
		j.base.publishedAt = e.PublishedAt
	}
	j.packed = out
}

func (j *Journal) numberOf(client entry.Client) uint64 {
	if j.numbers == nil {
		j.numbers = map[entry.Client]uint64{}
		for i, known := range j.clients {
			j.numbers[known] = uint64(i + 1)
		}
	}
	if j.numbers[client] == 0 {
		j.clients, j.names = append(j.clients, client), j.names+len(client.User)+len(client.Name)
		j.numbers[client] = uint64(len(j.clients))
	}
	return j.numbers[client]
}

// Size is about the number of bytes that the journal takes.
func (j *Journal) Size() int { return len(j.packed) + j.names }

// Close frees what only Add needs.
func (j *Journal) Close() { j.packed, j.numbers = slices.Clone(j.packed), nil }

// Scan calls each with the events in order. An event is valid only during the call.
func (j *Journal) Scan(each func(*Event)) error {
	var from base
	var e Event
	for in := codec.NewReader(j.packed); in.Len() > 0; {
		j.unpack(in, &from, &e)
		if err := in.Err(); err != nil {
			return fmt.Errorf("a journal of events: %w", err)
		}
		each(&e)
	}
	if j.last.Count > 0 {
		e = j.last
		each(&e)
	}
	return nil
}

func (j *Journal) unpack(in *codec.Reader, from *base, e *Event) {
	head := in.Byte()
	*e = Event{Step: Step{Kind: Kind(head & kindMask)}, Count: 1}
	if e.Kind >= kinds {
		in.FailUnknown("event", uint64(e.Kind))
	}
	next := from.nextOf(e.Kind)
	e.Message, e.Time = *next+entry.ID(in.Int()), from.time+in.Int()
	if head&hasCount != 0 {
		e.Count = in.Uint()
	}
	if head&hasClient != 0 {
		if i := in.Uint() - 1; i < uint64(len(j.clients)) {
			e.Client = j.clients[i]
		} else {
			in.Fail()
		}
	}
	if head&hasDetail != 0 {
		e.Detail, e.Queue = uint8(in.Uint()), in.Uint()
	}
	if e.Kind.Ends() {
		e.PublishedAt, e.Bytes = from.publishedAt+in.Int(), in.Uint()
		from.publishedAt = e.PublishedAt
	}
	if e.Count == 0 || e.Count > math.MaxUint16 {
		in.Fail()
	}
	*next, from.time = e.Message+entry.ID(e.Count), e.Time
}

// Code encodes or decodes the journal. A decoded one aliases the input.
func (j *Journal) Code(c *codec.Coder) {
	c.Bytes(&j.packed)
	codec.List(c, &j.clients, func(who *entry.Client) {
		codec.Text(c, &who.User, &who.Name)
		if c.Decoding() {
			j.names += len(who.User) + len(who.Name)
		}
	})
	codec.Uint(c, &j.base.next[0], &j.base.next[1])
	codec.Int(c, &j.base.time, &j.base.publishedAt)
	j.last.code(c)
	if c.Decoding() && j.last.Count > math.MaxUint16 {
		c.Input().Fail()
	}
}
