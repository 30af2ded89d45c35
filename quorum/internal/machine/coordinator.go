package machine

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// MaxOpenIDs bounds the IDs that a coordinator has open. Enlist refuses another.
	MaxOpenIDs = 100_000

	// The wait between checks doubles, from minCheckWait or more up to maxCheckWait. A longer first wait stays as it is.
	minCheckWait = int64(100 * time.Millisecond / time.Microsecond)
	maxCheckWait = int64(time.Hour / time.Microsecond)
	// Whoever decides an ID tells its queues. The coordinator does so too if it has not heard of that in time.
	minRepeatWait = int64(2 * time.Second / time.Microsecond)
	maxRepeatWait = int64(time.Minute / time.Microsecond)
)

// A coordinator owns the verdicts on a vhost's prepared messages. It is the state of one queue of Warren's own,
// which has no messages. An ID is open there from its first Enlist until all its queues have its verdict.
//
// The first verdict is final. It is remembered as a de-duplication key is, and so for that queue's window, on disk.
type coordinator struct {
	open               map[entry.PreparedID]*OpenID // for lookup only
	soonest            ordered[*OpenID]             // the same, by when they are due; nil if there is none
	undecided, overdue int64
}

// An OpenID is what a coordinator knows of an ID.
type OpenID struct {
	ID      entry.PreparedID
	Message entry.ID // the body of an Enlist
	Queues  entry.QueueList
	Verdict entry.Verdict
	Checked bool   // its Message names a queue for checks
	Checks  uint32 // how often it has been due without a verdict
	Since   int64  // by the clock
	Due     int64  // by the queue's time
	wait    int64  // the one that ends at Due
}

func (co *coordinator) add(o *OpenID) {
	if co.open == nil {
		co.open = map[entry.PreparedID]*OpenID{}
		co.soonest = newTree(func(a, b *OpenID) bool {
			return a.Due < b.Due || a.Due == b.Due && bytes.Compare(a.ID[:], b.ID[:]) < 0
		})
	}
	co.open[o.ID] = o
	co.soonest.Set(o)
	co.tally(o, 1)
}

func (co *coordinator) remove(o *OpenID) {
	delete(co.open, o.ID)
	co.soonest.Delete(o)
	co.tally(o, -1)
	if len(co.open) == 0 {
		*co = coordinator{}
	}
}

func (co *coordinator) tally(o *OpenID, sign int64) {
	if o.Verdict != entry.Undecided {
		return
	}
	co.undecided += sign
	if o.Checks > 0 {
		co.overdue += sign
	}
}

// change replaces an open ID with a changed copy.
func (co *coordinator) change(o *OpenID, change func(*OpenID)) {
	changed := *o
	change(&changed)
	co.remove(o)
	co.add(&changed)
}

func (q *Queue) verdictOf(id entry.PreparedID) entry.Verdict {
	if o := q.coordinator.open[id]; o != nil {
		return o.Verdict
	}
	for _, v := range []entry.Verdict{entry.Commit, entry.RollBack} {
		if r, ok := q.keys.find(id.KeyOf(v)); ok && q.inWindow(r) {
			return v
		}
	}
	return entry.Undecided
}

// enlist opens an ID, or adds to its queues. Checks show the first of its messages that names a queue for them.
func (q *Queue) enlist(command *entry.Enlist, body entry.ID, size int) Reply {
	co := &q.coordinator
	if verdict := q.verdictOf(command.ID); verdict != entry.Undecided {
		return Reply{Result: verdictResult(verdict)}
	}
	o := co.open[command.ID]
	if o == nil {
		if len(co.open) >= MaxOpenIDs {
			return Reply{Result: Refused}
		}
		o = &OpenID{ID: command.ID, Since: q.toClock(q.now)}
		co.add(o)
	}
	co.change(o, func(o *OpenID) {
		queues := slices.Concat(o.Queues.IDs(), command.Queues.IDs())
		slices.Sort(queues)
		o.Queues = entry.ListQueues(slices.Compact(queues))
		if o.Message != 0 && (o.Checked || !command.Checked) {
			return
		}
		q.store.add(body, 0, size)
		if o.Message != 0 {
			q.store.release(o.Message, 1, &q.effects)
		}
		o.Message, o.Checked, o.wait, o.Due = body, command.Checked, command.CheckAfter, after(q.now, command.CheckAfter)
	})
	return Reply{}
}

