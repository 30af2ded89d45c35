package standby

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/standbyformat"
	"github.com/warrenmq/warren/quorum"
	"github.com/warrenmq/warren/router"
)

var (
	errNotDeclared  = errors.New("it has not been declared here")
	errStoppedHere  = errors.New("it has no leader here")
	errStoppedThere = errors.New("it has no leader at the first site")
)

// A queueCopy is one of the first site's queues, in one generation, with the queue here that copies it.
type queueCopy struct {
	name  string
	since time.Time          // the start of the round in which it was first seen
	head  standbyformat.Head // the latest; without a leader it keeps the generation of the one before
	local *router.Queue      // nil if there is none
	// failure is why it has not been copied in this round.
	failure      error
	failingSince time.Time

	copier    *quorum.Copier // nil before the queue is claimed, and after any failure to write to it
	claimed   bool           // ever
	cursor    standbyformat.Cursor
	reached   uint64
	remaining uint64
	readIn    uint64 // the round, or 0
	complete  bool   // the queue has been told to drop the copies of an earlier generation
	// deferred has fates that wait for messages to arrive in other queues. No further ones are asked for meanwhile.
	deferred *standbyformat.Changes
}

// continues reports whether the cursor still holds for both queues.
func (c *queueCopy) continues(head standbyformat.Head, local *router.Queue) bool {
	return (head.Index == 0 || head.Generation == c.head.Generation) && local != nil && c.local != nil &&
		local.ID == c.local.ID && local.Revival.Generation == c.local.Revival.Generation
}

func (c *queueCopy) begin(head standbyformat.Head, local *router.Queue, ledHere bool) {
	if head.Index == 0 {
		head.Generation, head.Messages = c.head.Generation, c.head.Messages
	}
	c.head, c.local, c.failure = head, local, nil
	switch {
	case local == nil:
		c.failure = errNotDeclared
	case !ledHere:
		c.failure = errStoppedHere
	case head.Index == 0:
		c.failure = errStoppedThere
	}
}

func (c *queueCopy) needsClaim() bool { return c.failure == nil && c.copier == nil }

// claim finds out where the queue here stands.
func (c *queueCopy) claim(ctx context.Context, queues *quorum.Client, f quorum.Following) {
	c.copier, c.cursor, c.failure = queues.Follow(ctx, c.local, f)
	c.claimed, c.reached, c.deferred = true, 0, nil
	c.fail(c.failure)
}

func (c *queueCopy) fail(err error) {
	if err != nil {
		c.copier, c.failure, c.deferred = nil, err, nil
	}
}

func (c *queueCopy) needsRead() bool {
	lacksFates := c.deferred == nil && (c.cursor.Index < c.head.Index || c.cursor.Recheck != 0)
	return c.failure == nil && (c.reached < c.head.Index || lacksFates)
}

func (c *queueCopy) query(withMessages, hold bool) standbyformat.Query {
	return standbyformat.Query{
		Queue: c.head.Queue, Generation: c.head.Generation, From: c.cursor, WithMessages: withMessages, WithFates: c.deferred == nil, Hold: hold,
	}
}

// store commits the changes here, but for fates that must wait.
func (c *queueCopy) store(ctx context.Context, changes *standbyformat.Changes, maxMessageBytes int) {
	if c.failure = c.check(changes, maxMessageBytes); c.failure != nil {
		return
	}
	var fates []standbyformat.Fate
	var index uint64
	switch {
	case changes.Forwarded:
		c.deferred = &standbyformat.Changes{Fates: changes.Fates, Next: changes.Next}
	case c.deferred == nil:
		fates, index = changes.Fates, resumable(changes.Next)
	}
	err := c.copier.Add(ctx, changes)
	if err == nil && (len(changes.Messages) > 0 || len(fates) > 0) {
		err = c.copier.Reconcile(ctx, fates, index, false)
	}
	if c.fail(err); err == nil {
		c.cursor, c.reached, c.remaining = changes.Next, changes.Reached, changes.Remaining
	}
}

func (c *queueCopy) check(changes *standbyformat.Changes, maxMessageBytes int) error {
	if changes.Error != "" {
		return fmt.Errorf("the first site says: %.300s", changes.Error)
	}
	if err := changes.Check(c.cursor); err != nil {
		return err
	}
	for _, each := range changes.Messages {
		if err := each.Message.CheckSize(maxMessageBytes); err != nil {
			return err
		}
	}
	return nil
}

// resumable is the index from which another attempt could go on, or 0 in the middle of a check of all messages.
func resumable(c standbyformat.Cursor) uint64 {
	if c.Recheck != 0 {
		return 0
	}
	return c.Index
}

func (c *queueCopy) canRelease() bool {
	return c.deferred != nil && !errors.Is(c.failure, errStoppedHere)
}

// release applies the deferred fates.
func (c *queueCopy) release(ctx context.Context) {
	changes := c.deferred
	c.deferred = nil
	if len(changes.Fates) > 0 {
		c.fail(c.copier.Reconcile(ctx, changes.Fates, resumable(changes.Next), false))
	}
}

// canComplete reports whether the messages of an earlier generation are here again, in this queue or any other, or acked.
func (c *queueCopy) canComplete(through time.Time) bool {
	return !c.complete && c.failure == nil && !through.Before(c.since)
}

// dropEarlierCopies drops those.
func (c *queueCopy) dropEarlierCopies(ctx context.Context) {
	c.fail(c.copier.Reconcile(ctx, nil, 0, true))
	c.complete = c.failure == nil
}

// missing counts the messages that are known to be at the first site and not here.
func (c *queueCopy) missing() uint64 {
	if c.cursor.Through == 0 && c.reached == 0 && (c.claimed || c.local == nil) {
		return c.head.Messages
	}
	return c.remaining
}
