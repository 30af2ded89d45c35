package quorum

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/frame"
	"github.com/warrenmq/warren/quorum/internal/hosting"
	"github.com/warrenmq/warren/router"
)

const (
	availabilityInterval = time.Second
	// stoppedAfterChecks is how many checks in a row must find a queue without a leader, which is more than an
	// election takes. Counting checks leaves out the time for which this process stood still.
	stoppedAfterChecks = 6
	// tellEveryChecks is how often the replicas of a queue without a leader tell their depths.
	tellEveryChecks = 2
	// maxLoggedQueues is how many queues one check logs by name.
	maxLoggedQueues = 20
)

// Availability knows which durable queues are stopped: they have had no leader that this node can reach for
// five seconds. It goes by what leaders announce to every node, so it needs no replica of a queue and asks nobody.
type Availability struct {
	node       *cluster.Node
	router     *router.Router
	leaders    *Leaders
	replicas   *hosting.Replicas
	reconciler *hosting.Reconciler
	dispatcher *dispatcher
	logger     *slog.Logger

	mu        sync.Mutex
	foundIn   situation
	found     []*router.Queue // those that were leaderless in that situation
	downtimes map[router.QueueID]downtime
	checks    int // since the start
}

// A situation is all that decides which queues are leaderless. While it stays the same, no queue is looked at.
type situation struct {
	view          *router.View
	announcements uint64
	working       []cluster.NodeID
}

// A downtime is the time for which a queue has been without a leader.
type downtime struct {
	since  time.Time
	checks int
}

func (o downtime) stopped() bool { return o.checks >= stoppedAfterChecks }

func (a *Availability) working(node cluster.NodeID) bool { return isUp(a.node.Peers.Peer(node)) }

// leaderOf is 0 unless the queue has a leader that this node can reach.
func (a *Availability) leaderOf(id router.QueueID) cluster.NodeID {
	if leader := a.leaders.serving(id); leader != 0 && a.working(leader) {
		return leader
	}
	return 0
}

// Leaderless lists the durable queues that have no leader now, be it only for an election. The list must not be changed.
func (a *Availability) Leaderless() []*router.Queue {
	now := situation{view: a.router.View(), announcements: a.leaders.version()}
	for _, m := range a.node.Members.List() {
		if a.working(m.ID) {
			now.working = append(now.working, m.ID)
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.view == a.foundIn.view && now.announcements == a.foundIn.announcements && slices.Equal(now.working, a.foundIn.working) {
		return a.found
	}
	a.foundIn, a.found = now, nil
	for q := range now.view.Queues() {
		if !temporary(q) && !slices.Contains(now.working, a.leaders.serving(q.ID)) {
			a.found = append(a.found, q)
		}
	}
	return a.found
}

// StoppedSince says whether a queue is stopped, and since when this node has seen it without a leader.
func (a *Availability) StoppedSince(id router.QueueID) (since time.Time, stopped bool) {
	a.mu.Lock()
	o := a.downtimes[id]
	a.mu.Unlock()
	return o.since, o.stopped() && a.leaderOf(id) == 0
}

// Stopped lists the queues that are stopped. The list is not complete in the first seconds of a node, while a
// queue may be stopped or only electing.
func (a *Availability) Stopped() (queues []*router.Queue, complete bool) {
	leaderless := a.Leaderless()
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range leaderless {
		if a.downtimes[q.ID].stopped() {
			queues = append(queues, q)
		}
	}
	return queues, a.checks >= stoppedAfterChecks || len(leaderless) == 0 && a.reconciler.Started()
}

// SpeaksFor reports whether a durable queue counts in this node's totals.
func (a *Availability) SpeaksFor(q *router.Queue) bool { return a.speaker(q) == a.node.ID() }

// speaker is the same on nodes that reach each other: the queue's leader, or else the node with its oldest
// replica, or else the first member.
func (a *Availability) speaker(q *router.Queue) cluster.NodeID {
	if leader := a.leaderOf(q.ID); leader != 0 {
		return leader
	}
	replicas := slices.Concat(q.Replicas, q.Leaving)
	slices.SortStableFunc(replicas, func(a, b cluster.ReplicaID) int { return cmp.Compare(a.Number, b.Number) })
	for _, id := range replicas {
		if a.working(id.Node) {
			return id.Node
		}
	}
	for _, m := range a.node.Members.List() {
		if a.working(m.ID) {
			return m.ID
		}
	}
	return 0
}

// tellSpeaker sends what this node's replica of a leaderless queue holds, since the speaker's may be damaged.
func (a *Availability) tellSpeaker(q *router.Queue) {
	d, speaker := a.replicas.Durable(q.ID), a.speaker(q)
	if d == nil || speaker == 0 || speaker == a.node.ID() {
		return
	}
	if contents, known := d.Contents(); known {
		a.dispatcher.send(speaker, q.ID, &frame.CopyDepth{Depth: contents.Depth})
	}
}

// LastKnown has only the depth of a queue: that of this node's replica, or else the last that another has told.
func (a *Availability) LastKnown(q *router.Queue) Report {
	depth := a.leaders.lastKnownDepth(q.ID)
	if d := a.replicas.Durable(q.ID); d != nil {
		if contents, known := d.Contents(); known {
			depth = contents.Depth
		}
	}
	return reportOfDepth(q, depth)
}

// check runs every availabilityInterval.
func (a *Availability) check() {
	leaderless, view := a.Leaderless(), a.router.View()
	var stopped, resumed, toTell []*router.Queue
	a.mu.Lock()
	before := a.downtimes
	a.downtimes = make(map[router.QueueID]downtime, len(leaderless))
	for _, q := range leaderless {
		o := before[q.ID]
		if o.checks == 0 {
			o.since = time.Now()
		}
		o.checks++
		if o.checks == stoppedAfterChecks {
			stopped = append(stopped, q)
			a.reconciler.ReadContents(q.ID)
		}
		if o.checks%tellEveryChecks == 0 {
			toTell = append(toTell, q)
		}
		a.downtimes[q.ID] = o
	}
	for id, o := range before {
		if _, lasts := a.downtimes[id]; !lasts && o.stopped() && view.QueueByID(id) != nil {
			resumed = append(resumed, view.QueueByID(id))
		}
	}
	a.checks++
	a.mu.Unlock()

	for _, q := range toTell {
		a.tellSpeaker(q)
	}
	if a.node.Metadata.InTouch() {
		a.log(slog.LevelError, "a queue has lost its majority, and is stopped", "more queues have lost their majority, and are stopped", stopped)
	} else {
		a.log(slog.LevelWarn, "a queue has no majority that this node can reach", "more queues have no majority that this node can reach", stopped)
	}
	a.log(slog.LevelInfo, "a queue has a majority again", "more queues have a majority again", resumed)
}

// log has a line for each of the first queues, and one for the rest.
func (a *Availability) log(level slog.Level, one, more string, queues []*router.Queue) {
	ctx := context.Background()
	for _, q := range queues[:min(len(queues), maxLoggedQueues)] {
		a.logger.Log(ctx, level, one, "vhost", q.Vhost, "queue", q.Name)
	}
	if len(queues) > maxLoggedQueues {
		a.logger.Log(ctx, level, more, "count", len(queues)-maxLoggedQueues)
	}
}
