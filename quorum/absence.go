package quorum

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/replica"
	"github.com/warrenmq/warren/router"
)

// A temporary queue ends with its node, so nobody waits for one whose node is absent. Its publishes are
// excused: they are confirmed without its answer. The lane still keeps them, since the node may only have
// stalled, and spills them as the queue itself would. So the queue either gets all that was confirmed, in
// order, or ends.
const (
	absenceInterval = 100 * time.Millisecond
	// A node is absent once it has been silent for absentAfter while most voters were heard within heardWithin.
	// A node that is itself cut off therefore finds nobody absent.
	absentAfter = 500 * time.Millisecond
	heardWithin = 200 * time.Millisecond

	// The metadata's leader removes the queues of a node that has been silent for replica.Grace. If only this
	// node has lost touch, that does not happen. It then ends a queue itself once it keeps maxExcusedBytes for it.
	maxExcusedBytes = 64 << 20
	// excusedBatchBytes is where a batch of excused messages is sealed, since an open one counts toward no bound.
	excusedBatchBytes = 4 << 10
)

var errKeptTooLong = fmt.Errorf("more than %d MiB wait for a node that has been silent for %s", maxExcusedBytes>>20, replica.Grace)

// absences is what a node knows of the nodes that are absent. The zero value has none.
type absences struct {
	nodes atomic.Pointer[map[cluster.NodeID]bool] // nil if there is none
}

func temporary(q *router.Queue) bool { return len(q.Replicas) == 0 }

// cover reports whether a queue is a temporary one on an absent node.
func (a *absences) cover(q *router.Queue) bool {
	nodes := a.nodes.Load()
	return nodes != nil && temporary(q) && (*nodes)[q.Home]
}

// absentNodes returns those that are absent now. One that was stays so until it is heard, member or not.
func absentNodes(before map[cluster.NodeID]bool, members, voters []cluster.Member, peer func(cluster.NodeID) cluster.Peer) map[cluster.NodeID]bool {
	absent, heard := map[cluster.NodeID]bool{}, 0
	for _, m := range members {
		if p := peer(m.ID); !p.Alive && p.Silent >= absentAfter {
			absent[m.ID] = true
		}
	}
	for _, m := range voters {
		if p := peer(m.ID); p.Alive && p.Silent <= heardWithin {
			heard++
		}
	}
	if 2*heard <= len(voters) {
		clear(absent)
	}
	for id := range before {
		if !peer(id).Alive {
			absent[id] = true
		}
	}
	return absent
}

// checkAbsences runs every absenceInterval.
func (c *Client) checkAbsences() {
	var before map[cluster.NodeID]bool
	if nodes := c.absences.nodes.Load(); nodes != nil {
		before = *nodes
	}
	now := absentNodes(before, c.node.Members.List(), c.node.Members.Voters(), c.node.Peers.Peer)
	if maps.Equal(now, before) {
		return
	}
	if len(now) > 0 {
		c.absences.nodes.Store(&now)
	} else {
		c.absences.nodes.Store(nil)
	}
	for _, l := range c.dispatcher.lanes.all() {
		if l.absent() {
			c.tasks.Go(l.excuse)
		}
	}
}

func (l *lane) absent() bool { return l.client.absences.cover(l.queue) }

// excuse lets go of the publishers and commits that wait for the lane's queue, whose node is absent. It may
// wait for the disk.
func (l *lane) excuse() {
	var done []waiter
	l.mu.Lock()
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool {
		if w.excusable {
			done = append(done, w)
		}
		if w.excusable && w.bytes > 0 {
			l.lastExcused = w.number
		}
		return w.excusable
	})
	if l.open != nil && l.open.Size() >= excusedBatchBytes {
		l.seal(false)
	}
	l.mu.Unlock()
	l.release(done, func(w *waiter) (accepted bool) {
		if w.call != nil {
			w.call.err = errExcused
			close(w.call.done)
		}
		return w.takers.withdraw()
	})
	if kept := l.spillBatches(); kept > maxExcusedBytes && l.client.node.Peers.Peer(l.queue.Home).Silent >= replica.Grace {
		l.giveUp(errKeptTooLong)
	}
}

// giveUp ends a temporary queue that would otherwise go on without messages that were confirmed.
func (l *lane) giveUp(cause error) {
	if already := l.givenUp.Swap(true); !already {
		l.client.logger.Warn("deleting a temporary queue, as messages that were confirmed while its node was out of reach cannot be kept",
			"vhost", l.queue.Vhost, "queue", l.queue.Name, "error", cause)
	}
	l.client.reconciler.Remove(l.queue.ID)
}

// takers counts the queues that may yet take a message which must reach one. It is nil for a message that need not.
type takers struct{ left atomic.Int64 }

// soleTaker stands for the count of every message that has one queue, which spares those an allocation.
var soleTaker = new(takers)

// withdraw counts off a queue that is gone or whose node is absent, and reports whether the message can do without it.
func (t *takers) withdraw() bool { return t == nil || t != soleTaker && t.left.Add(-1) > 0 }

// takersOf returns a new count for a routed message.
func takersOf(p *Publication) *takers {
	switch {
	case !p.NeedsQueue:
		return nil
	case len(p.targets) == 1:
		return soleTaker
	}
	t := new(takers)
	t.left.Store(int64(len(p.targets)))
	return t
}

// OutOfReach reports whether a routed message has queues, and all are temporary ones on absent nodes.
func (c *Conn) OutOfReach(p *Publication) bool {
	inReach := func(t router.Target) bool { return !c.client.absences.cover(t.Queue) }
	return len(p.targets) > 0 && !slices.ContainsFunc(p.targets, inReach)
}
