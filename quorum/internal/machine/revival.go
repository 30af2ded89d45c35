package machine

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// revival is what a queue keeps of the last time that it went on from one replica.
type revival struct {
	generation uint64
	// The messages that came before this one may have been delivered in entries that are lost.
	seenBefore entry.ID
}

// Generation counts the queue's revivals.
func (q *Queue) Generation() uint64 { return q.revival.generation }

// revive ends the nodes' lanes, whose owners may be ahead of this log. A lane that carries dead letters goes on
// under a new name: its source repeats the same letters under the same numbers, and says where to skip to.
// next is the first body that follows in the log.
func (q *Queue) revive(command *entry.Revive, next entry.ID) {
	if command.Generation == q.revival.generation {
		return
	}
	q.revival = revival{command.Generation, next}
	q.lastUsed = q.now // nobody could use it while it was stopped
	for _, l := range q.lanes {
		if l.name.Queue != 0 {
			l.name = entry.SourceLane(l.name.Queue, l.name.Incarnation, command.Generation)
		} else if !l.ended {
			q.endLane(l)
		}
	}
}

func (q *Queue) maybeSeenBeforeRevival(id entry.ID) bool {
	return id < q.revival.seenBefore && !q.settings.Stream
}

func (r *revival) code(c *codec.Coder) {
	codec.Optional(c, entry.TagRevival, r, func() {
		codec.Uint(c, &r.generation)
		codec.Uint(c, &r.seenBefore)
	})
}
