package quorum

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/work"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// noticeDelay is how long commands that nobody waits for are gathered, so that they take few entries.
	noticeDelay = 100 * time.Millisecond
	// recordInterval is how often a node looks for the record of a queue that its metadata has yet to have.
	recordInterval = 50 * time.Millisecond
)

// queuesByID sends commands that are safe to repeat, in the node's own name.
type queuesByID struct{ client *Client }

func (c *Client) byID() queuesByID { return queuesByID{c} }

// call sends a command to each of some queues, as often as it takes, and returns their results. One that is gone
// answers OK. If the command is excusable, so does a temporary queue whose node is absent, which is then listed.
func (to queuesByID) call(ctx context.Context, queues []uint64, command entry.Command, excusable bool) (results []machine.Result, excused []uint64, err error) {
	conn, calls := to.client.operator(), make([]*call, len(queues))
	for i, id := range queues {
		q, err := to.record(ctx, router.QueueID(id))
		if err != nil {
			return nil, nil, err
		}
		calls[i] = conn.start(q, command, excusable)
	}
	conn.Flush()
	results = make([]machine.Result, len(queues))
	for i, pending := range calls {
		reply, err := conn.await(ctx, pending)
		switch {
		case err == nil || errors.Is(err, errGone):
			results[i] = reply.Result
		case errors.Is(err, errExcused):
			excused = append(excused, queues[i])
		case ctx.Err() != nil || errors.Is(err, errShutdown):
			return nil, nil, err
		default: // its lane has ended, and the next one takes the command again
			again, absent, err := to.call(ctx, queues[i:i+1], command, excusable)
			if err != nil {
				return nil, nil, err
			}
			results[i], excused = again[0], append(excused, absent...)
		}
	}
	return results, excused, nil
}

// record returns nil for a queue that has been removed.
func (to queuesByID) record(ctx context.Context, id router.QueueID) (q *router.Queue, err error) {
	known := func() bool {
		view := to.client.router.View()
		q = view.QueueByID(id)
		return q != nil || view.Removed(id)
	}
	if !known() {
		err = work.Poll(ctx, recordInterval, known)
	}
	return q, err
}

// start adds a command whose reply is awaited later. q is nil if the queue is gone.
func (c *Conn) start(q *router.Queue, command entry.Command, excusable bool) *call {
	pending, err := &call{done: make(chan struct{})}, errGone
	if q != nil {
		var l *lane
		l, err = c.onLane(q, func(l *lane) {
			l.add(command)
			l.expect(waiter{conn: c, call: pending, excusable: excusable})
		})
		if err == nil && excusable && l.absent() {
			l.excuse()
		}
	}
	if err != nil {
		pending.err = err
		close(pending.done)
	}
	return pending
}

// A notice is a command that only lets some queues clean up. If it is lost, they see to that themselves.
type notice struct {
	queues  []uint64
	command entry.Command
}

// tell sends a command to each of some queues soon, at most once.
func (to queuesByID) tell(queues []uint64, command entry.Command) {
	if idle := to.client.notices.Put(notice{queues, command}); idle {
		to.client.tasks.Go(to.sendNotices)
	}
}

func (to queuesByID) sendNotices() {
	c := to.client
	for {
		select {
		case <-c.tasks.Context().Done():
			return
		case <-time.After(noticeDelay):
		}
		notices := c.notices.Take()
		if len(notices) == 0 {
			return
		}
		conn, view := c.operator(), c.router.View()
		for _, n := range notices {
			for _, id := range n.queues {
				if q := view.QueueByID(router.QueueID(id)); q != nil {
					_, _ = conn.onLane(q, func(l *lane) { l.add(n.command) })
				}
			}
		}
		conn.Flush()
	}
}