func (q *Queue) resolve(command *entry.Resolve) Reply {
	o := q.coordinator.open[command.ID]
	switch {
	case o == nil && q.verdictOf(command.ID) == entry.Undecided:
		return Reply{Result: NotPrepared}
	case o == nil:
		return Reply{Result: verdictResult(q.verdictOf(command.ID))}
	case o.Verdict != entry.Undecided:
		return Reply{Result: verdictResult(o.Verdict), Queues: o.Queues}
	}
	q.coordinator.change(o, func(o *OpenID) {
		o.Verdict, o.wait, o.Due = command.Verdict, minRepeatWait, after(q.now, minRepeatWait)
	})
	q.rememberVerdict(command.ID, command.Verdict)
	return Reply{Result: verdictResult(command.Verdict), Queues: o.Queues}
}

func (q *Queue) rememberVerdict(id entry.PreparedID, v entry.Verdict) {
	q.addKey(id.KeyOf(v), entry.KeyRecord{Time: q.now, WindowOnly: true, Entered: q.index})
}

func (q *Queue) restoreVerdict(command *entry.RestoreVerdict) {
	for _, v := range []entry.Verdict{entry.Commit, entry.RollBack} {
		if id := command.IDFor(v); q.coordinator.open[id] != nil {
			q.resolve(&entry.Resolve{ID: id, Verdict: v})
			return
		}
	}
	if id := command.IDFor(entry.Commit); q.verdictOf(id) == entry.Undecided {
		q.rememberVerdict(id, entry.Commit) // the key is the command's, whichever verdict it stands for
	}
}

func (q *Queue) postpone(command *entry.Postpone) {
	o := q.coordinator.open[command.ID]
	if o == nil || o.Due != command.Due {
		return
	}
	q.coordinator.change(o, func(o *OpenID) {
		if o.Verdict == entry.Undecided {
			o.Checks++
			o.wait = max(o.wait, min(2*min(max(o.wait, minCheckWait), maxCheckWait), maxCheckWait))
		} else {
			o.wait = min(2*o.wait, maxRepeatWait)
		}
		o.Due = after(q.now, o.wait)
	})
}

func (q *Queue) delist(command *entry.Delist) {
	if o := q.coordinator.open[command.ID]; o != nil && o.Verdict != entry.Undecided {
		q.coordinator.remove(o)
		q.store.release(o.Message, 1, &q.effects)
	}
}

// OpenIDs lists the open IDs, those that are due soonest first. The list is of this moment, and may be read
// while the queue goes on. It gives each with the time, by the clock, at which it is due.
func (q *Queue) OpenIDs() iter.Seq2[OpenID, int64] {
	if q.coordinator.soonest == nil {
		return func(func(OpenID, int64) bool) {}
	}
	open, ahead := q.coordinator.soonest.Copy(), q.ahead
	return func(yield func(OpenID, int64) bool) {
		open.Ascend(&OpenID{}, func(o *OpenID) bool { return yield(*o, offsetTime(o.Due, -ahead)) })
	}
}

func (co *coordinator) code(c *codec.Coder) {
	if !c.Field(entry.TagCoordinator, len(co.open) > 0) {
		return
	}
	var open []*OpenID
	if !c.Decoding() {
		open = co.soonest.Items()
	}
	codec.List(c, &open, func(each **OpenID) {
		if c.Decoding() {
			*each = new(OpenID)
		}
		o := *each
		codec.Uint(c, &o.Message)
		codec.Uint(c, &o.Checks)
		codec.Int(c, &o.Since, &o.Due, &o.wait)
		c.Bool(&o.Checked)
		o.Queues.Code(c)
		o.Verdict.Code(c)
		o.ID.Code(c)
		if c.Decoding() {
			co.add(o)
		}
	})
}
