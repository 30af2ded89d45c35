// Package history is the past of a queue that retains its messages: what happened to each, and how to find that.
//
// The state machine writes events to a journal, and cuts it into chunks. A chunk is the unit of expiry: the
// messages that left the queue in it stay in the log for as long as it does. The leader writes each full chunk
// to the log as a page, with hashes to search those messages by. So the past takes memory only for each chunk,
// and is replicated, shipped and repaired as messages are.
//
// The package reads no clock and no disk. A search is given a Source.
package history

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A Kind is what happened to a message. These numbers are stored: only ever add to the end.
type Kind uint8

// The kinds. The Detail of each is given beside it.
const (
	Published Kind = iota
	Rewound        // it came in as a copy from some queue's past
	Prepared
	Delivered
	Requeued     // an entry.Outcome
	Parked       // an entry.ParkReason
	Released     // by an operator, from being parked or from a wait
	DeadLettered // the reason. It stays in the queue's keeping until it is Forwarded
	Acked
	Dropped   // the reason
	Forwarded // a dead letter has reached its targets
	Unroutable
	Moved
	Discarded
	Purged
	RolledBack
	Duplicate
	Refused
	kinds
)

// Ends reports whether the message has left the queue with this event. Each message has at most one such.
func (k Kind) Ends() bool { return k >= Acked }

// Rewinds reports whether the event ends a message that had been in the queue for consumers to see.
func (k Kind) Rewinds() bool { return k.Ends() && k < RolledBack }

// Begins reports whether the event brings a message in.
func (k Kind) Begins() bool { return k <= Prepared }

// A Step is one thing that happened to a message.
type Step struct {
	Kind   Kind
	Detail uint8
	Time   int64 // by the clock, in Unix microseconds
	Client entry.Client
	Queue  uint64 // that it came from or was moved to, if any
}

// An Event is a step of some messages of one entry that have consecutive IDs.
type Event struct {
	Step
	Message entry.ID
	Count   uint64

	// Only an event that Ends has these.
	PublishedAt int64
	Bytes       uint64 // about what the messages take in the log
}

// absorb makes e stand for the next event too, if that is the same step of the next messages.
func (e *Event) absorb(next *Event) bool {
	if e.Message+entry.ID(e.Count) != next.Message || e.Step != next.Step || e.PublishedAt != next.PublishedAt {
		return false
	}
	e.Count, e.Bytes = e.Count+next.Count, e.Bytes+next.Bytes
	return true
}

// Code encodes or decodes the step.
func (s *Step) Code(c *codec.Coder) {
	codec.Enum(c, "event", &s.Kind, kinds-1)
	codec.Uint(c, &s.Detail)
	codec.Int(c, &s.Time)
	codec.Uint(c, &s.Queue)
	codec.Text(c, &s.Client.User, &s.Client.Name)
}

func (e *Event) code(c *codec.Coder) {
	e.Code(c)
	codec.Uint(c, &e.Message)
	codec.Uint(c, &e.Count, &e.Bytes)
	codec.Int(c, &e.PublishedAt)
}
