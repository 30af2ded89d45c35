package quorum

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// A Rewind chooses messages that a queue retains, to be put in again.
type Rewind struct {
	// It takes those that came into the queue from Since to Until, both included, to the millisecond. A zero Until is no end.
	Since, Until time.Time
	MessageID    string        // or "" for any
	Target       *router.Queue // or nil for the queue itself
}

func (r *Rewind) selection(q *router.Queue) (s entry.Selection, err error) {
	s = entry.Selection{Since: r.Since.Truncate(time.Millisecond).UnixMicro(), Until: math.MaxInt64, MessageID: r.MessageID}
	if !r.Until.IsZero() {
		s.Until = r.Until.Truncate(time.Millisecond).Add(time.Millisecond).UnixMicro() - 1
	}
	var why string
	switch {
	case !q.Retains():
		why = "it retains nothing; give it x-retain, or the policy key retain"
	case r.Target != nil && r.Target.Coordinates():
		why = "its target keeps decisions, and takes no messages"
	case s.Until < s.Since:
		why = "until is before since"
	case len(r.MessageID) > math.MaxUint8:
		why = "a message_id has at most 255 bytes"
	default:
		return s, nil
	}
	return s, fault.Errorf(fault.PreconditionFailed, "cannot rewind %s: %s", q, why)
}

// A RewindCount is what a rewind takes.
type RewindCount struct{ Messages, Bytes uint64 }

// CountRewind is the dry run of Rewind. It counts all that the queue had settled before the call.
func (c *Conn) CountRewind(ctx context.Context, q *router.Queue, r Rewind) (RewindCount, error) {
	selection, err := r.selection(q)
	if err != nil {
		return RewindCount{}, err
	}
	return c.countSelected(ctx, q, selection)
}

func (c *Conn) countSelected(ctx context.Context, q *router.Queue, selection entry.Selection) (RewindCount, error) {
	if _, err := c.mark(ctx, q); err != nil {
		return RewindCount{}, err
	}
	answer, err := c.client.browser.ask(ctx, q, replica.Question{Count: &selection})
	return RewindCount{answer.Total, answer.Bytes}, err
}

// Rewind starts an action, as Act does, that appends copies of settled messages to one queue: in the order in
// which they were published, and flagged as redelivered. They push nothing out of a full target, as with VerbMove.
func (c *Conn) Rewind(ctx context.Context, q *router.Queue, r Rewind) (number uint64, count RewindCount, err error) {
	selection, err := r.selection(q)
	if err == nil {
		count, err = c.countSelected(ctx, q, selection)
	}
	if err != nil {
		return 0, count, err
	}
	number, err = c.act(ctx, q, &entry.Act{Verb: entry.Rewind, Target: uint64(cmp.Or(r.Target, q).ID), Past: selection, Expected: count.Messages})
	return number, count, err
}
