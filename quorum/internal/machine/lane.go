package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A lane is the queue's end of an origin's latest stream of commands.
type lane struct {
	name    entry.Lane
	ended   bool
	stalled bool         // the next command is a dead letter that found the queue full
	applied uint64       // commands so far; only the next number is taken, so none is skipped or repeated
	replies []Reply      // kept until acknowledged: a repeat must get the answer that the original got
	client  entry.Client // whose publishes come now

	consumers map[uint64]*consumer // for lookup only
	delivered uint64               // deliveries so far
	held      []held               // sorted by number
	settled   int                  // how many of held are settled and not yet removed
}

// A Result is how a command went.
type Result uint8

// The results.
const (
	OK           Result = iota
	Refused             // a publish found the queue full, or was called back
	Empty               // a get or a probe found nothing
	NotEmpty            // a delete's condition failed
	InUse               // a delete's condition failed, or another action is running
	ExclusiveUse        // a consumer is, or wants to be, the only one
	// These tell where a transaction or a prepared ID stands. With OK, it is prepared and has no verdict.
	Committed
	RolledBack
	NotPrepared // it never was, or has been forgotten
)

// A Reply is the outcome of the commands numbered First to Last. A command without one went well and
// has nothing to report.
type Reply struct {
	First, Last         uint64
	Result              Result
	Messages, Consumers uint64          // for a Mark, Messages is its entry's index; for an Act, the action's number; with NotEmpty, see delete
	WasReadAhead        bool            // some of the messages of a Purge
	Delivered           uint64          // the lane's deliveries up to this number come before the reply
	Queues              entry.QueueList // for a Resolve
}

// A LaneState is what an Answer says of the lane as a whole.
type LaneState uint8

// The states. A lane never leaves the last three.
const (
	Open    LaneState = iota
	Stalled           // the command after Applied found the queue full: send it again later
	Ended             // what it held is requeued
	Closing           // the queue has closed, and is still forwarding dead letters
	Closed            // the queue has closed
)

// An Answer is all that a lane's owner needs to know of its commands, however many earlier answers it missed.
type Answer struct {
	State    LaneState
	Applied  uint64
	Replies  []Reply
	GiveBack bool // all that the lane has read ahead
}

func (q *Queue) findLane(origin entry.Origin) (int, bool) {
	return slices.BinarySearchFunc(q.lanes, origin, func(l *lane, o entry.Origin) int {
		return cmp.Or(cmp.Compare(l.name.Node, o.Node), cmp.Compare(l.name.Queue, o.Queue))
	})
}

// lane returns the lane of exactly that name, or nil.
func (q *Queue) lane(name entry.Lane) *lane {
	if i, ok := q.findLane(name.Origin); ok && q.lanes[i].name == name {
		return q.lanes[i]
	}
	return nil
}

// openLane returns the named lane, which replaces an older one of its origin. It is nil if it is over.
func (q *Queue) openLane(name entry.Lane) *lane {
	i, ok := q.findLane(name.Origin)
	switch {
	case !ok:
		q.lanes = slices.Insert(q.lanes, i, &lane{name: name})
	case q.lanes[i].name.Before(name):
		q.endLane(q.lanes[i])
		q.lanes[i] = &lane{name: name}
	}
	l := q.lanes[i]
	q.touch(l)
	if l.name != name || l.ended {
		return nil
	}
	return l
}

func (q *Queue) touch(l *lane) {
	if touched := q.effects.Lanes; len(touched) == 0 || touched[len(touched)-1] != l.name.Origin {
		q.effects.Lanes = append(touched, l.name.Origin)
	}
}

func (q *Queue) endNamedLane(name entry.Lane) {
	if name.Queue == 0 && name.Node != 0 {
		// The lane may be new here, if the leader refused its first batch. Its sender must still learn of its end.
		if l := q.openLane(name); l != nil {
			q.endLane(l)
		}
		return
	}
	if l := q.lane(name); l != nil { // its queue is gone, and a queue's ID never comes back
		q.endLane(l)
		i, _ := q.findLane(name.Origin)
		q.lanes = slices.Delete(q.lanes, i, i+1)
	}
}

