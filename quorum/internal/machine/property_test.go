package machine

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	quickSeeds    = 10
	thoroughSeeds = 200 // so many reach all of rareCases
)

const (
	lateMessageCase = "a stream's late message"
	stragglerCase   = "a straggler"
	chunkPageCase   = "a chunk's page"
	fencedCase      = "a fenced Prepare"
	orphanCase      = "a commit after its lane's end"
	wholeRewindCase = "a whole rewind"
	heldKeyCase     = "a key that is held by a parked message"
	readAheadCase   = "a message that is read ahead"
	lostBufferCase  = "a buffer that is lost"
)

var rareCases = []string{lateMessageCase, stragglerCase, chunkPageCase, fencedCase, orphanCase, wholeRewindCase, heldKeyCase, readAheadCase, lostBufferCase}

var (
	seeds     = flag.Int("seeds", quickSeeds, "how many random logs TestProperties plays")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
)

// TestProperties plays random logs on two queues and a stream, which forward messages to one another. The
// edges and leaders here lose, repeat and delay what they send. What is checked after each entry is in
// the model's files and invariants_test.go.
func TestProperties(t *testing.T) {
	var total Counters
	var parked uint64
	reached := map[string]int{}
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", *firstSeed+seed), func(t *testing.T) {
			w := newWorld(t, *firstSeed+seed)
			for range 400 {
				w.step()
				parked += w.subjects[0].q.Stats().ParkedFor[entry.DefaultLimit]
			}
			w.finish()
			for _, s := range w.subjects {
				total.add(s.q.counters)
			}
			for name := range w.reached {
				reached[name]++
			}
		})
	}
	if *seeds >= quickSeeds && (parked == 0 || slices.ContainsFunc(total.fields(), func(n *uint64) bool { return *n == 0 })) {
		t.Errorf("the logs never reached one of these: %+v, %d parked", total, parked)
	}
	for _, name := range rareCases {
		if *seeds >= thoroughSeeds && reached[name] == 0 {
			t.Errorf("the logs never reached %s", name)
		}
	}
	t.Logf("the seeds that reached each rare case: %v", reached)
}

func (n *Counters) fields() []*uint64 {
	fields := []*uint64{&n.Published, &n.Refused, &n.Duplicates, &n.Redelivered, &n.Acked, &n.Purged, &n.Moved, &n.Discarded, &n.Unroutable, &n.Cycled, &n.Dropped[Damaged]}
	fields = append(fields, &n.LettersParked, &n.LettersResent, &n.Committed, &n.RolledBack, &n.Rewound, &n.GaveWay)
	for r := range Damaged {
		fields = append(fields, &n.Dropped[r], &n.DeadLettered[r])
	}
	return fields
}

func (n *Counters) add(other Counters) {
	for i, field := range other.fields() {
		*n.fields()[i] += *field
	}
}

// Time goes in small numbers here, so that things often fall on the same instant.
type world struct {
	*rand.Rand
	t        testing.TB
	now      int64
	subjects []*subject // a queue's ID is its place here, from 1
	reached  map[string]bool
}

func (w *world) reach(rareCase string, reached bool) {
	if reached {
		w.reached[rareCase] = true
	}
}

// A subject is a queue with three replicas: q, which applies the whole log; mirror, of which a snapshot is
// taken after each entry; and twin, which is often replaced by its own.
type subject struct {
	*world
	model
	id              uint64
	q, mirror, twin *Queue
	index           uint64
	edges           []*edge
	late            []*batch          // the leader's own batches, any of which may come again
	forwards        map[uint64]*batch // by target, an earlier batch that may still be on its way
	nextFeed        *entry.Feed       // what the leader has found, and has yet to propose
	operated        uint64            // commands on the operator's lane
	keyed, prepares bool              // its clients use order keys; prepared messages and transactions
	readsAhead      bool              // they do, and use little that rules it out
	diligent        bool              // they get and settle much, so that few messages just expire or are dropped
}

// A batch is kept with the commands that are in it.
type batch struct {
	entry.Header
	data      []byte
	commands  []entry.Command
	forwarded []posted // for each command of a queue's lane, the message at its source
	page      []byte
}

