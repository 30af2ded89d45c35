package machine

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/history"
)

// MaxPrepared bounds a queue's prepared messages, which take some 250 bytes of memory each. More are refused.
const MaxPrepared = 250_000

// prepared holds the messages that wait for a verdict. They are stored, and their room is reserved, but nobody
// sees them. With a commit they enter the queue as if they were published then.
type prepared struct {
	groups       map[entry.PreparedID]*group // for lookup only
	oldest       ordered[*group]             // the same, by their first messages; nil if there is none
	count, bytes int64                       // of those, and of the messages in transactions
}

// A group is the messages that were prepared under one ID.
type group struct {
	id       entry.PreparedID
	messages []arrival
}

// An arrival is a stored message that has yet to enter the queue.
type arrival struct {
	entry.Publish
	id   entry.ID
	size int // in the log
	from history.Step
}

func (a *arrival) messageRange() messageRange { return messageRange{id: a.id, count: 1} }

// reserve counts an arrival as prepared, or with a sign of -1 as no longer so.
func (p *prepared) reserve(a *arrival, sign int64) {
	p.count, p.bytes = p.count+sign, p.bytes+sign*int64(a.BodyBytes)
}

func (p *prepared) add(g *group) {
	if p.groups == nil {
		p.groups = map[entry.PreparedID]*group{}
		p.oldest = newTree(func(a, b *group) bool { return a.messages[0].id < b.messages[0].id })
	}
	p.groups[g.id] = g
	p.oldest.Set(g)
}

func (p *prepared) remove(g *group) {
	delete(p.groups, g.id)
	p.oldest.Delete(g)
	if len(p.groups) == 0 {
		p.groups, p.oldest = nil, nil
	}
}

func (p *prepared) sortedGroups() []*group {
	if p.oldest == nil {
		return nil
	}
	return p.oldest.Items()
}

// prepare holds a message for the transaction that is being prepared, or else under its own ID.
func (q *Queue) prepare(a arrival) {
	q.prepared.reserve(&a, 1)
	q.stream.grew = q.settings.Stream // so that the stream need not keep the message apart after a prompt commit
	if t := q.preparing; t != nil {
		t.messages = append(t.messages, a)
		return
	}
	if !q.retell(&a) {
		q.note(a.messageRange(), history.Step{Kind: history.Prepared, Client: a.from.Client})
	}
	if g := q.prepared.groups[a.Prepared]; g != nil {
		g.messages = append(g.messages, a)
	} else {
		q.prepared.add(&group{id: a.Prepared, messages: []arrival{a}})
	}
}

func (q *Queue) decide(command *entry.Decide) {
	g := q.prepared.groups[command.ID]
	if g == nil {
		return
	}
	q.prepared.remove(g)
	if command.Verdict == entry.Commit {
		q.counters.Committed += uint64(len(g.messages))
		if q.deserted || after(q.lastUsed, q.settings.Expires) <= q.now {
			// The queue is there only for what it has prepared. That must not go with it at once.
			q.lastUsed, q.deserted = q.now, false
		}
	} else {
		q.counters.RolledBack += uint64(len(g.messages))
	}
	q.endPreparation(g.messages, command.Verdict)
}

// endPreparation lets prepared messages in, or drops them. One that has become a duplicate meanwhile is dropped too.
func (q *Queue) endPreparation(messages []arrival, verdict entry.Verdict) {
	for i := range messages {
		a := &messages[i]
		q.prepared.reserve(a, -1)
		q.noteChange(a.messageRange(), false)
		switch {
		case verdict != entry.Commit:
			q.finish(a.messageRange(), history.Step{Kind: history.RolledBack, Client: a.from.Client})
		case !a.History.Restored && q.isDuplicate(&a.Publish):
			q.counters.Duplicates++
			q.finish(a.messageRange(), history.Step{Kind: history.Duplicate, Client: a.from.Client})
		case q.settings.Stream:
			q.admitLate(a)
		default:
			q.admit(a)
		}
	}
}

