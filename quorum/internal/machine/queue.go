// Package machine is a queue's state machine: committed entries go in, and the state that comes out
// says what there is to answer, deliver and forward.
//
// It reads nothing but its log. Time is the stamp of the entry, and no map's order shapes anything, so
// the same log gives the same state on every replica. It holds references to messages, never bodies.
//
// Invariant: a stored message is in exactly one place: prepared, ready, delayed, waiting for a retry, parked, held
// by a lane or a transaction, on its way to another queue, purged and about to be released, or retained.
package machine

import (
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// stepWork bounds the maintenance that one entry does, in messages touched. Deadline asks for another
// entry while any is left, so expiring, trimming or purging millions never holds the queue up.
const (
	stepWork  = 200_000
	rangeWork = 32 // what handling a range costs, beside its messages
)

// A Queue is one replica's state. It is not safe for concurrent use.
type Queue struct {
	settings entry.Settings
	revision uint64 // the metadata index of settings; 0 before the first Configure
	now      int64  // never goes back
	ahead    int64  // how far now is ahead of the clock, or if negative behind it: see clock.go
	lastUsed int64  // for x-expires
	deserted bool   // auto-delete is due, and waits for what the queue keeps aside
	closed   Closure
	counters Counters
	revival  revival

	store    store
	ready    ready
	buffered buffered
	delayed  waiting // published with a delay
	retrying waiting // returned, and backing off
	parked   parked
	purged   []*rangeSet
	purgedAt entry.ID // the latest purge came before this message
	action   action
	outbox   outbox
	keys     keys
	stream   stream
	tickets  tickets
	order    keyOrder
	past     past
	outbound outboundLinks
	inbound  inboundLinks

	prepared     prepared
	transactions transactions
	coordinator  coordinator

	following *following // nil unless it is a standby's copy
	changes   *changeLog // nil unless a standby reads it

	lanes     []*lane // sorted by origin
	consumers consumerSet
	workLimit int   // stepWork, except in tests
	failure   error // of Apply

	// These last only for one Apply.
	index        uint64
	entryBytes   uint64
	preparing    *transaction // for the rest of a batch
	arrival      arrival      // kept here so that it is not allocated
	arriving     messageRange // the latest publishes, not yet in ready
	arrivedBytes int64
	retold       entry.ID // while it is admitted: its story from a backup already tells that it died or was parked
	holdsKeyPage bool
	work         int
	effects      Effects
}

// A Closure is why a queue has closed for good.
type Closure uint8

// The closures.
const (
	NotClosed Closure = iota
	Deleted           // by a client, which goes on to remove its record
	Abandoned         // auto-delete or x-expires
)

// Effects tell the shell where to look after an entry. They are valid until the next Apply.
type Effects struct {
	Lanes    []entry.Origin // that have a new answer or new deliveries; may repeat
	Freed    []uint64       // entries that nothing refers to any more
	KeyPages []entry.ID     // the pages of keys among those
	GaveWay  bool           // the past has been cut to free disk space, which takes a snapshot
}

// New returns an empty queue. Its log must start with a Configure.
func New() *Queue {
	return &Queue{
		ready: newReady(), delayed: newWaiting(), retrying: newWaiting(), parked: parked{ranges: newRangeSet()},
		consumers: newConsumerSet(), workLimit: stepWork,
	}
}

// Apply applies one committed entry. An error means that the entry is malformed, or holds something that
// only a later version knows. A part of it may have been applied, so from then on the queue takes no entry
// and gives no snapshot: either would let this replica differ from the others for good.
func (q *Queue) Apply(index uint64, e *entry.Entry) (Effects, error) {
	if q.failure != nil {
		return Effects{}, q.failure
	}
	q.index, q.entryBytes, q.work = index, uint64(e.Size), q.workLimit
	q.followClock(e.Time)
	q.effects = Effects{Lanes: q.effects.Lanes[:0], Freed: q.effects.Freed[:0]}
	q.store.open(index, e)
	if q.following == nil {
		q.expire()
		q.wakeDue() // after expire, so that a waiting consumer gets a delayed message whose TTL is 0
	}
	q.endOverdueIsolations()

	id := entry.MakeID(index, 0)
	for i := range e.Batches {
		b := &e.Batches[i]
		if err := q.applyBatch(b, id); err != nil {
			q.failure = fmt.Errorf("the queue has stopped at entry %d: %w", index, err)
			return Effects{}, err
		}
		id += entry.ID(b.Bodies())
	}

	q.flushArrivals()
	q.act()
	q.advance()
	q.releasePurged()
	if deadline := q.idleDeadline(); deadline <= q.now {
		q.close(Abandoned)
	}
	if q.settings.Stream {
		q.stream.applied(index, e)
		q.retain()
	}
	q.trimPast(e)
	q.store.close(index, &q.effects)
	q.order.forgetKeys(q.effects.Freed)
	if q.holdsKeyPage { // the store knows only of messages, and has found none
		q.effects.Freed = slices.DeleteFunc(q.effects.Freed, func(freed uint64) bool { return freed == index })
	}
	q.keys.recalled, q.holdsKeyPage, q.arrival = nil, false, arrival{}
	q.sweepKeyPages()
	return q.effects, nil
}

// advance does all that the commands so far have made possible. Publishes and settlements leave it to
// the next command that looks at the queue, so that they are handled many at a time.
func (q *Queue) advance() {
	q.flushArrivals()
	if q.settings.Stream {
		q.dispatchToReaders()
		return
	}
	if q.following != nil {
		return
	}
	// Deliver first: with a TTL or a length limit of 0, a waiting consumer still gets the message.
	q.dispatch()
	q.expire()
	parked := q.parked.count
	q.expireParked()
	q.dropParked()
	if q.parked.count < parked {
		q.dispatch() // they may have held keys
	}
	q.dropHead()
}

// applyLeaderCommand applies a command of the leader. id and size are those of its body, if it has one.
func (q *Queue) applyLeaderCommand(command entry.Command, id entry.ID, size int) error {
	switch c := command.(type) {
	case *entry.Configure:
		q.renewSeries()
		if q.SettingsPrecede(c.Revision, c.Settings.Rules) {
			q.settings, q.revision, q.lastUsed = c.Settings, c.Revision, q.now
		}
	case *entry.StepClock:
		q.stepClock(c)
	case *entry.ForgetSources:
		q.lanes = sweep(q.lanes, func(l *lane) bool { return l.name.Queue != 0 })
	case *entry.Revive:
		q.revive(c, id)
	case *entry.Promote:
		if q.FollowedLink() == c.Link {
			q.promote(id)
		}
	case *entry.EndLane:
		q.endNamedLane(c.Lane)
	case *entry.Address:
		q.address(c)
	case *entry.Reroute:
		q.reroute(c)
	case *entry.Forwarded:
		q.forwarded(c)
	case *entry.SealPage:
		q.stream.sealPage(c.End, id)
	case *entry.AddKeyPage:
		q.keys.index.add(c.Prefix, keyPage{c.Page, id, uint32(size)})
		q.holdsKeyPage = true
	case *entry.DropKeys:
		q.dropKeys(c)
	case *entry.RecallKey:
		q.keys.recall(c)
	case *entry.Seek:
		q.seek(c)
	case *entry.SealChunk:
		q.sealChunk(c, id, size)
	case *entry.Feed:
		q.feed(c)
	case *entry.Lose:
		q.lose(c)
	default:
		return unhandled(command)
	}
	return nil
}

// unhandled is the error for a command that package entry decodes and the state machine has no case for.
func unhandled(command entry.Command) error {
	return fmt.Errorf("the queue's state machine cannot apply %T", command)
}

func (q *Queue) inspect(command *entry.Inspect) Reply {
	q.lastUsed = q.now
	if command.Declares {
		q.deserted = false
	}
	r := q.status()
	r.Messages += q.unackedByLink(command.Link)
	return r
}

// DeclarationFinds returns the reply to a redeclaration at a time, unless that would change the queue.
func (q *Queue) DeclarationFinds(now int64) (r Reply, ok bool) {
	return q.status(), q.unchangedByUse(now) && !q.deserted
}

// unchangedByUse reports whether the queue is open, has nothing due at a time, and need not note that it was used.
func (q *Queue) unchangedByUse(now int64) bool {
	deadline, timed := q.Deadline()
	return q.closed == NotClosed && q.settings.Expires < 0 && (!timed || deadline > now)
}

func (q *Queue) status() Reply {
	return Reply{Messages: q.undelivered(), Consumers: uint64(q.consumers.count)}
}

// waiting is the number of messages that are neither with a consumer nor on their way to another queue.
func (q *Queue) waiting() int64 {
	return int64(q.Ready()) + q.delayed.count + q.retrying.count + q.parked.count
}

// leaving is the number of messages that may be about to leave the queue, but may also come back or be parked,
// and of those that a transaction may be about to bring.
// The first rules took a queue with only those for empty.
func (q *Queue) leaving() uint64 {
	if !q.parks() || q.settings.Stream {
		return uint64(q.prepared.count)
	}
	counts := q.Counts()
	return counts[Unacked] + counts[Forwarding] + counts[Prepared]
}

// delete closes the queue, if the conditions hold. If all that keeps it from being empty is unacked or on its way
// to other queues, the refusal says how many that is, since it may be worth asking again.
func (q *Queue) delete(c *entry.Delete) Reply {
	waiting := uint64(q.waiting() + q.buffered.ready + q.prepared.count)
	switch {
	case c.IfEmpty && (q.waiting()+q.buffered.ready > 0 || q.HasGroups()), len(q.coordinator.open) > 0:
		return Reply{Result: NotEmpty}
	case c.IfEmpty && q.leaving() > 0:
		return Reply{Result: NotEmpty, Messages: q.leaving()}
	case c.IfUnused && q.consumers.count > 0:
		return Reply{Result: InUse}
	}
	q.close(Deleted)
	return Reply{Messages: waiting}
}

// close ends all service. Dead letters that are already on their way still go out.
func (q *Queue) close(why Closure) {
	if q.closed != NotClosed {
		return
	}
	q.closed = why
	q.flushArrivals()
	q.dropPrepared()
	q.purge()
	q.action.stop()
	q.consumers = newConsumerSet()
	for _, l := range q.lanes {
		clear(l.consumers)
		q.settleAll(l, func(*held) (entry.Outcome, bool) { return discard, true })
		q.touch(l)
	}
	q.outbound, q.inbound = outboundLinks{}, inboundLinks{}
}

const never = math.MaxInt64

// after adds a duration that may be Unlimited to a time, without overflow.
func after(time, duration int64) int64 {
	if duration < 0 || duration > never-time {
		return never
	}
	return time + duration
}

// idleDeadline is when x-expires, or an auto-delete that had to wait, closes the queue.
func (q *Queue) idleDeadline() int64 {
	if q.revision == 0 || q.closed != NotClosed || q.consumers.count > 0 || q.keepsAside() || q.following != nil {
		return never
	}
	if q.deserted {
		return q.now
	}
	return after(q.lastUsed, q.settings.Expires)
}

// Deadline is when, by the clock, the queue next needs an entry, even an empty one, to move its time on.
func (q *Queue) Deadline() (at int64, ok bool) {
	at = q.deadline()
	if at != never || q.latestKeyWillLapse() || len(q.coordinator.open) > 0 {
		at = min(at, q.clockDeadline())
	}
	return q.toClock(at), at != never
}

func (q *Queue) deadline() int64 {
	if q.following != nil {
		return min(q.retentionDeadline(), q.sweepDeadline())
	}
	if len(q.purged) > 0 || q.overLimit() || q.canAct() {
		return q.now
	}
	at := min(q.idleDeadline(), q.retentionDeadline(), q.isolationDeadline(), q.sweepDeadline(), q.pastDeadline())
	if first, ok := q.parked.ranges.FirstToExpire(); ok {
		at = min(at, first.expires)
	}
	if first, ok := q.ready.ranges.FirstToExpire(); ok {
		at = min(at, first.expires)
	}
	if first, ok := q.nextDue(); ok {
		at = min(at, first.due)
	}
	return at
}

// Revision is the metadata index that the queue's settings came from.
func (q *Queue) Revision() uint64 { return q.revision }

// SettingsPrecede reports whether a Configure of that revision and those rules would replace the queue's settings.
func (q *Queue) SettingsPrecede(revision uint64, rules entry.Rules) bool {
	return revision > q.revision || revision == q.revision && rules > q.settings.Rules
}

// IsStream reports whether the queue is a stream.
func (q *Queue) IsStream() bool { return q.settings.Stream }

// Closed tells whether the queue has closed for good, and why.
func (q *Queue) Closed() Closure { return q.closed }

// Ready is the number of messages that wait for a consumer; for a stream, all that it retains.
func (q *Queue) Ready() uint64 {
	if q.settings.Stream {
		return q.stream.next - q.stream.first()
	}
	return uint64(q.ready.count)
}
