package machine

import (
	"iter"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// transactions are the queue's parts in those that span queues. See package quorum/internal/commit.
type transactions struct {
	open map[entry.TransactionID]*transaction // for lookup only
	// fences has, for some nodes, the latest transaction that was found not to be prepared here. Neither it nor
	// an earlier one can be prepared any more. It is sorted.
	fences []entry.TransactionID
}

// A transaction is kept from its Prepare until its Forget.
type transaction struct {
	entry.Prepare
	lane    entry.Lane // that prepared it
	index   uint64     // of the entry that did
	verdict entry.Verdict

	// These are empty once it has a verdict.
	messages    []arrival
	settlements []settlement
}

// A settlement is a delivery that its lane no longer holds, and that ends so if its transaction commits.
type settlement struct {
	held
	outcome entry.Outcome
}

func (ts *transactions) sorted() []*transaction {
	if len(ts.open) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(ts.open), func(a, b *transaction) int { return a.ID.Compare(b.ID) })
}

func (ts *transactions) add(t *transaction) {
	if ts.open == nil {
		ts.open = map[entry.TransactionID]*transaction{}
	}
	ts.open[t.ID] = t
}

// has reports whether any transaction passes a test.
func (ts *transactions) has(test func(*transaction) bool) bool {
	for _, t := range ts.open {
		if test(t) {
			return true
		}
	}
	return false
}

// fenceOf finds where the fence of a transaction's node is, or would be.
func (ts *transactions) fenceOf(id entry.TransactionID) (at int, exists bool) {
	at, _ = slices.BinarySearchFunc(ts.fences, entry.TransactionID{Node: id.Node}, entry.TransactionID.Compare)
	return at, at < len(ts.fences) && ts.fences[at].Node == id.Node
}

func (ts *transactions) fenced(id entry.TransactionID) bool {
	at, exists := ts.fenceOf(id)
	return exists && id.Compare(ts.fences[at]) <= 0
}

func (ts *transactions) fence(id entry.TransactionID) {
	if at, exists := ts.fenceOf(id); !exists {
		ts.fences = slices.Insert(ts.fences, at, id)
	} else if !ts.fenced(id) {
		ts.fences[at] = id
	}
}

// vetAtomic returns OK if an atomic batch can be applied, and otherwise the reply to all its commands.
func (q *Queue) vetAtomic(b *entry.Batch) Result {
	var count, bytes int64
	prepares := false
	for command := range b.Commands() {
		switch c := command.(type) {
		case *entry.Prepare:
			if q.transactions.fenced(c.ID) || q.transactions.open[c.ID] != nil {
				return NotPrepared
			}
			prepares = true
		case *entry.Publish:
			if !q.isDuplicate(c) {
				count, bytes = count+1, bytes+int64(c.BodyBytes)
			}
		}
	}
	if count == 0 || q.hasCapacity(count, bytes) && (!prepares || q.prepared.count+count <= MaxPrepared) {
		return OK
	}
	q.counters.Refused += uint64(b.Bodies())
	return Refused
}

// refuseAtomic answers all the commands of a batch alike. Its sender still takes the lane's client to have changed.
func (l *lane) refuseAtomic(b *entry.Batch, result Result) {
	for command := range b.Commands() {
		if c, ok := command.(*entry.Identify); ok {
			l.client = c.Client
		}
	}
	l.reply(Reply{Result: result}, b.Count)
}

// beginTransaction makes the rest of the batch a transaction's part.
func (q *Queue) beginTransaction(l *lane, command *entry.Prepare) {
	q.preparing = &transaction{Prepare: *command, lane: l.name, index: q.index}
	q.transactions.add(q.preparing)
}

func verdictResult(v entry.Verdict) Result {
	return [...]Result{entry.Undecided: OK, entry.Commit: Committed, entry.RollBack: RolledBack}[v]
}