func seal(h entry.Header, commands ...entry.Command) *batch {
	var b entry.Builder
	for _, c := range commands {
		b.Add(c)
		if p, ok := c.(*entry.Publish); ok {
			b.AddBody(make([]byte, p.BodyBytes+5)) // which decodes as a message
		} else if entry.HasBody(c) {
			b.AddBody([]byte("body"))
		}
	}
	return &batch{Header: h, data: b.Seal(h), commands: commands}
}

// sealPage returns the leader's batch of a command whose body is a page.
func sealPage(command entry.Command, page []byte) *batch {
	var b entry.Builder
	b.Add(command)
	b.AddBody(page)
	return &batch{data: b.Seal(entry.Header{}), commands: []entry.Command{command}, page: page}
}

type edge struct {
	lane                       entry.Lane
	numbered, known, consumers uint64
	sent                       []*batch // all, so that even those that were answered can come again
}

func newWorld(t testing.TB, seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, now: 1000, reached: map[string]bool{}}
	for id := range uint64(3) {
		s := &subject{world: w, model: newModel(), id: id + 1, q: New(), mirror: New(), twin: New(), forwards: map[uint64]*batch{}}
		s.keyed, s.prepares, s.diligent = id != 2 && !w.oneIn(3), !w.oneIn(3), id != 2 && w.oneIn(2)
		workLimit := pick(w, 1, 100, stepWork)
		s.q.workLimit, s.mirror.workLimit, s.twin.workLimit = workLimit, workLimit, workLimit
		for node := range uint64(2) {
			s.edges = append(s.edges, &edge{lane: entry.Lane{Origin: entry.Origin{Node: node + 1}, Incarnation: 1}})
		}
		c := entry.Settings{Stream: id == 2, SingleActiveConsumer: id != 2 && w.oneIn(3), AutoDelete: id != 2 && w.oneIn(15), MaxPriority: pick[uint8](w, 0, 3)}
		c.DefaultPriority, c.Rules = pick[uint8](w, 0, 1), pick(w, entry.FirstRules, entry.CurrentRules, entry.CurrentRules, entry.CurrentRules)
		if s.readsAhead = id != 2 && w.oneIn(3); s.readsAhead {
			s.keyed, s.diligent, c.MaxPriority = w.oneIn(8), false, pick[uint8](w, 0, 0, 0, 3)
		}
		s.commit(seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: s.vary(c)}))
		w.subjects = append(w.subjects, s)
	}
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

// maybe is a limit below most, once in n times.
func (w *world) maybe(n int, most int64) int64 {
	if w.oneIn(n) {
		return w.Int64N(most)
	}
	return entry.Unlimited
}

// vary draws anew all that a policy can change.
func (s *subject) vary(c entry.Settings) entry.Settings {
	w := s.world
	c.DeduplicationWindow = pick[int64](w, 0, 30)
	c.MessageTTL, c.Expires, c.MaxAge, c.MaxLength, c.DeliveryLimit, c.PageBytes = -1, -1, -1, -1, -1, 1
	if c.Stream {
		c.MaxAge, c.MaxLengthBytes = w.maybe(2, 300), w.maybe(2, 400_000)
		return c
	}
	c.MessageTTL, c.MaxLength, c.MaxLengthBytes, c.DeliveryLimit = w.maybe(4, 60), w.maybe(3, 12), w.maybe(4, 300), w.maybe(2, 3)
	if s.readsAhead && !w.oneIn(6) {
		c.MaxLength, c.MaxLengthBytes = entry.Unlimited, entry.Unlimited
	}
	if w.oneIn(20) {
		c.Expires = 30
	}
	c.Overflow, c.DeadLetter, c.DeduplicateWhileQueued = entry.Overflow(w.IntN(3)), !w.oneIn(3), w.oneIn(2)
	if c.Rules >= entry.ParkingRules {
		c.DeliveryLimitIsDefault, c.DeadLetterAtMostOnce = !w.oneIn(3), w.oneIn(4)
	}
	c.RetryReturned, c.RetryFailed, c.RetryExponential, c.RetryMin, c.RetryMax = w.oneIn(2), w.oneIn(3), w.oneIn(2), 1+w.Int64N(20), 60
	c.Retention = entry.Retention{}
	if !w.oneIn(3) {
		c.Retention = entry.Retention{Age: pick[int64](w, 8, 40, 160), Bytes: w.maybe(3, 2000)}
	}
	return c
}

