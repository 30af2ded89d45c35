package quorum

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/router"
)

// A temporary queue ends with its node, so nobody waits for one whose node is absent. Its publishes are
// excused: they are confirmed without its answer. The lane still keeps them, since the node may only have
// stalled. So the queue either gets all that was confirmed, in order, or ends.
const (
	absenceInterval = 100 * time.Millisecond
	// A node is absent once it has been silent for absentAfter while a majority was heard within heardWithin.
	// A node that is itself cut off therefore finds nobody absent.
	absentAfter = 500 * time.Millisecond
	heardWithin = 200 * time.Millisecond

	// maxExcusedBytes bounds the excused messages that a node keeps. At the bound publishers wait, until the
	// silence has lasted for giveUpAfter. Then the queues for which most is kept are ended.
	maxExcusedBytes = 64 << 20
	giveUpAfter     = 2 * time.Second
)

// absences is what a node knows of the nodes that are absent. The zero value has none.
type absences struct {
	nodes        atomic.Pointer[map[cluster.NodeID]bool] // nil if there is none
	excusedBytes atomic.Int64
	overflowed   atomic.Bool // a publish waits because of maxExcusedBytes
}

func temporary(q *router.Queue) bool { return len(q.Replicas) == 0 }

// cover reports whether a queue is a temporary one on an absent node.
func (a *absences) cover(q *router.Queue) bool {
	nodes := a.nodes.Load()
	return nodes != nil && temporary(q) && (*nodes)[q.Home]
}

// absentNodes returns those that are absent now. One that was stays so until it is heard, member or not.
func absentNodes(before map[cluster.NodeID]bool, members []cluster.Member, peer func(cluster.NodeID) cluster.Peer) map[cluster.NodeID]bool {
	absent, heard := map[cluster.NodeID]bool{}, 0
	for _, m := range members {
		if p := peer(m.ID); p.Alive && p.Silent <= heardWithin {
			heard++
		} else if !p.Alive && p.Silent >= absentAfter {
			absent[m.ID] = true
		}
	}
	if 2*heard <= len(members) {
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
	now := absentNodes(before, c.node.Members.List(), c.node.Peers.Peer)
	overflowed := c.absences.overflowed.Swap(false)
	if !overflowed && maps.Equal(now, before) {
		return
	}
	if len(now) > 0 {
		c.absences.nodes.Store(&now)
	} else {
		c.absences.nodes.Store(nil)
	}
	lanes := slices.DeleteFunc(c.dispatcher.lanes.all(), func(l *lane) bool { return !l.absent() })
	if overflowed {
		c.giveUpLargest(lanes)
	}
	for _, l := range lanes {
		l.excuse()
	}
}

// giveUpLargest ends the queues of some lanes, until half of maxExcusedBytes is free.
func (c *Client) giveUpLargest(lanes []*lane) {
	excused := make(map[*lane]int64, len(lanes))
	for _, l := range lanes {
		l.mu.Lock()
		excused[l] = l.excused.bytes
		l.mu.Unlock()
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Compare(excused[b], excused[a]) })
	left := c.absences.excusedBytes.Load()
	for _, l := range lanes {
		if left > maxExcusedBytes/2 && excused[l] > 0 && c.node.Peers.Peer(l.queue.Home).Silent >= giveUpAfter {
			left -= excused[l]
			c.giveUp(l.queue)
			l.post(nil)
		}
	}
}

// giveUp ends a temporary queue that would otherwise go on without messages that were confirmed.
func (c *Client) giveUp(q *router.Queue) {
	c.logger.Warn("deleting a temporary queue: its node is out of reach, and the messages that wait for it cannot be kept",
		"vhost", q.Vhost, "queue", q.Name)
	c.reconciler.Remove(q.ID)
}

// endedWithNode reports whether a queue that is gone went with its node, and was not deleted.
func (c *Client) endedWithNode(q *router.Queue) bool { return c.absences.cover(q) || c.orphaned(q) }

func (l *lane) absent() bool { return l.client.absences.cover(l.queue) }

// excused sums up the messages on a lane that were confirmed without the queue's answer, and still have none.
type excused struct {
	bytes   int64
	through uint64 // the number of the last
}

// excuse lets go of the publishers and commits that wait for the lane's queue, whose node is absent.
func (l *lane) excuse() {
	a := &l.client.absences
	if a.excusedBytes.Load() >= maxExcusedBytes {
		a.overflowed.Store(true)
		l.progress.Notify()
		return
	}
	var done []waiter
	l.mu.Lock()
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool {
		if w.excusable {
			done = append(done, w)
			l.excused = excused{l.excused.bytes + w.bytes, w.number}
			a.excusedBytes.Add(w.bytes)
		}
		return w.excusable
	})
	l.uncountBatches()
	l.mu.Unlock()
	l.release(done, func(w *waiter) (accepted bool) {
		if w.call != nil {
			w.call.err = errExcused
			close(w.call.done)
		}
		return w.takers.withdraw()
	})
}

// forgetExcused follows the answer to the excused messages, or the lane's end. It needs l.mu.
func (l *lane) forgetExcused() {
	l.client.absences.excusedBytes.Add(-l.excused.bytes)
	l.excused = excused{}
}

// takers counts the queues that may yet take a message which must reach one. It is nil for a message that need
// not, and for one that has a queue which cannot be excused.
type takers struct{ left atomic.Int64 }

// withdraw counts off a queue whose node is absent or dead, and reports whether the message can do without it.
func (t *takers) withdraw() bool { return t == nil || t.left.Add(-1) > 0 }

// takersOf returns a new count for a routed message.
func (c *Client) takersOf(p *Publication) *takers {
	staysInReach := func(t router.Target) bool { return !temporary(t.Queue) || t.Queue.Home == c.dispatcher.self }
	if !p.NeedsQueue || slices.ContainsFunc(p.targets, staysInReach) {
		return nil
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