// dropPrepared is for a queue that is being deleted.
func (q *Queue) dropPrepared() {
	for _, g := range q.prepared.sortedGroups() {
		q.prepared.remove(g)
		q.endPreparation(g.messages, entry.RollBack)
	}
	for _, t := range q.transactions.sorted() {
		q.endPreparation(t.messages, entry.RollBack)
		for _, s := range t.settlements {
			q.endDelivery(s.message, discard, false)
		}
	}
	q.transactions.open = nil
}

// preparedRanges lists the prepared messages: first by ID, the oldest first, and then by transaction.
func (q *Queue) preparedRanges(yield func(itemRange) bool) {
	more := q.groupRanges(yield)
	for _, t := range q.transactions.sorted() {
		more = more && q.yieldPrepared(t.messages, yield)
	}
}

func (q *Queue) groupRanges(yield func(itemRange) bool) (more bool) {
	for _, g := range q.prepared.sortedGroups() {
		if !q.yieldPrepared(g.messages, yield) {
			return false
		}
	}
	return true
}

// yieldPrepared gives a message that is to be delayed the earliest time at which it could be due.
func (q *Queue) yieldPrepared(messages []arrival, yield func(itemRange) bool) (more bool) {
	for i := range messages {
		a := &messages[i]
		item := Item{Message: a.id, State: Prepared, Due: q.fromClock(a.DeliverAt)}
		if a.Delay > 0 {
			item.Due = max(item.Due, after(q.now, a.Delay))
		}
		if !yield(itemRange{item, 1}) {
			return false
		}
	}
	return true
}

// A Group is the messages that a queue holds under one ID.
type Group struct {
	ID          entry.PreparedID
	First, Last entry.ID
}

// HasGroups reports whether the queue holds messages under any ID.
func (q *Queue) HasGroups() bool { return len(q.prepared.groups) > 0 }

// Groups lists the groups, the oldest first.
func (q *Queue) Groups() iter.Seq[Group] {
	return func(yield func(Group) bool) {
		for _, g := range q.prepared.sortedGroups() {
			if !yield(Group{g.id, g.messages[0].id, g.messages[len(g.messages)-1].id}) {
				return
			}
		}
	}
}

// AppendKeysAtCommit appends the de-duplication keys of the prepared messages that a batch would let in.
func (q *Queue) AppendKeysAtCommit(keys []entry.Key, b *entry.Batch) []entry.Key {
	if q.prepared.count == 0 || !q.HasKeys() { // keys in memory may be in pages by the time that it is applied
		return keys
	}
	for command := range b.Commands() {
		var messages []arrival
		switch c := command.(type) {
		case *entry.Decide:
			if g := q.prepared.groups[c.ID]; g != nil {
				messages = g.messages
			}
		case *entry.Conclude:
			if t := q.transactions.open[c.ID]; t != nil {
				messages = t.messages
			}
		}
		for i := range messages {
			keys = messages[i].AppendKeys(keys)
		}
	}
	return slices.Clip(keys)
}

func (p *prepared) codeArrivals(c *codec.Coder, list *[]arrival) {
	codec.List(c, list, func(a *arrival) {
		codec.Uint(c, &a.id)
		codec.Int(c, &a.size)
		a.from.Code(c)
		a.Code(c)
		if c.Decoding() {
			p.reserve(a, 1)
		}
	})
}

func (p *prepared) code(c *codec.Coder) {
	if !c.Field(entry.TagPrepared, len(p.groups) > 0) {
		return
	}
	groups := p.sortedGroups()
	codec.List(c, &groups, func(g **group) {
		if !c.Decoding() {
			p.codeArrivals(c, &(*g).messages)
			return
		}
		var messages []arrival
		if p.codeArrivals(c, &messages); len(messages) == 0 {
			c.Input().Fail()
			return
		}
		p.add(&group{id: messages[0].Prepared, messages: messages})
	})
}