// endLane keeps the replies. The owner may not have them yet, and would take a refusal for a confirm.
func (q *Queue) endLane(l *lane) {
	l.ended = true
	q.touch(l)
	leaving := l.sortedConsumers()
	for _, c := range leaving {
		q.removeConsumer(c)
	}
	l.blameOldest()
	q.settleAll(l, func(*held) (entry.Outcome, bool) { return entry.Lost, true })
	if len(leaving) > 0 {
		q.consumersLeft()
	}
}

// applyBatch applies the commands that are new. id is the batch's first body. It decodes the other commands
// too, so that whether an entry is refused does not depend on the queue's state.
func (q *Queue) applyBatch(b *entry.Batch, id entry.ID) error {
	var l *lane
	own := b.Lane == entry.Lane{}
	if !own {
		l = q.admitBatch(b)
	}
	defer func() { q.preparing = nil }()
	number, body := b.First, 0
	for command, err := range b.Commands() {
		switch {
		case err != nil:
		case own:
			err = q.applyLeaderCommand(command, id+entry.ID(body), len(b.Body(body)))
		case l != nil && q.closed == NotClosed && number == l.applied+1:
			err = q.applyCommand(l, command, b, id, body)
		}
		if err != nil {
			return err
		}
		number++
		if entry.HasBody(command) {
			body++
		}
	}
	return nil
}

// admitBatch applies a batch's header. It returns the lane, or nil if none of the commands is to be applied.
func (q *Queue) admitBatch(b *entry.Batch) *lane {
	if q.revision == 0 {
		return nil // it has overtaken its leader's Configure, and will be sent again
	}
	if b.Lane.Generation() != q.Generation() {
		return nil // it is over, or has overtaken its leader's Revive
	}
	l := q.openLane(b.Lane)
	if l == nil {
		return nil
	}
	l.replies = sweep(l.replies, func(r Reply) bool { return r.Last <= b.Acknowledged })
	if b.Lane.Queue != 0 {
		l.applied = max(l.applied, b.Acknowledged) // Acknowledged is the greater only after ForgetSources, or a revival of either queue
	}
	if b.First > l.applied+1 || b.Last() <= l.applied {
		return nil
	}
	if !b.Atomic || q.closed != NotClosed {
		return l
	}
	if result := q.vetAtomic(b); result != OK {
		l.refuseAtomic(b, result)
		return nil
	}
	return l
}

func (q *Queue) applyCommand(l *lane, command entry.Command, b *entry.Batch, id entry.ID, body int) error {
	if q.following != nil {
		q.promoteIfUsed(command, id+entry.ID(body))
	}
	switch c := command.(type) {
	case *entry.Publish:
		if c.History.Moved && q.wouldDisplace(c) {
			q.counters.Refused++
			l.decline()
			return nil
		}
		accepted := q.publish(l, c, id+entry.ID(body), len(b.Body(body)), b.Atomic)
		l.stalled = !accepted && l.name.Queue != 0
		if l.stalled {
			return nil
		}
		if !accepted {
			l.reply(Reply{Result: Refused}, 1)
			return nil
		}
	case *entry.Decline:
		l.decline()
		return nil
	case *entry.Settle:
		q.settleRange(l, c)
	case *entry.Credit:
		q.adjust(l, c.Consumer, func(to *consumer) { to.credit += c.Bytes })
	case *entry.Prefetch:
		q.adjust(l, c.Consumer, func(to *consumer) { to.prefetch = c.Count })
	case *entry.Limit:
		q.adjust(l, c.Consumer, func(to *consumer) { to.limit = c.Deliveries })
	case *entry.Modify:
		q.modify(l, c)
	case *entry.Abandon:
		q.abandon(l, c)
	case *entry.HandOver:
		q.handOver(l, c)
	case *entry.GiveBack:
		q.giveBack(l, c)
	case *entry.Identify:
		l.client = c.Client
	case *entry.GiveWay:
		q.giveWay(c)
	case *entry.Prepare:
		q.beginTransaction(l, c)
	case *entry.Forget:
		q.forget(c)
	case *entry.Decide:
		q.decide(c)
	case *entry.Enlist:
		l.reply(q.enlist(c, id+entry.ID(body), len(b.Body(body))), 1)
		return nil
	case *entry.Postpone:
		q.postpone(c)
	case *entry.Delist:
		q.delist(c)
	case *entry.RestoreVerdict:
		q.restoreVerdict(c)
	default:
		return q.call(l, command, id+entry.ID(body))
	}
	l.applied++
	return nil
}