// Verdict is the verdict that a result reports, if any.
func (r Result) Verdict() entry.Verdict {
	switch r {
	case Committed:
		return entry.Commit
	case RolledBack:
		return entry.RollBack
	}
	return entry.Undecided
}

func (q *Queue) vote(command *entry.Vote) Reply {
	t := q.transactions.open[command.ID]
	if t == nil {
		q.transactions.fence(command.ID)
		return Reply{Result: NotPrepared}
	}
	return Reply{Result: verdictResult(t.verdict)}
}

// conclude does nothing to a transaction that has a verdict, since that has nothing left to do.
func (q *Queue) conclude(command *entry.Conclude) Reply {
	t := q.transactions.open[command.ID]
	if t == nil {
		return Reply{Result: NotPrepared}
	}
	if t.verdict == entry.Undecided {
		t.verdict = command.Verdict
	}
	messages, settlements := t.messages, t.settlements
	t.messages, t.settlements = nil, nil
	for _, s := range settlements {
		if t.verdict != entry.Commit {
			s.outcome = entry.Lost // a commit that fails closes its channel
		}
		q.endDelivery(s.message, s.outcome, s.spared)
	}
	q.endPreparation(messages, t.verdict)
	return Reply{Result: verdictResult(t.verdict)}
}

func (q *Queue) forget(command *entry.Forget) {
	ts := &q.transactions
	if t := ts.open[command.ID]; t != nil && t.verdict != entry.Undecided {
		delete(ts.open, command.ID)
	}
	if len(ts.open) == 0 {
		ts.open = nil // a map never shrinks
	}
}

// awaitsSettlements reports whether the single active consumer's successor must wait. A transaction of its
// predecessor may yet put messages back, and those go first.
func (q *Queue) awaitsSettlements() bool {
	active := q.consumers.active
	return active != nil && q.transactions.has(func(t *transaction) bool {
		return slices.ContainsFunc(t.settlements, func(s settlement) bool { return t.lane != active.lane.name || s.consumer != active.id })
	})
}

// InDoubt reports whether a transaction that was prepared up to an entry has no verdict yet.
func (q *Queue) InDoubt(through uint64) bool {
	return q.transactions.has(func(t *transaction) bool { return t.verdict == entry.Undecided && t.index <= through })
}

// Abandoned lists, in no order, the transactions whose lanes have ended. Their nodes may never finish them.
func (q *Queue) Abandoned() iter.Seq[entry.Prepare] {
	return func(yield func(entry.Prepare) bool) {
		for _, t := range q.transactions.open {
			if q.isAbandoned(t) && !yield(t.Prepare) {
				return
			}
		}
	}
}

func (q *Queue) isAbandoned(t *transaction) bool {
	l := q.lane(t.lane)
	return l == nil || l.ended
}

// HasUnfinished reports whether the queue has work that its leader's node must see to: an abandoned
// transaction, prepared messages, or as a coordinator any open ID.
func (q *Queue) HasUnfinished() bool {
	return q.HasGroups() && q.following == nil || len(q.coordinator.open) > 0 || q.transactions.has(q.isAbandoned)
}

func (q *Queue) codeTransactions(c *codec.Coder) {
	ts := &q.transactions
	if !c.Field(entry.TagTransactions, len(ts.open) > 0 || len(ts.fences) > 0) {
		return
	}
	codec.List(c, &ts.fences, func(id *entry.TransactionID) { id.Code(c) })
	open := ts.sorted()
	codec.List(c, &open, func(each **transaction) {
		if c.Decoding() {
			*each = new(transaction)
		}
		t := *each
		t.ID.Code(c)
		t.Queues.Code(c)
		t.lane.Code(c)
		codec.Uint(c, &t.index)
		t.verdict.Code(c)
		q.prepared.codeArrivals(c, &t.messages)
		codec.List(c, &t.settlements, func(s *settlement) {
			s.outcome.Code(c)
			s.code(c)
		})
		if c.Decoding() {
			ts.add(t)
		}
	})
}
