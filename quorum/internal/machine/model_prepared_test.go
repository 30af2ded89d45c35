package machine

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A preparedModel is what a queue has been told to hold until a verdict.
type preparedModel struct {
	groups            map[entry.PreparedID][]hidden
	parts             map[entry.TransactionID]*part
	fences            map[uint64]uint64 // by node, the highest number that a Vote has found missing
	transactionsBegun uint64
}

func newPreparedModel() preparedModel {
	return preparedModel{groups: map[entry.PreparedID][]hidden{}, parts: map[entry.TransactionID]*part{}, fences: map[uint64]uint64{}}
}

type hidden struct {
	*entry.Publish
	id entry.ID
}

// A part is a queue's share of a transaction.
type part struct {
	lane      entry.Lane
	publishes []hidden
	settled   map[entry.ID]entry.Outcome
	mayAck    uint64
	unseen    bool // it may settle deliveries that the model has not seen
	verdict   entry.Verdict
}

func transactionID(node, number uint64) entry.TransactionID {
	return entry.TransactionID{Node: node, Incarnation: 1, Number: number}
}

func (s *subject) preparedID() entry.PreparedID { return entry.PreparedID{byte(1 + s.IntN(4))} }

func (s *subject) verdict() entry.Verdict {
	return pick(s.world, entry.Commit, entry.Commit, entry.RollBack)
}

func (s *subject) knownTransactions() []entry.TransactionID {
	return slices.SortedFunc(maps.Keys(s.parts), entry.TransactionID.Compare)
}

// decision returns a command about an ID or a transaction, which may be over or yet to come.
func (s *subject) decision() entry.Command {
	id := transactionID(1+s.Uint64N(2), s.transactionsBegun+s.Uint64N(2))
	switch n := s.IntN(10); {
	case n < 3:
		return &entry.Decide{ID: s.preparedID(), Verdict: s.verdict()}
	case len(s.parts) > 0 && !s.oneIn(4):
		id = pick(s.world, s.knownTransactions()...)
	}
	conclude := &entry.Conclude{ID: id, Verdict: s.verdict()}
	return pick[entry.Command](s.world, &entry.Vote{ID: id}, conclude, conclude, &entry.Forget{ID: id})
}

// allDecisions returns the commands that leave nothing prepared.
func (s *subject) allDecisions() (commands []entry.Command) {
	for g := range s.q.Groups() {
		commands = append(commands, &entry.Decide{ID: g.ID, Verdict: s.verdict()})
	}
	for _, id := range s.knownTransactions() {
		commands = append(commands, &entry.Conclude{ID: id, Verdict: s.verdict()}, &entry.Forget{ID: id})
	}
	return commands
}

func (s *subject) followPreparation(c *causes, p *entry.Publish, id entry.ID) {
	if c.preparing == nil {
		s.groups[p.Prepared] = append(s.groups[p.Prepared], hidden{p, id})
		return
	}
	c.preparing.publishes = append(c.preparing.publishes, hidden{p, id})
	if p.HasKey {
		c.mayRepeat++
	}
}

// followVerdict follows the commands that prepare, ask and decide, and checks their results.
func (s *subject) followVerdict(c *causes, lane entry.Lane, command entry.Command, result Result) {
	switch command := command.(type) {
	case *entry.Decide:
		s.followEnd(c, s.groups[command.ID], command.Verdict)
		delete(s.groups, command.ID)
	case *entry.Prepare:
		fenced := command.ID.Number <= s.fences[command.ID.Node]
		if fenced != (result == NotPrepared) {
			s.failf("%+v has the result %d; fenced: %v", command, result, fenced)
		}
		s.reach(fencedCase, fenced)
		if result == OK {
			c.preparing = &part{lane: lane, settled: map[entry.ID]entry.Outcome{}}
			s.parts[command.ID] = c.preparing
		}
	case *entry.Vote:
		if s.parts[command.ID] == nil {
			s.fences[command.ID.Node] = max(s.fences[command.ID.Node], command.ID.Number)
		}
		s.requireVerdict(command.ID, result)
	case *entry.Conclude:
		if t := s.parts[command.ID]; t != nil && t.verdict == entry.Undecided {
			s.followConclusion(c, t, command.Verdict)
		}
		s.requireVerdict(command.ID, result)
	case *entry.Forget:
		if t := s.parts[command.ID]; t != nil && t.verdict != entry.Undecided {
			delete(s.parts, command.ID)
		}
	}
}