// step commits one entry to one of the queues.
func (w *world) step() {
	w.now += pick[int64](w, 0, 0, 1, 1, 2, 5, -2)
	if w.oneIn(200) {
		w.now += isolationTime
	}
	s := w.subjects[pick(w, 0, 0, 0, 0, 1, 1, 2)]
	var batches []*batch
	if len(s.late) > 0 && w.oneIn(10) {
		batches = append(batches, pick(w, s.late...))
	} else if own := s.maintenance(); own != nil {
		batches, s.late = append(batches, own), append(s.late, own)
	}
	for _, e := range s.edges {
		batches = append(batches, s.traffic(e)...)
	}
	for _, source := range w.subjects {
		if p := source.forwardedTo(s); p != nil && w.oneIn(2) {
			batches = append(batches, p)
		}
	}
	s.commit(batches...)
}

// traffic returns those of an edge's batches that get into the next entry.
func (s *subject) traffic(e *edge) []*batch {
	a := s.q.Answer(e.lane)
	if s.oneIn(2) {
		e.known = max(e.known, a.Applied)
	}
	if a.State == Ended && s.oneIn(3) || s.oneIn(150) {
		old := e.sent
		*e = edge{lane: e.lane}
		*pick(s.world, &e.lane.Incarnation, &e.lane.Epoch)++
		return old[max(0, len(old)-1):] // what was on its way still comes
	}
	switch n := s.IntN(10); {
	case n < 5:
		p := s.compose(e)
		e.sent = append(e.sent, p)
		if !s.oneIn(12) {
			return []*batch{p}
		}
	case n < 7: // as after an attach
		return slices.DeleteFunc(slices.Clone(e.sent), func(p *batch) bool { return p.First <= e.known })
	case n == 7 && len(e.sent) > 0:
		return []*batch{pick(s.world, e.sent...)}
	}
	return nil
}

func (s *subject) compose(e *edge) *batch {
	h := entry.Header{Lane: e.lane, First: e.numbered + 1, Acknowledged: e.known, Atomic: s.oneIn(8)}
	var commands []entry.Command
	if s.oneIn(8) {
		commands = append(commands, &entry.Identify{Client: s.client()})
	}
	if s.prepares && s.oneIn(8) {
		s.transactionsBegun++
		h.Atomic, commands = true, append(commands, &entry.Prepare{ID: transactionID(e.lane.Node, s.transactionsBegun)})
	}
	for range 1 + s.IntN(3) {
		switch n := s.IntN(10); {
		case n < 3 || h.Atomic && n < 6:
			p := s.publication(h.Atomic)
			for range pick(s.world, 1, 1, 2, 5) {
				commands = append(commands, p)
			}
		case n < 7 || h.Atomic:
			commands = append(commands, s.settlement(e))
		default:
			commands = append(commands, s.request(e))
		}
	}
	if s.diligent && !h.Atomic {
		e.consumers++
		commands = append(commands, s.settlement(e), &entry.Get{Consumer: e.consumers, Client: s.client()})
	}
	if s.readsAhead && !h.Atomic {
		commands = slices.Insert(commands, s.IntN(len(commands)+1), s.readingAhead(e)...)
	}
	if s.prepares && !h.Atomic && s.oneIn(2) {
		commands = slices.Insert(commands, s.IntN(len(commands)+1), s.decision())
	}
	e.numbered += uint64(len(commands))
	return seal(h, commands...)
}

func (s *subject) publication(atomic bool) *entry.Publish {
	p := &entry.Publish{BodyBytes: s.Uint32N(50), Attributes: entry.Attributes{OrderKey: s.orderKey()}}
	if s.q.settings.Stream {
		p.BodyBytes *= 300
	}
	p.HasPriority = s.oneIn(3)
	if p.HasPriority {
		p.Priority = uint8(s.IntN(6))
	}
	p.HasTTL = s.oneIn(5)
	if p.HasTTL {
		p.TTL = s.Int64N(4) * s.Int64N(30)
	}
	p.HasKey = s.oneIn(4)
	if p.HasKey {
		p.Key[0] = byte(s.IntN(5))
	}
	switch s.IntN(16) {
	case 0, 1:
		p.Delay = s.Int64N(80)
	case 2:
		p.DeliverAt = s.now - 10 + s.Int64N(200)
	case 3, 4:
		if atomic {
			break
		}
		p.DeliverAt = pick(s.world, 0, 0, s.now+10)
		p.History = entry.History{Restored: true, Failures: s.Uint32N(2), Dead: s.oneIn(4), Expires: pick(s.world, 0, s.now-5, s.now+20)}
		if s.q.parks() && !s.q.settings.Stream && s.oneIn(2) {
			p.History.Parked = entry.DefaultLimit
			if p.History.Dead {
				p.History.Parked = pick(s.world, entry.NoRoute, entry.Cycle)
			}
		}
		p.History.Story = s.story(&p.History).Encode()
		return p
	}
	if s.prepares && !atomic && s.oneIn(4) {
		p.Prepared, p.History.Restored = s.preparedID(), s.oneIn(10)
	}
	return p
}

