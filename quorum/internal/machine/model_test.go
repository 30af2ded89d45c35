package machine

import (
	"iter"
	"maps"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A model is an independent account of a queue. It knows only what was sent and what the queue shows, and
// demands a cause for all that happens to each message.
type model struct {
	messages       map[entry.ID]*record
	results        map[numbered]Result
	needed         map[uint64]bool      // entries with bodies that the queue has not freed
	arrived        map[posted]bool      // messages from other queues
	declined       map[posted]bool      // those that it has ever refused
	letters        map[entry.ID]*record // dead letters that the queue still keeps
	listed         map[entry.ID]Item
	act            *entry.Act // the latest that was taken
	entered        uint64     // messages so far
	log            compactedLog
	purgedInBuffer map[entry.ID]bool
	preparedModel
	pastModel

	offsets []entry.ID // a stream's messages
	pages   map[entry.ID]Page
	readers map[numbered]uint64 // the least offset that each may get next
}

type numbered struct {
	lane   entry.Lane
	number uint64
}

type posted struct {
	source  uint64
	message entry.ID
	rewind  uint64 // the action's number, if it is a copy from the past
}

func (s *subject) postedAs(out Outgoing) posted {
	if out.Verb == entry.Rewind {
		return posted{s.id, out.Message, s.q.Progress().Number}
	}
	return posted{source: s.id, message: out.Message}
}

// A record is what a publisher asked for.
type record struct {
	due, ttl, expires int64 // the last two may be never
	priority          uint8
	delayed           bool
	parked            bool // it came so, from a backup
	key               *entry.Key
	published         int64
	returns           uint32 // at least
	index, number     uint64 // of the entry in which it entered the queue, and among all that have
	standing
}

func newModel() model {
	return model{
		messages: map[entry.ID]*record{}, results: map[numbered]Result{}, needed: map[uint64]bool{}, arrived: map[posted]bool{},
		declined: map[posted]bool{}, letters: map[entry.ID]*record{}, pages: map[entry.ID]Page{}, readers: map[numbered]uint64{},
		log: compactedLog{}, purgedInBuffer: map[entry.ID]bool{}, preparedModel: newPreparedModel(), pastModel: newPastModel(),
	}
}

// An observation is a queue just before an entry.
type observation struct {
	Stats
	applied, delivered map[entry.Lane]uint64
	held               map[numbered]entry.ID
	buffered           map[numbered]Delivery // read ahead, and so not in held
	failuresInBuffer   map[entry.ID]uint32
	purgedInBuffer     map[entry.ID]bool
	spared             map[entry.ID]bool     // suspects that were not delivered alone
	pending            map[entry.ID][]uint64 // the targets of messages
	contents           iter.Seq[Item]        // not read until after the entry
	want               []Item
	listed             map[entry.ID]Item
	behind             map[entry.ID]bool // ready, but not the first of their keys
	retains            bool
}

func (s *subject) observe(batches []*batch) observation {
	o := observation{
		Stats: s.q.Stats(), applied: map[entry.Lane]uint64{}, delivered: map[entry.Lane]uint64{}, held: map[numbered]entry.ID{},
		pending: map[entry.ID][]uint64{}, contents: s.q.Contents(), want: slices.Collect(s.q.Contents()),
		listed: s.listed, behind: behindKeys(s.q), retains: s.q.retains(),
		buffered: map[numbered]Delivery{}, failuresInBuffer: map[entry.ID]uint32{}, purgedInBuffer: maps.Clone(s.purgedInBuffer),
	}
	for _, p := range batches {
		o.applied[p.Lane] = s.q.Answer(p.Lane).Applied
	}
	for name := range s.q.Lanes() {
		o.delivered[name] = s.q.Delivered(name)
		for d := range s.q.Deliveries(name, 0) {
			if d.Consumer >= firstBuffer {
				o.buffered[numbered{name, d.Number}], o.failuresInBuffer[d.Message] = d, d.Failures
			} else {
				o.held[numbered{name, d.Number}] = d.Message
			}
		}
	}
	o.spared = map[entry.ID]bool{}
	for _, l := range s.q.lanes {
		for _, h := range l.held {
			if h.spared && h.message.count > 0 {
				o.spared[h.message.id] = true
			}
		}
	}
	for _, t := range s.q.transactions.open {
		for _, h := range t.settlements {
			o.spared[h.message.id] = h.spared
		}
	}
	for link := range s.q.Links() {
		for p := range s.q.Pending(link.Target, link.Committed) {
			if p.Verb != entry.Rewind {
				o.pending[p.Message] = append(o.pending[p.Message], link.Target)
			}
		}
	}
	return o
}

// causes are what happened in one entry.
type causes struct {
	accepted, refused uint64
	fresh             []entry.ID
	moved             map[entry.Lane]bool
	settled           map[entry.ID]entry.Outcome
	unseen            bool // deliveries may have been made and ended within the entry
	purged            bool
	acts              []*entry.Act
	readAhead         map[entry.ID]bool // in a buffer, before the entry or after it
	refilled          bool
	handedOver        []entry.ID

	preparing *part
	mayRepeat uint64 // publishes of transactions that may have been dropped at once, as duplicates
	mayAck    uint64 // deliveries
	tookRoom  bool   // a publish was taken that a full queue would have refused
	gaveWay   bool
	started   *entry.Act // the latest action to start
}

func (s *subject) failf(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("queue %d, entry %d: "+format, append([]any{s.id, s.index}, args...)...)
}

func (s *subject) audit(before observation, batches []*batch, effects Effects) {
	c := s.follow(before, batches)
	n, was := s.q.counters, before.Counters
	// Under reject-publish-dlx a refused message is stored too.
	if taken := n.Published + n.Duplicates - was.Published - was.Duplicates; taken < c.accepted || taken > c.accepted+c.refused+c.mayRepeat || n.Refused-was.Refused != c.refused {
		s.failf("%d were confirmed and %d refused, but the counters went from %+v to %+v", c.accepted, c.refused, was, n)
	}
	if n.Acked-was.Acked > c.mayAck {
		s.failf("%d were acked, and at most %d should be", n.Acked-was.Acked, c.mayAck)
	}
	if !slices.Equal(slices.Collect(before.contents), before.want) {
		s.failf("a list changed while the queue went on")
	}
	for name := range s.q.Lanes() {
		news := s.q.Delivered(name) != before.delivered[name]
		if (news || c.moved[name]) && !slices.Contains(effects.Lanes, name.Origin) {
			s.failf("the leader is not told that %v has moved", name)
		}
	}
	s.log.compact(s.t, s.q.References())
	s.auditPrepared(before)
	if s.q.settings.Stream {
		s.auditStream(before, c)
		return
	}
	s.auditMessages(before, c)
	s.auditBuffers(before, &c)
	s.auditOrder(before, c)
	s.auditKeys()
	s.auditRoom(before, &c)
	s.auditPast(before, &c)
	for _, index := range effects.Freed {
		delete(s.needed, index)
	}
	if stored := s.q.StoredEntries(); !slices.Equal(stored, slices.Sorted(maps.Keys(s.needed))) {
		s.failf("it stores %v, and has not freed %v", stored, s.needed)
	}
	for id := range s.listed {
		s.requireBody(id)
	}
}

func (s *subject) requireBody(id entry.ID) {
	s.t.Helper()
	if s.log[id] == nil {
		s.failf("a snapshot has not kept %x", id)
	}
}

// follow goes through the commands that the answers say were applied in this entry.
func (s *subject) follow(before observation, batches []*batch) causes {
	c := causes{moved: map[entry.Lane]bool{}, settled: map[entry.ID]entry.Outcome{}, acts: []*entry.Act{s.act}}
	id := entry.MakeID(s.index, 0)
	for _, p := range batches {
		a := s.q.Answer(p.Lane)
		c.preparing = nil
		for old := range before.delivered { // a lane that is replaced also loses what it was given earlier in this entry
			c.unseen = c.unseen || len(c.moved) > 0 && old.Origin == p.Lane.Origin && old.Before(p.Lane)
		}
		for i, command := range p.commands {
			number := p.First + uint64(i)
			switch {
			case p.Lane == entry.Lane{}:
				s.followLeaderCommand(&c, before, command, p.page, id)
			case number == before.applied[p.Lane]+1 && number <= a.Applied:
				before.applied[p.Lane], c.moved[p.Lane] = number, true
				result := resultOf(a, number)
				s.results[numbered{p.Lane, number}] = result
				s.followCommand(&c, before, p.Header, command, result, id)
				if p.forwarded != nil {
					key := p.forwarded[i]
					publish, isPublish := command.(*entry.Publish)
					if s.arrived[key] || result != OK && isPublish && !publish.History.Moved || result == OK && !isPublish {
						s.failf("forwarded message %+v was taken twice, or has the wrong answer %d", key, result)
					}
					s.arrived[key], s.declined[key] = result == OK, result != OK || s.declined[key]
				}
			}
			if entry.HasBody(command) {
				s.needed[s.index] = true
				id++
			}
		}
	}
	for lane, came := range before.applied {
		if applied := s.q.Answer(lane).Applied; applied > came {
			s.failf("%v has applied %d commands, of which only %d came", lane, applied, came)
		}
	}
	for _, e := range s.edges {
		a := s.q.Answer(e.lane)
		for number := e.known + 1; number <= a.Applied; number++ {
			if resultOf(a, number) != s.results[numbered{e.lane, number}] {
				s.failf("command %d of %v has another answer now", number, e.lane)
			}
		}
	}
	return c
}

func resultOf(a Answer, number uint64) Result {
	for _, r := range a.Replies {
		if r.First <= number && number <= r.Last {
			return r.Result
		}
	}
	return OK
}

func (s *subject) followLeaderCommand(c *causes, before observation, command entry.Command, page []byte, id entry.ID) {
	switch command := command.(type) {
	case *entry.SealPage:
		s.pages[id], _ = DecodePage(page)
	case *entry.Lose:
		name := numbered{command.Lane, command.Delivery}
		c.settled[max(before.held[name], before.buffered[name].Message)] = damaged
		delete(before.buffered, name)
	}
}

func (s *subject) followCommand(c *causes, before observation, h entry.Header, command entry.Command, result Result, id entry.ID) {
	lane := h.Lane
	s.followPastCommand(c, h, command, result, id)
	s.followVerdict(c, lane, command, result)
	if p, ok := command.(*entry.Publish); ok {
		s.followPublish(c, p, result, id)
	}
	if result != OK {
		return
	}
	s.followReadAhead(c, before, lane, command)
	switch command := command.(type) {
	case *entry.Settle:
		settled, acks := c.settled, &c.mayAck
		if c.preparing != nil {
			settled, acks = c.preparing.settled, &c.preparing.mayAck
		}
		for number := command.First; number < command.First+command.Count; number++ {
			c.unseen = c.unseen || number > before.delivered[lane]
			id, ok := before.held[numbered{lane, number}]
			if command.Outcome == entry.Ack && (ok || number > before.delivered[lane] && number <= s.q.Delivered(lane)) {
				*acks++
			}
			if ok {
				delete(before.held, numbered{lane, number})
				if _, lost := c.settled[id]; !lost {
					settled[id] = command.Outcome
				}
			}
		}
		if c.preparing != nil {
			c.preparing.unseen = c.unseen
		}
	case *entry.Abandon:
		c.unseen = true
	case *entry.Purge:
		c.purged = true
	case *entry.Act:
		s.act, c.acts = command, append(c.acts, command)
	}
}

func (s *subject) followPublish(c *causes, p *entry.Publish, result Result, id entry.ID) {
	c.tookRoom = c.tookRoom || result == OK && !p.History.Restored && !p.HasKey
	switch {
	case result == NotPrepared || hasEnded(p):
	case result == OK && (c.preparing != nil || p.Prepared != entry.PreparedID{}):
		s.followPreparation(c, p, id)
	default:
		s.followEntering(c, p, result, id)
	}
}

// followEntering notes a message that enters the queue now, or is refused.
func (s *subject) followEntering(c *causes, p *entry.Publish, result Result, id entry.ID) {
	now, settings := s.q.now, &s.q.settings
	m := &record{due: max(now+p.Delay, p.DeliverAt), ttl: never, expires: never, priority: settings.DefaultPriority, published: now, returns: p.History.Failures}
	if p.HasPriority {
		m.priority = p.Priority
	}
	if p.HasTTL {
		m.ttl = p.TTL
	}
	if settings.MessageTTL >= 0 {
		m.ttl = min(m.ttl, settings.MessageTTL)
	}
	if p.History.Expires != 0 {
		m.expires, m.due = p.History.Expires, min(m.due, p.History.Expires)
	}
	if p.HasKey && !p.History.Restored {
		m.key = &p.Key
	}
	m.priority, m.delayed = min(m.priority, settings.MaxPriority), m.due > now
	if m.delayed && m.expires != never {
		m.ttl = min(m.ttl, m.expires-m.due) // which counts from when it is woken
	}
	if p.History.Parked != entry.NotParked {
		m.parked, m.delayed, m.due = true, true, now // it gets its place only when it is released
	}
	s.entered++
	m.index, m.number = s.index, s.entered
	s.followKey(m, p)
	if result == Refused {
		c.refused++
		s.letters[id] = m
		return
	}
	c.accepted++
	if p.History.Dead && !settings.Stream {
		s.letters[id] = m
		return
	}
	s.messages[id], c.fresh = m, append(c.fresh, id)
}

// taken reports whether an action with one of the verbs may have taken the message in this entry.
func (c *causes) taken(id entry.ID, verbs ...entry.Verb) bool {
	return slices.ContainsFunc(c.acts, func(a *entry.Act) bool {
		return a != nil && slices.Contains(verbs, a.Verb) && (a.All || slices.Contains(a.Messages, id))
	})
}

func (s *subject) auditMessages(before observation, c causes) {
	last := s.listed
	s.listed = map[entry.ID]Item{}
	for state := range Prepared {
		for item := range s.q.List(state, 0, never) {
			if !s.q.outbox.isRewound(item) {
				s.listed[item.Message] = item
			}
		}
	}
	contents := slices.DeleteFunc(slices.Collect(s.q.Contents()), func(i Item) bool { return i.State == Prepared })
	if len(contents) != len(s.listed) || slices.ContainsFunc(contents, func(i Item) bool { return s.listed[i.Message].Message == 0 }) {
		s.failf("its contents are %v, and it lists %v", contents, s.listed)
	}
	if !before.Action.Running {
		c.acts[0] = nil
	}
	s.auditLetters(before, last, &c)
	for id, item := range s.listed {
		m := s.messages[id]
		if item.Dead || s.letters[id] != nil {
			continue
		} else if m == nil {
			s.failf("%+v was never confirmed, or has come back", item)
		}
		if c.taken(id, entry.Wake) && item.State != Delayed {
			m.due = min(m.due, s.q.now)
		}
		if outcome, ok := c.settled[id]; ok && outcome != entry.Release && outcome != entry.Peek && (outcome != entry.Lost || !before.spared[id]) && !c.unseen {
			m.returns++
		}
		if c.taken(id, entry.Wake) && (item.State != Parked || c.unseen) && s.q.parks() {
			m.returns = min(m.returns, 1) // if it was parked, its count starts again
		}
		s.auditParked(item, last[id], m, &c)
		s.auditItem(item, last[id], m, &c)
	}
	for id, m := range s.messages {
		item, kept := s.listed[id]
		if kept && !item.Dead {
			continue
		}
		if !s.mayLeave(id, m, last[id], before, &c) {
			s.failf("%x has gone for no reason: %+v, last seen as %+v", id, m, last[id])
		}
		if kept {
			s.letters[id] = m
		}
		delete(s.messages, id)
	}
	for id, targets := range before.pending {
		for _, target := range targets {
			to := s.subjects[target-1]
			if item, kept := s.listed[id]; (!kept || item.State != Forwarding) && !to.arrived[posted{s.id, id, 0}] && !to.declined[posted{s.id, id, 0}] && to.q.Closed() == NotClosed {
				s.failf("%x was let go before queue %d had it", id, target)
			} else if kept && item.State != Forwarding && to.arrived[posted{s.id, id, 0}] {
				s.failf("%x is back, though queue %d has it", id, target)
			}
		}
	}
}

func (s *subject) auditItem(item, last Item, m *record, c *causes) {
	now, id := s.q.now, item.Message
	outcome, settled := c.settled[id]
	switch {
	case settled && !c.unseen && (outcome == entry.Ack || outcome == entry.Reject || outcome == damaged) && !s.endedSince():
		s.failf("%+v is still there after its end", item)
	case item.State == Forwarding && last.State != Forwarding && !c.taken(id, entry.Move, entry.Replay):
		s.failf("nobody has moved %+v", item)
	case item.State == Forwarding:
	case item.State != Delayed && now < m.due:
		s.failf("%+v is early: %+v", item, m)
	case item.State == Delayed && item.Due != m.due:
		s.failf("%+v is due at %d", item, m.due)
	case last.State == Retrying && item.State < Delayed && now < last.Due && !c.taken(id, entry.Wake):
		s.failf("%+v is retried early", last)
	case item.State == Unacked && item.Deliveries > last.Deliveries && item.Expires != 0 && item.Expires < now && !slices.Contains(c.handedOver, id) && !s.isReadAhead(id):
		s.failf("%+v was delivered after it had expired", item)
	case item.State == Unacked && item.Deliveries <= m.returns || item.Deliveries < m.returns:
		s.failf("%+v has come back %d times", item, m.returns)
	case (item.Expires == 0) != (m.ttl == never && m.expires == never) || !m.delayed && item.Expires != 0 && item.Expires != min(after(m.published, m.ttl), m.expires):
		s.failf("%+v has the wrong expiry: %+v", item, m)
	}
}

// endedSince reports whether a lane is over, which may have returned a delivery before it was settled.
func (s *subject) endedSince() bool {
	return slices.ContainsFunc(s.edges, func(e *edge) bool { return s.q.Answer(e.lane).State == Ended || e.numbered == 0 })
}

// mayLeave reports whether the entry gave a message any cause to leave the queue.
func (s *subject) mayLeave(id entry.ID, m *record, last Item, before observation, c *causes) bool {
	n, was, settings := &s.q.counters, &before.Counters, &s.q.settings
	removedFor := func(r Reason) bool { return n.Dropped[r]+n.DeadLettered[r] > was.Dropped[r]+was.DeadLettered[r] }
	outcome, settled := c.settled[id]
	if c.taken(id, entry.Wake) {
		m.due = min(m.due, s.q.now)
	}
	if slices.Contains(c.handedOver, id) {
		last.Deliveries++
	}
	switch {
	case s.q.Closed() != NotClosed, settled && (outcome == entry.Ack || outcome == entry.Reject || outcome == damaged):
	case c.unseen && (n.Acked > was.Acked || removedFor(Rejected)):
	case (c.purged || before.purgedInBuffer[id]) && n.Purged > was.Purged:
	case removedFor(Expired) && min(after(m.due, m.ttl), m.expires) <= s.q.now:
	case removedFor(MaxLength) && (settings.MaxLength >= 0 || settings.MaxLengthBytes >= 0):
	case removedFor(DeliveryLimit) && (settings.DeadLetter || !settings.DeliveryLimitIsDefault) && settings.DeliveryLimit >= 0 && (c.unseen || int64(last.Deliveries) > settings.DeliveryLimit):
	case n.Discarded > was.Discarded && c.taken(id, entry.Discard):
	case n.Moved > was.Moved && last.State == Forwarding:
	case n.Duplicates > was.Duplicates && m.key != nil && m.index == s.index:
	default:
		return false
	}
	return true
}

// auditOrder checks that the ready messages are in order, and that no delivery has overtaken one of them.
func (s *subject) auditOrder(before observation, c causes) {
	var ahead *record
	latest := map[uint8]uint64{}
	for item := range s.q.List(Ready, 0, never) {
		m := s.messages[item.Message]
		if ahead != nil && ahead.priority < m.priority || !m.delayed && m.number < latest[m.priority] {
			s.failf("%+v is out of order", item)
		}
		ahead = m
		if !m.delayed {
			latest[m.priority] = m.number
		}
	}
	var passed []entry.ID // ready before and after, and never away in between
	for _, item := range before.want {
		if after := s.listed[item.Message]; after == item && item.State == Ready && item.Deliveries == 0 && before.Action.Moving == 0 && !c.unseen {
			if _, settled := c.settled[item.Message]; !settled && !s.endedSince() && !before.behind[item.Message] && !c.readAhead[item.Message] {
				passed = append(passed, item.Message)
			}
		}
	}
	for name := range s.q.Lanes() {
		for d := range s.q.Deliveries(name, before.delivered[name]+1) {
			for _, id := range passed {
				m, other := s.messages[d.Message], s.messages[id]
				if other.priority > m.priority || other.priority == m.priority && !m.delayed && !other.delayed && other.number < m.number {
					s.failf("%x has overtaken %x", d.Message, id)
				}
			}
		}
	}
}

// auditStream checks that every retained offset leads to its message, and that readers skip only what is dropped.
func (s *subject) auditStream(before observation, c causes) {
	// A duplicate has no offset. Of what has been dropped already, there is no telling which were duplicates.
	var added []entry.ID
	offset := s.q.stream.next
	for _, id := range slices.Backward(c.fresh) {
		if offset > uint64(len(s.offsets)) && (s.messages[id].key == nil || offset <= s.q.stream.first() || s.locate(offset-1) == id) {
			added, offset = append(added, id), offset-1
		}
	}
	slices.Reverse(added)
	s.offsets = append(s.offsets, added...)
	first, n := s.q.stream.first(), s.q.counters
	s.reach(lateMessageCase, len(s.q.stream.late) > 0)
	if uint64(len(s.offsets)) != n.Published || first != n.Dropped[Expired]+n.Dropped[MaxLength] {
		s.failf("it has offsets %d to %d, and has counted %+v", first, len(s.offsets), n)
	}
	if age := s.q.settings.MaxAge; n.Dropped[MaxLength] == before.Dropped[MaxLength] && n.Dropped[Expired] > before.Dropped[Expired] &&
		(age < 0 || s.messages[s.offsets[first-1]].published+age > s.q.now) {
		s.failf("offset %d was dropped too young", first-1)
	}
	for offset := first; offset < s.q.stream.next; offset++ {
		if id := s.locate(offset); id != s.offsets[offset] {
			s.failf("offset %d leads to %x, not %x", offset, id, s.offsets[offset])
		}
		s.requireBody(s.offsets[offset])
	}
	for _, page := range s.q.stream.pages {
		s.requireBody(page.ID)
	}
	for name := range s.q.Lanes() {
		for d := range s.q.Deliveries(name, before.delivered[name]+1) {
			reader := numbered{name, d.Consumer}
			if next, ok := s.readers[reader]; ok && (d.Offset < next || d.Offset > max(next, first) && !c.unseen && next != 0) {
				s.failf("reader %d got offset %d, not %d", d.Consumer, d.Offset, next)
			}
			s.readers[reader] = d.Offset + 1
		}
	}
	if c.unseen {
		clear(s.readers)
	}
}

func (s *subject) locate(offset uint64) entry.ID {
	extent, paged, ok := s.q.Locate(offset)
	if ok && paged {
		extent, ok = s.pages[extent.ID].Holding(offset)
	}
	if !ok {
		return 0
	}
	return extent.ID + entry.ID(offset-extent.Offset)
}