func (s *subject) requireVerdict(id entry.TransactionID, result Result) {
	if t := s.parts[id]; (t == nil) != (result == NotPrepared) || t != nil && t.verdict != result.Verdict() {
		s.failf("%+v is %+v, and has the result %d", id, t, result)
	}
}

func (s *subject) followConclusion(c *causes, t *part, verdict entry.Verdict) {
	s.reach(orphanCase, verdict == entry.Commit && len(t.settled) > 0 && s.q.Answer(t.lane).State == Ended)
	for id, outcome := range t.settled {
		if verdict == entry.RollBack {
			outcome = entry.Lost
		}
		c.settled[id] = outcome
	}
	if verdict == entry.Commit {
		c.mayAck += t.mayAck
	}
	s.followEnd(c, t.publishes, verdict)
	c.unseen = c.unseen || t.unseen
	*t = part{lane: t.lane, verdict: verdict}
}

func (s *subject) followEnd(c *causes, messages []hidden, verdict entry.Verdict) {
	for _, m := range messages {
		if verdict == entry.Commit {
			s.followEntering(c, m.Publish, OK, m.id)
		}
	}
}

// auditPrepared checks that the queue holds just what has no verdict. The model has no record of those messages,
// so one that shows in any other state is found out.
func (s *subject) auditPrepared(before observation) {
	if s.q.Closed() != NotClosed {
		clear(s.groups)
		clear(s.parts)
	}
	unclaimed := map[entry.ID]bool{}
	for item := range s.q.List(Prepared, 0, never) {
		unclaimed[item.Message] = true
		s.requireBody(item.Message)
	}
	claim := func(m hidden) {
		if !unclaimed[m.id] {
			s.failf("the prepared message %x is lost", m.id)
		}
		delete(unclaimed, m.id)
	}
	var grouped, inBackup int
	for _, messages := range s.groups {
		grouped += len(messages)
		for _, m := range messages {
			claim(m)
		}
	}
	inDoubt := false
	for _, t := range s.parts {
		inDoubt = inDoubt || t.verdict == entry.Undecided
		t.publishes = slices.DeleteFunc(t.publishes, func(m hidden) bool {
			return m.HasKey && !unclaimed[m.id] && m.id.Index() == s.index && s.q.counters.Duplicates > before.Duplicates
		})
		for _, m := range t.publishes {
			claim(m)
		}
		s.auditSettlements(t)
	}
	for item := range s.q.Contents() {
		if item.State == Prepared {
			inBackup++
		}
	}
	if len(unclaimed) > 0 || inBackup != grouped || s.q.InDoubt(never) != inDoubt {
		s.failf("nobody has prepared %v; a backup has %d of %d; in doubt: %v", unclaimed, inBackup, grouped, inDoubt)
	}
	s.auditAbandoned()
}

// auditSettlements checks that what a transaction is to settle stays out, whatever has become of its lane.
func (s *subject) auditSettlements(t *part) {
	if t.unseen || s.q.IsStream() {
		return
	}
	unacked := slices.Collect(s.q.List(Unacked, 0, never))
	for id := range t.settled {
		if !slices.ContainsFunc(unacked, func(i Item) bool { return i.Message == id }) {
			s.failf("%x has been settled before its transaction's verdict", id)
		}
	}
}

func (s *subject) auditAbandoned() {
	abandoned := map[entry.TransactionID]bool{}
	for t := range s.q.Abandoned() {
		abandoned[t.ID] = true
	}
	for id, t := range s.parts {
		if ended := s.q.Answer(t.lane).State == Ended; ended != abandoned[id] {
			s.failf("the lane of %+v has ended: %v; it is abandoned: %v", id, ended, abandoned[id])
		}
	}
}

// auditRoom checks that a queue which rejects publishes has taken none into room that was used or reserved all along.
func (s *subject) auditRoom(before observation, c *causes) {
	settings := &s.q.settings
	if !c.tookRoom || settings.Overflow == entry.DropHead || settings.MaxLength < 0 {
		return
	}
	var used int64
	for item := range s.q.List(Prepared, 0, never) {
		if item.Message.Index() < s.index {
			used++
		}
	}
	for id, item := range before.listed {
		if item == s.listed[id] && item.State != Unacked && item.State != Forwarding && !item.Dead && !c.unseen && !s.endedSince() {
			used++
		}
	}
	if used >= settings.MaxLength {
		s.failf("it has taken a message beside %d others, and has room for %d", used, settings.MaxLength)
	}
}
