package quorum

import (
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const depthInterval = 5 * time.Second

// A depthTeller tells every node the depths of the queues that this one leads, so that a queue's messages stay
// in the totals even when all its replicas are down. It is silent about a queue that has a replica on every node.
type depthTeller struct {
	members    *cluster.Members
	router     *router.Router
	dispatcher *dispatcher
	told       map[router.QueueID]toldDepth
}

type toldDepth struct {
	applied uint64
	depth   machine.Depth
}

// tell runs every depthInterval, and sends only what has changed.
func (t *depthTeller) tell() {
	view, members, before := t.router.View(), len(t.members.List()), t.told
	t.told = make(map[router.QueueID]toldDepth, len(before))
	for _, id := range t.dispatcher.replicas.Queues() {
		d := t.dispatcher.replicas.Durable(id)
		if d == nil || d.Term() == 0 {
			continue
		}
		if q := view.QueueByID(id); q == nil || len(q.Replicas) >= members {
			continue
		}
		last, toldBefore := before[id]
		if applied := d.Applied(); applied != last.applied {
			contents, known := d.Contents()
			if !known {
				continue
			}
			if !toldBefore || contents.Depth != last.depth {
				t.dispatcher.broadcast(id, &frame.Depth{Depth: contents.Depth})
			}
			last = toldDepth{applied, contents.Depth}
		}
		t.told[id] = last
	}
}

func reportOfDepth(q *router.Queue, d machine.Depth) Report {
	if q.Type == router.Stream { // what its readers hold is still in the stream, and would count twice
		d.Unacked = 0
	}
	return Report{
		Queue: q.ID, Ready: d.Ready, Unacked: d.Unacked, Delayed: d.Delayed, Prepared: d.Prepared,
		Parked: d.Parked(), ParkedFor: byReason[entry.ParkReason](d.ParkedFor[:]), ReadyBytes: d.ReadyBytes, StoredBytes: d.StoredBytes,
	}
}
