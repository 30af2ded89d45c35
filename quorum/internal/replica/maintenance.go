package replica

import (
	"time"

	"github.com/warrenmq/warren/cluster"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
	"github.com/warrenmq/warren/router"
)

const (
	// tickSpacing keeps a queue whose timers fall due all the time from writing an entry for each.
	tickSpacing = 4 * time.Millisecond
	// maxSleep bounds how long a queue with a timer takes to notice a step of the cluster's clock.
	maxSleep = time.Minute
	// removalPause leaves it to the client that deleted a queue to remove its record, so that it has
	// the reply before the queue is gone.
	removalPause = time.Second
)

// maintenance is the state behind the commands that a leader proposes by itself.
type maintenance struct {
	maintenanceAt uint64 // the proposal that carried the latest of them
	closedAt      time.Time
	removing      bool
	losses        []entry.Lose
}

// ownBatch returns the leader's own commands that are due, or else whether an empty entry is. It
// proposes none while earlier ones are uncommitted, since the state would ask for the same again.
func (l *leader) ownBatch(committed uint64) (batch []byte, tick bool) {
	view := l.host.View()
	record := view.QueueByID(l.id)
	if committed < l.maintenanceAt || record == nil {
		return nil, false
	}
	var b entry.Builder
	for i := range l.losses {
		b.Add(&l.losses[i])
	}
	l.losses = nil
	l.mu.Lock()
	if l.proposed == 0 || l.queue.SettingsPrecede(record.Revision, entry.CurrentRules) {
		b.Add(&entry.Configure{Revision: record.Revision, Settings: settingsOf(record)})
	}
	// Before its first commit the state machine may be behind the log, and no lane's batch may get ahead of this.
	if l.proposed == 0 && l.generation > 0 || l.queue.Generation() != l.generation {
		b.Add(&entry.Revive{Generation: l.generation})
	}
	if committed > 0 {
		l.promoteIfDue(&b, record.Vhost)
		l.endLanes(&b, view)
		l.noteForwarded(&b, view)
		if seal, page, ok := l.queue.FullPage(); ok {
			b.Add(&seal)
			b.AddBody(page)
		}
	}
	deadline, timed := l.queue.Deadline()
	closed, forwarding := l.queue.Closed(), l.queue.Forwarding()
	rewind, rewinding := l.queue.Rewinding()
	l.mu.Unlock()

	if committed > 0 && rewinding {
		l.feedRewind(&b, rewind)
	} else {
		l.rewinder.reset()
	}

	if committed > 0 && record.Type == router.Stream {
		l.seekReaders(&b)
	}
	// Parked dead letters that have a route now go ahead of later ones.
	rerouted := committed > 0 && l.rerouteParked(&b, view, record)
	if committed > 0 && forwarding > 0 && !rerouted {
		l.addressDeadLetters(&b, view, record)
	}
	if closed != machine.NotClosed && forwarding == 0 {
		l.removeRecord(closed)
	}
	if b.Count() > 0 {
		return b.Seal(entry.Header{}), false
	}
	return nil, timed && l.proposed == committed && l.due(deadline)
}

// due reports whether it is time for the entry that a deadline asks for, or asks for a turn then.
func (l *leader) due(deadline int64) bool {
	reading := readClock(l.host)
	if l.clockStepped(reading) {
		return true
	}
	now := reading.time
	wait := time.Duration(min(deadline-now.UnixMicro(), maxSleep.Microseconds())) * time.Microsecond
	wait = max(wait, min(tickSpacing, tickSpacing-now.Sub(l.stamp.time)))
	if wait > 0 {
		l.wakeIn(wait)
	}
	return wait <= 0
}

// endLanes ends the lanes whose owners are gone, or were refused. A lane that holds nothing harms nobody, and is left
// open for a node that is only silent: its publishers then lose nothing however long that lasts.
func (l *leader) endLanes(b *entry.Builder, view *router.View) {
	for _, c := range l.clients {
		if c.refused && l.queue.Answer(c.lane).State < machine.Ended {
			b.Add(&entry.EndLane{Lane: c.lane})
		}
	}
	for lane, busy := range l.queue.Lanes() {
		gone := view.Removed(router.QueueID(lane.Queue))
		if lane.Queue == 0 {
			peer := l.host.Peer(cluster.NodeID(lane.Node))
			gone = busy && (peer.Incarnation > lane.Incarnation || peer.Banned || peer.Silent >= Grace)
			if busy && !gone && !peer.Alive {
				l.wakeIn(Grace - peer.Silent) // nothing else watches a node that is no longer a member
			}
		}
		if gone {
			b.Add(&entry.EndLane{Lane: lane})
		}
	}
}

func (l *leader) removeRecord(closed machine.Closure) {
	if l.closedAt.IsZero() {
		l.closedAt = time.Now()
	}
	if wait := removalPause - time.Since(l.closedAt); closed == machine.Deleted && wait > 0 {
		l.wakeIn(wait)
	} else if !l.removing {
		l.removing = true
		l.host.Remove(l.id)
	}
}

func settingsOf(q *router.Queue) entry.Settings {
	s := &q.Settings
	microseconds := func(d time.Duration) int64 {
		if d < 0 {
			return entry.Unlimited
		}
		return d.Microseconds()
	}
	overflow := entry.DropHead
	switch s.Overflow {
	case router.RejectPublish:
		overflow = entry.RejectPublish
	case router.RejectPublishDLX:
		overflow = entry.RejectPublishDLX
	}
	var retention entry.Retention
	if q.Retains() {
		retention = entry.Retention{Age: s.Retain.Microseconds(), Bytes: s.RetainBytes}
	}
	return entry.Settings{
		Stream: q.Type == router.Stream, AutoDelete: q.AutoDelete, SingleActiveConsumer: s.SingleActiveConsumer, DeadLetter: s.DeadLetter,
		MessageTTL: microseconds(s.MessageTTL), Expires: microseconds(s.Expires), MaxAge: microseconds(s.MaxAge),
		MaxLength: s.MaxLength, MaxLengthBytes: s.MaxLengthBytes, DeliveryLimit: s.DeliveryLimit, PageBytes: s.SegmentBytes,
		Overflow: overflow, MaxPriority: s.MaxPriority, DefaultPriority: s.DefaultPriority,
		RetryReturned: s.Retry.OnReturned, RetryFailed: s.Retry.OnFailed, RetryExponential: s.Retry.Exponential,
		RetryMin: microseconds(s.Retry.Min), RetryMax: microseconds(s.Retry.Max),
		DeduplicationWindow: max(s.DeduplicationWindow.Microseconds(), 0), DeduplicateWhileQueued: s.DeduplicateWhileQueued,
		Rules: entry.CurrentRules, DeliveryLimitIsDefault: s.DeliveryLimitIsDefault, DeadLetterAtMostOnce: s.DeadLetterAtMostOnce,
		Retention: retention,
	}
}
