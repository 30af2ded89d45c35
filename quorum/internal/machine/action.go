package machine

import (
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

const (
	// MaxMoving bounds the messages that an action has taken and their target has yet to commit. The
	// others stay where they are meanwhile, so a full target leaves them in reach of consumers.
	MaxMoving = 2048
	// skipWork is what it costs to skip a range.
	skipWork = 4
)

// An action is an operator's latest Act. It sweeps the delayed, the retrying, the ready and then the parked
// messages, a step with each entry. In that order, it does not miss one that falls due or is parked meanwhile.
type action struct {
	entry.Act // its Messages are sorted, and are those that it has yet to find
	progress  Progress
	before    entry.ID // messages from here on came later
	sweeping  bool
	state     State      // that it is sweeping
	cursor    timedRange // it has looked at every message of that state that sorts before this
	lastChunk uint64     // of a rewind
}

// Progress is how far an action has come. When it is over, Total minus Done and Skipped counts the
// messages that it did not find: they had left the queue, or were with a consumer.
type Progress struct {
	Number     uint64 // counts the queue's actions from 1
	Verb       entry.Verb
	Target     uint64
	Started    int64
	Total      uint64
	Done       uint64
	Skipped    uint64 // put back: there was no queue to go to, no room there, or the action was halted
	Moving     uint64
	Running    bool
	Halted     bool
	TargetGone bool
	TargetFull bool // a target would have dropped other messages to take one
}

// startAction begins an action with the messages below before.
func (q *Queue) startAction(command *entry.Act, before entry.ID) Reply {
	last := q.Progress()
	if last.Running {
		return Reply{Result: InUse, Messages: last.Number}
	}
	a := &q.action
	*a = action{Act: *command, before: before, sweeping: true}
	a.Messages = slices.Compact(slices.Sorted(slices.Values(command.Messages)))
	a.Ready = a.Ready && a.Verb != entry.Wake
	a.enter(Delayed)
	if a.Verb == entry.Wake && a.Parked {
		// An unused queue may be there only for what it has parked. What is released must not go with it at once.
		q.lastUsed, q.deserted = q.now, false
	}
	a.progress = Progress{Number: last.Number + 1, Started: q.toClock(q.now), Total: uint64(len(a.Messages))}
	if a.All {
		a.progress.Total = 0
		for state, count := range q.Counts() {
			if a.covers(State(state)) {
				a.progress.Total += count
			}
		}
	}
	if a.Verb == entry.Rewind {
		q.startRewind()
	}
	return Reply{Messages: a.progress.Number}
}

func (a *action) covers(s State) bool {
	return s == Ready && a.Ready || s == Delayed && a.Delayed || s == Retrying && a.Retrying || s == Parked && a.Parked
}

func (a *action) enter(s State) {
	a.state, a.cursor = s, timedRange{messageRange: messageRange{priority: topPriority}}
}

func (a *action) stop() { a.sweeping, a.Messages = false, nil }

func (q *Queue) halt(command *entry.Halt) Reply {
	a := &q.action
	if a.progress.Number != command.Action || !a.sweeping && (!q.parks() || q.outbox.inTransit() == 0) {
		return Reply{}
	}
	a.stop()
	a.progress.Halted = true
	if q.parks() {
		q.recallUnaddressed()
	}
	return Reply{}
}

// recallUnaddressed puts back the replayed messages that have no target yet. They count as addressed, which
// voids an Address that was made for the list as it was.
func (q *Queue) recallUnaddressed() {
	o := &q.outbox
	for _, r := range o.unaddressed {
		if r.Verb == 0 {
			continue
		}
		o.addressed += uint64(r.count)
		for i := range entry.ID(r.count) {
			q.releaseOutgoing(Outgoing{Message: r.Message + i, Verb: r.Verb}, false)
		}
	}
	o.unaddressed = sweep(o.unaddressed, func(r outgoingRange) bool { return r.Verb != 0 })
}

// Recalls reports whether the messages that an action has on their way to the target are to come back. The
// target may have any of them already, so the leader asks it to decline each number on the lane.
func (q *Queue) Recalls(target uint64) bool {
	a, o := &q.action, &q.outbox
	if o.inTransit() == 0 || !q.parks() || !a.progress.Halted && (!a.Verb.HasTarget() || !a.progress.TargetFull) {
		return false
	}
	i, ok := o.findRoute(target)
	return ok && slices.ContainsFunc(o.routes[i].pending, func(out Outgoing) bool { return out.Verb != 0 })
}

// meetFullTarget notes that a message was refused. A move or rewind ends there, while a replay may have other targets.
func (a *action) meetFullTarget() {
	if a.progress.Halted {
		return // it was called back
	}
	a.progress.TargetFull = true
	if a.Verb.HasTarget() {
		a.stop()
	}
}

func (a *action) loseTarget() {
	a.stop()
	a.progress.TargetGone = true
}

// canAct reports whether the action has a step to take that waits for no other queue. Messages that have been
// read ahead count as ready, so it waits for those to come back.
func (q *Queue) canAct() bool {
	a := &q.action
	return a.sweeping && !a.feeds() && len(q.outbox.moving) < MaxMoving && (!a.covers(Ready) || q.buffered.ready == 0)
}

// act takes the action's next step.
func (q *Queue) act() {
	a := &q.action
	for q.canAct() && q.work > 0 {
		t, skip, count := q.nextChosen()
		switch {
		case count > 0:
			q.take(t, skip, count)
		case q.work <= 0:
		case a.state == Delayed:
			a.enter(Retrying)
		case a.state == Retrying:
			a.enter(Ready)
		case a.state == Ready && a.Parked:
			a.enter(Parked)
		default:
			a.stop()
		}
		if !a.All && len(a.Messages) == 0 {
			a.stop()
		}
	}
}

// nextChosen moves the cursor on to a range in which, after skip others, count messages are to be taken.
func (q *Queue) nextChosen() (t timedRange, skip, count uint16) {
	a := &q.action
	if !a.covers(a.state) {
		return t, 0, 0
	}
	q.ranges(a.state).Ascend(a.cursor, func(next timedRange) bool {
		t = next
		skip, count = a.choose(t.messageRange)
		if count == 0 {
			q.work -= skipWork
			a.pass(t)
		}
		return count == 0 && q.work > 0
	})
	return t, skip, count
}

func (a *action) choose(r messageRange) (skip, count uint16) {
	if r.id >= a.before {
		return 0, 0
	}
	if a.All {
		return 0, r.count
	}
	if i, _ := slices.BinarySearch(a.Messages, r.id); i < len(a.Messages) && a.Messages[i] < r.id+entry.ID(r.count) {
		return uint16(a.Messages[i] - r.id), 1
	}
	return 0, 0
}

// pass puts the cursor right behind the last message of t, so that it stays there however t is split.
func (a *action) pass(t timedRange) {
	a.cursor = t
	_, a.cursor.messageRange = t.split(t.count - 1)
	a.cursor.id++
}

// take applies the action's verb to some messages of a range, and leaves the others where they are.
func (q *Queue) take(t timedRange, skip, count uint16) {
	a := &q.action
	moves := a.Verb == entry.Move || a.Verb == entry.Replay
	if moves {
		count = min(count, uint16(MaxMoving-len(q.outbox.moving)))
	}
	q.spend(t.messageRange)
	q.remove(t)
	ahead, rest := t.split(skip)
	chosen, behind := rest.split(count)
	q.put(timedRange{ahead, t.due})
	q.put(timedRange{behind, t.due})
	t.messageRange = chosen
	a.pass(t)
	if i, ok := slices.BinarySearch(a.Messages, t.id); ok {
		a.Messages = slices.Delete(a.Messages, i, i+1)
	}
	if moves {
		q.moveToOutbox(t)
		return
	}
	a.progress.Done += uint64(count)
	if a.Verb == entry.Wake {
		q.note(t.messageRange, history.Step{Kind: history.Released, Client: a.Client})
	}
	switch {
	case a.Verb == entry.Wake && a.state == Parked:
		q.releaseParked(t.messageRange)
	case a.Verb == entry.Wake:
		q.wake(t)
	default:
		q.counters.Discarded += uint64(count)
		q.finish(t.messageRange, history.Step{Kind: history.Discarded, Client: a.Client})
	}
}

// remove takes a range out of those that are ready, delayed, retrying or parked.
func (q *Queue) remove(t timedRange) {
	switch t.state() {
	case Ready:
		q.dequeue(t.messageRange)
	case Parked:
		q.unpark(t)
	default:
		q.undelay(t)
	}
}

// put is the inverse of remove.
func (q *Queue) put(t timedRange) {
	switch state := t.state(); {
	case t.count == 0:
	case state == Ready:
		q.enqueue(t.messageRange)
	case state == Parked:
		q.park(t)
	default:
		q.delay(t)
	}
}

// moveToOutbox hands messages to the outbox. Those that are replayed wait there for the leader to read
// which queue dead-lettered them.
func (q *Queue) moveToOutbox(t timedRange) {
	a, o := &q.action, &q.outbox
	o.count += uint64(t.count)
	if a.Verb == entry.Replay {
		o.unaddressed = append(o.unaddressed, outgoingRange{Outgoing{Message: t.id, Verb: a.Verb}, t.count})
	}
	for rest := t.messageRange; rest.count > 0; {
		t.messageRange, rest = rest.split(1)
		o.addMoving(t)
		if a.Verb == entry.Move {
			o.post(a.Target, Outgoing{Message: t.id, Verb: a.Verb})
		}
	}
}

func (o *outbox) addMoving(t timedRange) {
	if o.moving == nil {
		o.moving = map[entry.ID]timedRange{}
	}
	o.moving[t.id] = t
}

// endMove releases a message that its target has committed. Any other is put back.
func (q *Queue) endMove(t timedRange, arrived bool) {
	a := &q.action
	delete(q.outbox.moving, t.id)
	if len(q.outbox.moving) == 0 {
		q.outbox.moving = nil
	}
	if arrived {
		a.progress.Done++
		q.counters.Moved++
		q.finish(t.messageRange, history.Step{Kind: history.Moved, Client: a.Client, Queue: a.Target})
		return
	}
	a.progress.Skipped++
	if t.isParkedLetter() {
		q.parked.unexamined++ // it was away while the leader may have looked
	}
	if q.closed == NotClosed {
		q.put(t)
		return
	}
	q.counters.Purged++
	q.finish(t.messageRange, history.Step{Kind: history.Purged})
}

// Progress describes the latest action. Its Number is 0 if there has been none.
func (q *Queue) Progress() Progress {
	p := q.action.progress
	p.Verb, p.Target, p.Moving = q.action.Verb, q.action.Target, uint64(q.outbox.inTransit())
	p.Running = q.action.sweeping || p.Moving > 0
	return p
}