// call applies a command that somebody waits for, and replies. next is the first body that follows it in the log.
func (q *Queue) call(l *lane, command entry.Command, next entry.ID) error {
	q.advance()
	var r Reply
	switch c := command.(type) {
	case *entry.Consume:
		r = q.consume(l, c)
	case *entry.Cancel:
		r = q.cancel(l, c)
	case *entry.Probe:
		r = q.probe(l, c)
	case *entry.Get:
		r = q.get(l, c)
	case *entry.ReadAhead:
		r = q.readAhead(l, c)
	case *entry.Inspect:
		r = q.inspect(c)
	case *entry.Purge:
		q.purgedAt, q.past.purger = next, c.Client
		r = q.purge()
	case *entry.Delete:
		r = q.delete(c)
	case *entry.Mark:
		r = Reply{Messages: q.index}
	case *entry.Act:
		r = q.startAction(c, next)
	case *entry.Halt:
		r = q.halt(c)
	case *entry.Vote:
		r = q.vote(c)
	case *entry.Conclude:
		r = q.conclude(c)
	case *entry.Resolve:
		r = q.resolve(c)
	case *entry.Follow:
		r = q.follow(c)
	case *entry.Reconcile:
		r = q.reconcile(c)
	default:
		return unhandled(command)
	}
	l.reply(r, 1)
	return nil
}

// decline refuses the next command of a queue's lane for good, so that its message stays at its source.
func (l *lane) decline() {
	l.stalled = false
	l.reply(Reply{Result: Refused}, 1)
}

// reply answers the next count commands.
func (l *lane) reply(r Reply, count uint64) {
	r.First, r.Last = l.applied+1, l.applied+count
	l.applied = r.Last
	if n := len(l.replies); n > 0 && r.Result == Refused {
		if last := &l.replies[n-1]; last.Result == Refused && last.Last+1 == r.First {
			last.Last = r.Last
			return
		}
	}
	l.replies = append(l.replies, r)
}

// Answer returns where the named lane stands. Its replies are valid until the next Apply.
func (q *Queue) Answer(name entry.Lane) (a Answer) {
	if name.Generation() < q.Generation() {
		return Answer{State: Ended}
	}
	if i, ok := q.findLane(name.Origin); ok {
		switch l := q.lanes[i]; {
		case name.Before(l.name):
			return Answer{State: Ended}
		case l.name == name:
			a = Answer{Applied: l.applied, Replies: l.replies, GiveBack: q.wantsBuffersBack()}
			if l.ended {
				a.State = Ended
			} else if l.stalled {
				a.State = Stalled
			}
		}
	}
	if q.closed != NotClosed && a.State != Ended {
		a.State = Closed
		if q.outbox.count > 0 {
			a.State = Closing
		}
	}
	return a
}

// Wants reports whether applying the batch now would do anything. If not, a leader need not propose it.
func (q *Queue) Wants(b *entry.Batch) bool {
	a := q.Answer(b.Lane)
	if a.State == Stalled {
		for command := range b.Commands() {
			p, ok := command.(*entry.Publish)
			return !ok || !q.refuses(1, int64(p.BodyBytes))
		}
	}
	return a.State == Open && b.Last() > a.Applied
}

// Lanes lists the lanes that have not ended, and whether each has consumers, deliveries or transactions.
func (q *Queue) Lanes() iter.Seq2[entry.Lane, bool] {
	return func(yield func(entry.Lane, bool) bool) {
		for _, l := range q.lanes {
			busy := len(l.consumers) > 0 || len(l.held) > l.settled || q.transactions.has(func(t *transaction) bool { return t.lane == l.name })
			if !l.ended && !yield(l.name, busy) {
				return
			}
		}
	}
}
