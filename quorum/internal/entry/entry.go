// Package entry is the format of a queue's log: entries, the batches in them, and their commands.
//
//	entry = version, time, batch...
//	batch = lane, first, count, acknowledged, atomic, commands, ends of the bodies, bodies
//
// A lane builds a batch once. The leader only puts batches behind a time stamp, and every replica
// stores those bytes, so a body is never encoded again. Bodies lie apart from the commands: the state
// machine reads only commands, and a reader finds one body without reading any.
//
// The format grows in three ways, none of which changes what is stored already or needs a new Version:
//
//   - A new command takes the next op.
//   - A new value of an enum goes last, and becomes the bound that its codec.Enum checks.
//   - A new field is a codec.Optional in its record's code method, and its zero value must mean what
//     happened before it existed. Entries and the state machine's snapshots share records, so their tags
//     come from one series, which is in tags.go.
//
// An entry never changes its meaning, since replicas replay their logs from different points. So where the
// state machine comes to treat old commands in a new way, it does so only under a higher Settings.Rules.
//
// A node that lacks the addition refuses it by its number, so it may be proposed only once the cluster's
// feature level says that every node has it.
package entry

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
)

// Version is the format of entries, and of the batches and commands in them.
const Version = 1

// MaxBodies is the most bodies that an entry may hold: a position must fit an ID.
const MaxBodies = 1<<16 - 1

// ErrNoBody means that the entry has no such body, or that it was trimmed away.
var ErrNoBody = errors.New("the entry does not hold that message")

// An ID names a body by its entry's index and its position there. It is the same on every replica,
// wherever that keeps the entry.
type ID uint64

// MakeID joins an index and a position.
func MakeID(index uint64, position int) ID { return ID(index<<16 | uint64(position)) }

// Index is the entry's index in the queue's log.
func (id ID) Index() uint64 { return uint64(id >> 16) }

// Position counts the entry's bodies, across its batches, from 0.
func (id ID) Position() int { return int(id & 0xFFFF) }

// An Entry is a decoded log entry. It aliases the bytes that it came from.
type Entry struct {
	Time    int64 // the leader's stamp, in Unix microseconds
	Batches []Batch
	Size    int // encoded
}

// Encode makes an entry of encoded batches. With none, it only moves the queue's time on.
func Encode(time int64, batches ...[]byte) []byte {
	parts := make([][]byte, 1, 1+len(batches))
	parts[0] = codec.AppendInt([]byte{Version}, time)
	return bytes.Join(append(parts, batches...), nil)
}

// Decode points e at data. It reuses e's memory.
func (e *Entry) Decode(data []byte) error {
	c := codec.Decoder(data)
	if version := c.Input().Byte(); version != Version {
		return fmt.Errorf("a queue's log entry has format version %d, and this Warren reads version %d", version, Version)
	}
	codec.Int(c, &e.Time)
	e.Size, e.Batches = len(data), e.Batches[:0]
	for c.Input().Len() > 0 {
		e.Batches = append(e.Batches, Batch{})
		e.Batches[len(e.Batches)-1].code(c)
	}
	if err := c.Input().Err(); err != nil {
		return fmt.Errorf("a queue's log entry: %w", err)
	}
	return nil
}

// Bodies is the number of positions in the entry.
func (e *Entry) Bodies() (n int) {
	for i := range e.Batches {
		n += e.Batches[i].Bodies()
	}
	return n
}

// Body returns the body at a position.
func (e *Entry) Body(position int) ([]byte, error) {
	for i := range e.Batches {
		b := &e.Batches[i]
		if position < b.Bodies() {
			if body := b.Body(position); len(body) > 0 {
				return body, nil
			}
			break
		}
		position -= b.Bodies()
	}
	return nil, ErrNoBody
}

// Trim returns an entry that has no commands and only the bodies whose bits are set in mask, each at
// its old position. Data that is no entry is returned as it is.
func Trim(data, mask []byte) []byte {
	var e Entry
	if e.Decode(data) != nil {
		return data
	}
	var kept Builder
	for position := range min(e.Bodies(), 8*len(mask)) {
		if body, err := e.Body(position); err == nil && mask[position/8]>>(position%8)&1 != 0 {
			for kept.Bodies() < position {
				kept.AddBody(nil)
			}
			kept.AddBody(body)
		}
	}
	return Encode(e.Time, kept.Seal(Header{}))
}
