package machine

import "github.com/warrenmq/warren/quorum/internal/entry"

// A rewind is an action that sends copies of settled messages to a queue, which may be this one. Only the leader
// reads the past, so it finds the messages and feeds them to the action through the log. From there they go
// as moved messages do, and so arrive once and in order whichever node leads.

// feeds reports whether the action is a rewind that has not been given its last message.
func (a *action) feeds() bool { return a.sweeping && a.Verb == entry.Rewind }

// startRewind limits the action to the messages that have been settled so far.
func (q *Queue) startRewind() {
	a, p := &q.action, &q.past
	if n := len(p.chunks); n > 0 {
		p.close(p.chunks[n-1])
	}
	a.lastChunk, a.progress.Total = p.made, a.Expected
}

// A Rewind is where a rewind stands.
type Rewind struct {
	Action    uint64
	Selection entry.Selection
	LastChunk uint64   // it takes no message that ended in a later one
	After     entry.ID // the last that it has been given
	Room      int
}

// Rewinding returns the rewind that has yet to be given messages, if there is one.
func (q *Queue) Rewinding() (Rewind, bool) {
	a := &q.action
	return Rewind{a.progress.Number, a.Past, a.lastChunk, a.cursor.id, MaxMoving - q.outbox.rewinding}, a.feeds()
}

func (q *Queue) feed(command *entry.Feed) {
	a, o := &q.action, &q.outbox
	if !a.feeds() || a.progress.Number != command.Action || a.cursor.id != command.After {
		return
	}
	if len(command.Messages) == 0 {
		a.stop()
	}
	for _, m := range command.Messages {
		a.cursor.id = m.Message
		if !q.keepsSettled(m.Message) { // it has given way since the leader found it
			a.progress.Skipped++
			continue
		}
		o.count, o.rewinding = o.count+1, o.rewinding+1
		o.post(a.Target, Outgoing{Message: m.Message, Verb: entry.Rewind, size: m.Bytes})
	}
	a.progress.Total = max(a.progress.Total, a.progress.Done+a.progress.Skipped+uint64(o.rewinding))
}

// endRewind notes that a copy has reached its target, or never will. Its original stays in the past either way.
func (q *Queue) endRewind(arrived bool) {
	q.outbox.rewinding--
	if arrived {
		q.action.progress.Done++
		q.counters.Rewound++
	} else {
		q.action.progress.Skipped++
	}
}

// isRewound reports whether a listed message is a copy from the past, whose original has left the queue.
func (o *outbox) isRewound(item Item) bool {
	_, moving := o.moving[item.Message]
	return item.State == Forwarding && !item.Dead && !moving
}

// rewindReferences keeps the messages that are on their way, since the past may have to give way meanwhile.
func (o *outbox) rewindReferences() (refs []Reference) {
	for _, r := range o.routes {
		for _, out := range r.pending {
			if out.Verb == entry.Rewind {
				refs = append(refs, wholeEntry(out.Message, uint64(out.size)))
			}
		}
	}
	return refs
}