func (s *subject) settlement(e *edge) entry.Command {
	c := &entry.Settle{First: 1 + s.Uint64N(5), Count: 1 + s.Uint64N(3)}
	c.Outcome = pick(s.world, entry.Ack, entry.Ack, entry.Ack, entry.Reject, entry.Return, entry.Return, entry.Fail, entry.Lost, entry.Release, entry.Peek)
	if held := slices.Collect(s.q.Deliveries(e.lane, 0)); len(held) > 0 {
		c.First = pick(s.world, held...).Number
	}
	if s.oneIn(10) {
		added := field.Table{{Name: pick(s.world, "x-a", "x-b"), Value: field.Int(s.Int64N(3))}}
		return &entry.Modify{Delivery: c.First, Annotations: string(added.Append(nil))}
	}
	return c
}

func (s *subject) request(e *edge) entry.Command {
	some := e.consumers - min(e.consumers, s.Uint64N(3))
	if l := s.q.lane(e.lane); l != nil && len(l.consumers) > 0 && !s.oneIn(5) {
		some = pick(s.world, l.sortedConsumers()...).id
	}
	switch n := s.IntN(100); {
	case n < 18:
		e.consumers++
		return &entry.Consume{
			Consumer: e.consumers, Prefetch: pick[int64](s.world, entry.Unlimited, 0, 1, 1, 3), Credit: pick[int64](s.world, 1, 2000, 50_000),
			Priority: pick[int64](s.world, 0, 0, 1, -1), Exclusive: s.oneIn(15), Start: entry.Start(s.IntN(6)), StartValue: pick(s.world, s.Int64N(100), s.now-s.Int64N(200)),
			Client: s.client(), Limited: s.oneIn(5),
		}
	case n < 22:
		return pick[entry.Command](s.world, &entry.Limit{Consumer: some, Deliveries: s.Uint64N(20)}, &entry.Probe{Consumer: some})
	case n < 32:
		return &entry.Credit{Consumer: some, Bytes: pick[int64](s.world, 500, 50_000)}
	case n < 38:
		return &entry.Prefetch{Consumer: some, Count: s.Int64N(4)}
	case n < 48:
		return &entry.Cancel{Consumer: some}
	case n < 66:
		return &entry.Abandon{Consumer: some, Sent: s.Uint64N(s.q.Delivered(e.lane) + 2)}
	case n < 70 || s.q.settings.Stream: // the edge refuses the rest for a stream
		return pick[entry.Command](s.world, &entry.Inspect{}, &entry.Mark{})
	case n < 80:
		e.consumers++
		return &entry.Get{Consumer: e.consumers, Client: s.client()}
	case n < 83:
		return &entry.Purge{Client: s.client()}
	case n < 84 && s.oneIn(3):
		return &entry.Delete{IfEmpty: s.oneIn(2), IfUnused: s.oneIn(2)}
	case n < 87:
		return &entry.Halt{Action: s.q.Progress().Number}
	case n < 89 && len(s.q.Chunks()) > 0:
		return &entry.GiveWay{Through: pick(s.world, s.q.Chunks()...).Number}
	}
	if s.q.parks() && s.oneIn(3) {
		return s.rewindAction()
	}
	return s.action()
}

func (s *subject) action() *entry.Act {
	a := &entry.Act{Verb: entry.Verb(1 + s.IntN(4)), All: s.oneIn(2), Ready: !s.oneIn(3), Delayed: !s.oneIn(3), Retrying: !s.oneIn(3)}
	a.Parked = s.q.parks() && !s.oneIn(3)
	if a.Verb == entry.Move {
		a.Target = (s.id+s.Uint64N(2))%3 + 1
	}
	for item := range s.q.Contents() {
		if !a.All && s.oneIn(3) {
			a.Messages = append(a.Messages, item.Message)
		}
	}
	return a
}

