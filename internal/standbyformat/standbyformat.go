// Package standbyformat is what a standby and the site that it follows send each other over the HTTP API, in CBOR.
//
// The standby asks for the Heads of a vhost's queues, and then for the Changes of those that have moved. It says each
// time where it stands, so the first site stores nothing about it.
//
// Invariant: a key keeps its meaning for good, since the two sites are upgraded at different times.
package standbyformat

import (
	"errors"
	"io"
	"iter"

	"github.com/fxamacker/cbor/v2"

	"github.com/warrenmq/warren/internal/backupformat"
)

const (
	// MaxQueries is the most that one request may hold.
	MaxQueries = 1024
	// An answer to queries takes no further queue after AnswerBytes. Up to ReadsAtOnce may each overshoot by a message.
	AnswerBytes = 8 << 20
	ReadsAtOnce = 4
)

// Heads say where a vhost stands. All that was confirmed before they were asked for is within them.
type Heads struct {
	// Tag differs if anything else does. If the standby has named it, the rest is left out.
	Tag uint64 `cbor:"1,keyasint"`
	// Site tells the vhost from one of the same name in another cluster, or that has been deleted.
	Site uint64 `cbor:"2,keyasint,omitempty"`
	// Definitions is their Version.
	Definitions uint64 `cbor:"3,keyasint,omitempty"`
	Queues      []Head `cbor:"4,keyasint,omitempty"`
}

// A Head is where a queue's log ends. Index is 0 while the queue has no leader.
type Head struct {
	_                                  struct{} `cbor:",toarray"`
	Queue, Generation, Index, Messages uint64
}

// Definitions are those of a vhost, and of the users with permissions in it.
type Definitions struct {
	Version uint64      `cbor:"1,keyasint"`
	File    []byte      `cbor:"2,keyasint"`
	Queues  []QueueName `cbor:"3,keyasint,omitempty"`
}

// A QueueName is what the definitions call the queue of a Head.
type QueueName struct {
	_     struct{} `cbor:",toarray"`
	Queue uint64
	Name  []byte
}

// A Cursor is where a standby stands in a queue. A message's number is its ID, or in a stream its offset plus one.
type Cursor struct {
	Through uint64 `cbor:"1,keyasint,omitempty"` // it has been offered the messages up to this number
	Read    uint64 `cbor:"2,keyasint,omitempty"` // the index of the log as of which it last read
	Index   uint64 `cbor:"3,keyasint,omitempty"` // it has had the fates that were decided up to this index
	Recheck uint64 `cbor:"4,keyasint,omitempty"` // unless this is 0, it lacks earlier fates of the messages from this number on
}

// A Query asks for the Changes of one queue.
type Query struct {
	Queue        uint64 `cbor:"1,keyasint"`
	Generation   uint64 `cbor:"2,keyasint,omitempty"`
	From         Cursor `cbor:"3,keyasint"`
	WithMessages bool   `cbor:"4,keyasint,omitempty"`
	WithFates    bool   `cbor:"5,keyasint,omitempty"`
	// Hold has the queue keep its copies of what it forwards for a moment, as far as that does not slow it down.
	Hold bool `cbor:"6,keyasint,omitempty"`
}

// Changes are what a standby lacks of a queue, or the first part of that.
type Changes struct {
	Queue uint64 `cbor:"1,keyasint"`
	// Error says why the queue could not be read. The rest is then left out.
	Error    string `cbor:"2,keyasint,omitempty"`
	Next     Cursor `cbor:"3,keyasint"`
	Messages []Copy `cbor:"4,keyasint,omitempty"`
	Fates    []Fate `cbor:"5,keyasint,omitempty"`
	// Reached is the index up to which all messages have now been offered, and Remaining counts the later ones.
	Reached     uint64 `cbor:"6,keyasint,omitempty"`
	Remaining   uint64 `cbor:"7,keyasint,omitempty"`
	FirstOffset uint64 `cbor:"8,keyasint,omitempty"` // of a stream
	// Targets are the queues that this one has dead-lettered or moved messages to. Forwarded says that a fate may be of
	// such a message, and Escaped that one may have gone there since the last read, before it was offered.
	Targets   []uint64 `cbor:"9,keyasint,omitempty"`
	Forwarded bool     `cbor:"10,keyasint,omitempty"`
	Escaped   bool     `cbor:"11,keyasint,omitempty"`
}

// A Copy is a message with its number, and the time in Unix microseconds at which its queue took it.
type Copy struct {
	_         struct{} `cbor:",toarray"`
	Number    uint64
	Published int64
	Message   *backupformat.Message
}

// A Fate is what has become of the messages from First to Last. If they are neither gone nor parked, they are in line.
type Fate struct {
	First  uint64 `cbor:"1,keyasint"`
	Last   uint64 `cbor:"2,keyasint"`
	Gone   bool   `cbor:"3,keyasint,omitempty"`
	Parked string `cbor:"4,keyasint,omitempty"` // these two are as in a backup
	Died   string `cbor:"5,keyasint,omitempty"`
}

// Check refuses changes that are out of order, or have a message that could not be stored.
func (c *Changes) Check(from Cursor) error {
	last := from.Through
	for _, each := range c.Messages {
		if each.Message == nil || each.Number <= last || each.Number > c.Next.Through {
			return errors.New("its messages are out of order")
		}
		if err := each.Message.CheckFormat(); err != nil {
			return err
		}
		last = each.Number
	}
	for _, f := range c.Fates {
		if f.Last < f.First {
			return errors.New("a range of its messages ends before it begins")
		}
	}
	return nil
}

// decoding refuses a key of a later release: to drop it could change a message in silence. The options are constant.
var decoding, _ = cbor.DecOptions{ExtraReturnErrors: cbor.ExtraDecErrorUnknownField, MaxArrayElements: 1 << 18}.DecMode()

// An Item is anything that is sent by itself, or in a sequence.
type Item interface {
	Heads | Definitions | Query | Changes
}

// Write appends an item to a sequence.
func Write[T Item](w io.Writer, item *T) error { return cbor.NewEncoder(w).Encode(item) }

// ReadOne reads the first item of a sequence.
func ReadOne[T Item](r io.Reader) (*T, error) {
	item := new(T)
	return item, decoding.NewDecoder(r).Decode(item)
}

// Read yields the items of a sequence, and then an error unless it ends cleanly.
func Read[T Item](r io.Reader) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for decoder := decoding.NewDecoder(r); ; {
			item := new(T)
			err := decoder.Decode(item)
			if errors.Is(err, io.EOF) || !yield(item, err) || err != nil {
				return
			}
		}
	}
}
