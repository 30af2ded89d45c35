package quorum

import (
	"github.com/warrenmq/warren/internal/fault"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// A lane belongs to one generation of its queue. When the queue is revived, nobody knows which of the lane's
// commands the survivor has, or which of its deliveries are still held. So the lane ends, as after a long silence.

func errRevived(q *router.Queue) error {
	return fault.Errorf(fault.Unavailable, "%s had lost its majority, and has been revived from one copy", q)
}

// superseded reports whether the lane's queue has been revived since the lane was made.
func (l *lane) superseded() bool {
	q := l.client.router.View().QueueByID(l.queue.ID)
	return q != nil && q.Revival.Generation > l.name.Generation()
}

// localReplica is this node's replica of the queue, or nil. One of another generation does not count, since it
// may have other messages at the same indexes.
func (l *lane) localReplica() *replica.Replica {
	if r := l.client.dispatcher.replicas.Get(l.queue.ID); r != nil && r.Generation() == l.name.Generation() {
		return r
	}
	return nil
}

// endSupersededLanes is told of the queues whose records have changed. It does not block.
func (c *Client) endSupersededLanes(changed []router.QueueID) {
	for _, id := range changed {
		if l := c.dispatcher.lanes.get(id); l != nil && l.superseded() {
			l.post(&frame.Answer{Lane: l.name, Answer: machine.Answer{State: machine.Ended}})
		}
	}
}

// mayBelieveAnswers ends a lane that is superseded. A node that is out of touch first waits until it can tell: its
// side of a partition may hold the old majority of a queue that the other side has revived, and what that majority
// commits must not be confirmed. A queue is stopped for longer before its revival than a node counts as in touch.
func (l *lane) mayBelieveAnswers() bool {
	if temporary(l.queue) {
		return true
	}
	if metadata := l.client.node.Metadata; !metadata.InTouch() && metadata.AwaitLease(l.client.tasks.Context()) != nil {
		return false
	}
	if l.superseded() {
		l.end()
		return false
	}
	return true
}