// maintenance returns some of what a leader would propose now.
func (s *subject) maintenance() *batch {
	if command, page, ok := s.q.FullPage(); ok && s.oneIn(2) {
		return sealPage(&command, page)
	}
	if chunk, ok := s.q.UnsealedChunk(); ok && s.oneIn(2) {
		return s.sealChunk(&chunk)
	}
	var commands []entry.Command
	e := pick(s.world, s.edges...)
	switch n := s.IntN(100); {
	case n < 3:
		commands = append(commands, &entry.Configure{Revision: s.q.Revision() + 1, Settings: s.vary(s.q.settings)})
	case n < 5:
		commands = append(commands, &entry.EndLane{Lane: e.lane})
	case n < 7 && !s.q.settings.Stream:
		commands = append(commands, &entry.Lose{Lane: e.lane, Delivery: s.q.Delivered(e.lane)})
	case n < 8 && s.q.Forwarding() == 0 && s.q.Ready() == 0: // an upgrade; the first rules forget a dead letter's priority
		upgraded := s.q.settings
		upgraded.Rules = entry.CurrentRules
		commands = append(commands, &entry.Configure{Revision: s.q.Revision(), Settings: upgraded})
	case n < 60:
		commands = slices.Concat(s.forwarding(), s.rerouting(), s.seeks(), s.feeding())
	}
	if len(commands) == 0 {
		return nil
	}
	return seal(entry.Header{}, commands...)
}

func (s *subject) seeks() (commands []entry.Command) {
	for _, l := range s.q.lanes {
		for _, c := range l.sortedConsumers() {
			if c.seekTo != 0 {
				commands = append(commands, &entry.Seek{Lane: l.name, Consumer: c.id, Offset: c.offset})
			}
		}
	}
	return commands
}

func (s *subject) forwardingLane() entry.Lane { return entry.Lane{Origin: entry.Origin{Queue: s.id}} }

func (s *subject) forwarding() (commands []entry.Command) {
	after, unaddressed := s.q.Unaddressed()
	address := &entry.Address{After: after}
	for out := range unaddressed {
		var route entry.Route
		for _, target := range s.subjects {
			if s.oneIn(4) && (out.Verb == 0 || len(route.Targets) == 0) {
				route.Targets = append(route.Targets, entry.Target{Queue: target.id})
			}
		}
		route.Cycle = out.Verb == 0 && s.oneIn(10)
		address.Routes = append(address.Routes, route)
	}
	if len(address.Routes) > 0 {
		commands = append(commands, address)
	}
	for link := range s.q.Links() {
		if a := s.subjects[link.Target-1].q.Answer(s.forwardingLane()); link.Pending > 0 {
			done := &entry.Forwarded{Target: link.Target, Through: a.Applied, Closed: a.State >= Closing}
			for _, r := range a.Replies {
				done.Refused = append(done.Refused, entry.Span{First: r.First, Last: r.Last})
			}
			commands = append(commands, done)
		}
	}
	return commands
}

// forwardedTo returns a batch as a new leader would send it, which knows only what the log says.
func (s *subject) forwardedTo(target *subject) *batch {
	if late := s.forwards[target.id]; late != nil && s.oneIn(5) {
		return late
	}
	for link := range s.q.Links() {
		if link.Target != target.id || link.Pending == 0 {
			continue
		}
		var commands []entry.Command
		var forwarded []posted
		for p := range s.q.Pending(link.Target, link.Committed) {
			history := entry.History{Failures: p.Failures, Moved: p.Verb != 0 && s.q.parks(), Rewound: p.Verb == entry.Rewind}
			var command entry.Command = &entry.Publish{BodyBytes: 20, Attributes: entry.Attributes{DeliverAt: p.Due, OrderKey: target.orderKey(), History: history}}
			if s.q.Recalls(link.Target) {
				command = &entry.Decline{}
			}
			commands = append(commands, command)
			forwarded = append(forwarded, s.postedAs(p.Outgoing))
		}
		p := seal(entry.Header{Lane: s.forwardingLane(), First: link.Committed + 1, Acknowledged: link.Committed}, commands...)
		p.forwarded = forwarded
		if s.oneIn(2) {
			s.forwards[target.id] = p
		}
		return p
	}
	return nil
}

