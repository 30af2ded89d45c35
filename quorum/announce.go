package quorum

import (
	"errors"
	"sync/atomic"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/router"
)

// announce sends a decision to the queues of its ID. When all have it, it tells the coordinator so.
//
// done is nil unless a client waits. That does not wait for a temporary queue whose node is absent, so if there
// is any temporary queue, it is left to the coordinator's own repeat to see that all have the decision.
func (c *Conn) announce(coordinator *router.Queue, decision entry.Decide, queues entry.QueueList, done func()) error {
	ids, view := queues.IDs(), c.client.router.View()
	complete := true
	answers := &countdown{finish: func() {
		if complete {
			c.client.byID().tell([]uint64{uint64(coordinator.ID)}, &entry.Delist{ID: decision.ID})
		}
		if done != nil {
			done()
		}
	}}
	answers.left.Store(int64(len(ids)) + 1)
	for _, id := range ids {
		q := view.QueueByID(router.QueueID(id))
		if q == nil {
			complete = complete && view.Removed(router.QueueID(id))
			answers.count(1)
			continue
		}
		excusable := done != nil && temporary(q)
		complete = complete && !excusable
		w := waiter{conn: c, confirmer: answers, excusable: excusable}
		if !excusable { // or its loss would count as that of a confirmed message
			w.bytes = waiterBytes
		}
		if done == nil && !c.client.lane(q).hasCapacity() { // repeats must not pile up for a queue that cannot answer
			complete = false
			answers.count(1)
			continue
		}
		l, err := c.onLane(q, func(l *lane) {
			l.add(&decision)
			l.expect(w)
		})
		switch {
		case errors.Is(err, errGone):
			answers.count(1)
		case err != nil:
			return err
		case excusable && l.absent():
			l.excuse()
		}
	}
	answers.count(1)
	return nil
}

// A countdown is a Confirmer that calls finish after the last of some answers.
type countdown struct {
	left   atomic.Int64
	finish func()
}

func (d *countdown) Confirm(tags []uint64, _ bool) { d.count(len(tags)) }

func (d *countdown) count(answers int) {
	if d.left.Add(int64(-answers)) == 0 {
		d.finish()
	}
}