// commit applies an entry to the three replicas, and checks it.
func (s *subject) commit(batches ...*batch) {
	var encoded [][]byte
	for _, p := range batches {
		if _, err := entry.Check(entry.Sealed{Data: p.data}); err != nil {
			s.t.Fatal(err)
		}
		encoded = append(encoded, p.data)
	}
	data := entry.Encode(s.now, encoded...)
	s.index += pick[uint64](s.world, 1, 1, 1, 2) // raft has entries of its own

	before := s.observe(batches)
	s.log.append(s.t, s.index, data)
	effects := applyEntry(s.t, s.q, s.index, data)
	checkStructure(s.t, s.q)
	s.audit(before, batches, effects)

	applyEntry(s.t, s.mirror, s.index, data)
	applyEntry(s.t, s.twin, s.index, data)
	if s.q.Stats() != s.twin.Stats() || !bytes.Equal(s.mirror.Snapshot(), s.twin.Snapshot()) {
		s.t.Fatalf("queue %d: the replicas differ after entry %d", s.id, s.index)
	}
	if s.oneIn(4) {
		s.twin = restored(s.t, s.twin)
	}
}

// operate commits some commands on a lane that loses nothing.
func (s *subject) operate(commands ...entry.Command) {
	lane := entry.Lane{Origin: entry.Origin{Node: 9}}
	s.commit(seal(entry.Header{Lane: lane, First: s.operated + 1, Acknowledged: s.operated}, commands...))
	s.operated += uint64(len(commands))
}

// drain empties the queues, and lets time pass until they refer to nothing in their logs.
func (w *world) drain() {
	for _, s := range w.subjects {
		settings := s.q.settings
		settings.MaxAge, settings.MaxLength, settings.MaxLengthBytes = 50, entry.Unlimited, entry.Unlimited
		s.commit(seal(entry.Header{}, &entry.Configure{Revision: s.q.Revision() + 1, Settings: settings}))
		for _, l := range slices.Clone(s.q.lanes) {
			if l.name.Queue == 0 {
				s.commit(seal(entry.Header{}, &entry.EndLane{Lane: l.name}))
			}
		}
		s.operate(append(s.allDecisions(), &entry.Mark{})...)
	}
	keeps := func(s *subject) bool {
		return len(s.q.References()) > 0 && (!s.q.IsStream() || s.q.Closed() == NotClosed)
	}
	for rounds := 0; slices.ContainsFunc(w.subjects, keeps); rounds++ {
		w.now += 20
		for _, s := range w.subjects {
			batches := []*batch{seal(entry.Header{}, slices.Concat(s.forwarding(), s.feeding())...)}
			for _, source := range w.subjects {
				if p := source.forwardedTo(s); p != nil {
					batches = append(batches, p)
				}
			}
			s.commit(batches...)
			if !s.q.IsStream() {
				s.operate(&entry.Purge{})
			}
			if rounds == 1000 && keeps(s) {
				w.t.Fatalf("queue %d never lets go of %v", s.id, s.q.References())
			}
		}
	}
}

// finish deletes the queues and lets them forward what is left. None may then keep anything.
func (w *world) finish() {
	if w.oneIn(2) {
		w.drain()
	}
	for _, s := range w.subjects {
		if !bytes.Equal(s.q.Snapshot(), s.twin.Snapshot()) {
			w.t.Fatalf("queue %d: snapshots have changed it", s.id)
		}
		s.operate(&entry.Delete{})
	}
	for _, s := range w.subjects[:2] {
		for entries := 0; s.q.StoredBytes() > 0 || s.q.Forwarding() > 0; entries++ {
			s.commit(seal(entry.Header{}, s.forwarding()...))
			if entries == 1000 {
				w.t.Fatalf("queue %d never lets go of %v", s.id, s.q.References())
			}
		}
		if len(s.q.References()) > 0 || len(s.needed) > 0 || s.q.Progress().Running {
			w.t.Fatalf("queue %d keeps %v, has not freed %v, or goes on with %+v", s.id, s.q.References(), s.needed, s.q.Progress())
		}
	}
}
