package machine

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A standby copies one queue as its link does. It is often replaced by its own snapshot, and its link by a new attempt.
type standby struct {
	*rand.Rand
	t               testing.TB
	q               *Queue
	index, numbered uint64
	now             int64
	attempt         uint64
	cursor          Cursor
}

var standbyLane = entry.Lane{Origin: entry.Origin{Node: 1}, Incarnation: 1}

func newStandby(t testing.TB, seed uint64, settings entry.Settings) *standby {
	s := &standby{Rand: rand.New(rand.NewPCG(seed, 1)), t: t, q: New(), now: 1000}
	settings.Rules = entry.CurrentRules
	s.apply(seal(entry.Header{}, &entry.Configure{Revision: 1, Settings: settings}))
	s.follow(entry.Source{Site: 1, Queue: 1})
	return s
}

func (s *standby) apply(b *batch) {
	s.index++
	applyEntry(s.t, s.q, s.index, entry.Encode(s.now, b.data))
	checkStructure(s.t, s.q)
}

// send returns the reply to the last command, if that has one.
func (s *standby) send(commands ...entry.Command) (r Reply) {
	h := entry.Header{Lane: standbyLane, First: s.numbered + 1, Acknowledged: s.numbered}
	s.numbered += uint64(len(commands))
	s.apply(seal(h, commands...))
	if replies := s.q.Answer(standbyLane).Replies; len(replies) > 0 {
		r = replies[len(replies)-1]
	}
	return r
}

func (s *standby) follow(source entry.Source) {
	s.attempt++
	r := s.send(&entry.Follow{Link: 7, Attempt: s.attempt, Source: source})
	if r.Result != OK {
		s.t.Fatalf("Follow: %+v", r)
	}
	s.cursor = Cursor{Through: r.Messages, Index: r.Consumers}
}

func (s *standby) copyOf(number uint64) *entry.Publish {
	return &entry.Publish{BodyBytes: 1, Attributes: entry.Attributes{History: entry.History{Restored: true, Copy: entry.Copy{Attempt: s.attempt, Number: number, Published: s.now}}}}
}

func (s *standby) read(source *Queue, withFates bool, maxBytes uint64) Changes {
	changes, list := source.Changes(s.cursor, withFates, maxBytes, s.now)
	commands := []entry.Command{&entry.Reconcile{Attempt: s.attempt, FirstOffset: changes.FirstOffset}}
	for _, item := range list() {
		p := s.copyOf(uint64(item.Message))
		if source.IsStream() {
			p.History.Copy.Number = item.Offset + 1
		}
		p.DeliverAt, p.HasPriority, p.Priority, p.OrderKey = item.Due, true, uint8(s.IntN(4)/3), s.Uint64N(8)/5*s.Uint64N(3)
		p.History.Expires, p.History.Parked, p.History.Reason = item.Expires, item.ParkedFor, uint8(item.Reason)
		if item.State == Prepared {
			p.Prepared = entry.PreparedID{1 + byte(s.IntN(3))}
		}
		commands = append(commands, p)
		if s.IntN(10) == 0 {
			commands = append(commands, p) // as after a lost answer
		}
	}
	s.send(commands...)
	reconcile := &entry.Reconcile{Attempt: s.attempt, Fates: changes.Fates}
	if changes.Next.Recheck == 0 {
		reconcile.Index = changes.Next.Index
	}
	for s.send(reconcile).Result == NotEmpty {
	}
	s.cursor = changes.Next
	return changes
}

// statesOf gives the state of each message that a standby is to have, by its number.
func statesOf(q *Queue, number func(Item) uint64) map[uint64]string {
	found := map[uint64]string{}
	for item := range q.Contents() {
		switch {
		case q.IsStream() && item.State == Ready:
			found[item.Offset+1] = "in line"
		case q.IsStream():
		case item.State == Prepared:
			found[number(item)] = "prepared"
		default:
			found[number(item)] = "in line"
		}
	}
	q.parked.ranges.Scan(func(t timedRange) bool { found[number(Item{Message: t.id})] = t.parkedFor.String(); return true })
	return found
}

func (s *standby) states() map[uint64]string {
	return statesOf(s.q, func(item Item) uint64 {
		copies := s.q.following.copies
		r := copies[slices.IndexFunc(copies, func(r copyRange) bool { return r.id <= item.Message && item.Message < r.id+entry.ID(r.count) })]
		return r.number + uint64(item.Message-r.id)
	})
}

// TestAStandbyHoldsWhatItsSourceHolds follows the queues of TestProperties, whatever happens to them.
func TestAStandbyHoldsWhatItsSourceHolds(t *testing.T) {
	seen := map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+uint64(*seeds+2)/3; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			var standbys []*standby
			for _, source := range w.subjects {
				settings := source.q.settings
				if settings.Stream {
					settings.MaxAge, settings.MaxLengthBytes = entry.Unlimited, entry.Unlimited
				}
				standbys = append(standbys, newStandby(t, seed, settings))
			}
			for range 300 {
				w.step()
				for i, s := range standbys {
					s.now = w.now
					s.step(w.subjects[i].q, seen)
				}
			}
			for _, s := range standbys {
				s.apply(seal(entry.Header{}, &entry.Promote{Link: 7}))
			}
		})
	}
	if len(seen) < 4 {
		t.Errorf("the standbys had messages only in these states: %v", seen)
	}
}

func (s *standby) step(source *Queue, seen map[string]bool) {
	switch s.IntN(40) {
	case 0:
		source.changes = nil // as under a new leader
	case 1:
		s.follow(s.q.following.Source)
	case 2:
		s.q = restored(s.t, s.q)
		s.q.workLimit = []int{1, stepWork}[s.IntN(2)]
	case 3, 4, 5:
		s.read(source, s.IntN(2) == 0, s.Uint64N(200))
	case 6, 7, 8, 9:
		changes := s.read(source, true, math.MaxUint32)
		if changes.Reached < source.index || len(source.purged) > 0 {
			return
		}
		got, want := s.states(), statesOf(source, func(item Item) uint64 { return uint64(item.Message) })
		if source.IsStream() {
			maps.DeleteFunc(got, func(number uint64, _ string) bool { return number <= changes.FirstOffset })
		}
		if !maps.Equal(got, want) {
			s.t.Fatalf("the standby has\n%v\nand its source\n%v", got, want)
		}
		for _, state := range got {
			seen[state] = true
		}
	}
}

func TestAStandbyActsOnlyOncePromoted(t *testing.T) {
	settings := plainSettings()
	settings.MessageTTL, settings.MaxLength, settings.Expires = 100, 1, 5000
	s := newStandby(t, 1, settings)
	delayed := s.copyOf(3)
	delayed.DeliverAt = s.now + 50
	s.send(s.copyOf(1), s.copyOf(2), delayed)
	s.now += 10_000
	s.send(&entry.Mark{})
	if _, timed := s.q.Deadline(); timed || s.q.Counts() != (Counts{Ready: 2, Delayed: 1}) || s.q.Closed() != NotClosed {
		t.Fatalf("before its promotion: %v, timed %v, closed %v", s.q.Counts(), timed, s.q.Closed())
	}
	s.apply(seal(entry.Header{}, &entry.Promote{Link: 6}))
	if s.q.FollowedLink() != 7 {
		t.Fatal("the end of an earlier link promoted it")
	}
	s.apply(seal(entry.Header{}, &entry.Promote{Link: 7}))
	s.send(s.copyOf(4))
	if s.q.Counts() != (Counts{Ready: 1}) || s.q.counters.Dropped[Expired] != 2 {
		t.Fatalf("after its promotion: %v, %+v", s.q.Counts(), s.q.counters)
	}
	if r := s.send(&entry.Follow{Link: 8, Attempt: 9}); r.Result != NotEmpty || r.Messages != 1 {
		t.Fatalf("following into its own message: %+v", r)
	}
}

func TestAStandbyKeepsItsOldCopyUntilTheNewOneIsComplete(t *testing.T) {
	s := newStandby(t, 1, plainSettings())
	s.send(s.copyOf(5), s.copyOf(6))
	late := s.copyOf(7)
	s.follow(entry.Source{Site: 1, Queue: 1, Generation: 1})
	s.send(late, s.copyOf(5), &entry.Reconcile{Attempt: s.attempt, Fates: []entry.Fate{{First: 6, Last: 9, Gone: true}}})
	if ready := s.q.Ready(); ready != 3 {
		t.Fatalf("%d messages while it starts again", ready)
	}
	if r := s.send(&entry.Reconcile{Attempt: s.attempt - 1, Complete: true}); r.Result != ExclusiveUse {
		t.Fatalf("an old attempt got %+v", r)
	}
	s.send(&entry.Reconcile{Attempt: s.attempt, Complete: true})
	if got := s.states(); !maps.Equal(got, map[uint64]string{5: "in line"}) || s.q.Ready() != 1 {
		t.Fatalf("it has %v", got)
	}
}

func TestAReadAfterALargePurgeDoesNotLookAtEachMessage(t *testing.T) {
	source := newStandby(t, 1, plainSettings())
	source.apply(seal(entry.Header{}, &entry.Promote{Link: 7}))
	source.send(&entry.Publish{BodyBytes: 1})
	s := newStandby(t, 1, plainSettings())
	s.read(source.q, true, math.MaxUint32)
	source.send(&entry.Purge{})
	for range maxRechecked/math.MaxUint16 + 1 {
		source.q.noteChange(messageRange{id: 1 << 40, count: math.MaxUint16}, false)
	}
	if changes := s.read(source.q, true, math.MaxUint32); len(changes.Fates) != 1 || changes.Fates[0].First != 1 || s.q.Ready() != 0 {
		t.Fatalf("fates %v, and %d ready", changes.Fates, s.q.Ready())
	}
}

func TestAReadOfADeepQueueListsOnlyWhatHasChanged(t *testing.T) {
	source := newStandby(t, 1, plainSettings())
	source.apply(seal(entry.Header{}, &entry.Promote{Link: 7}))
	for range 50 {
		source.send(&entry.Publish{BodyBytes: 1})
		source.send(&entry.Mark{})
	}
	s := newStandby(t, 1, plainSettings())
	s.read(source.q, true, math.MaxUint32)
	source.send(&entry.Get{Consumer: 1}, &entry.Settle{First: 1, Count: 1}, &entry.Publish{BodyBytes: 1})
	if changes := s.read(source.q, true, math.MaxUint32); len(changes.Fates) != 1 || s.q.counters.Published != 51 || s.q.Ready() != 50 {
		t.Fatalf("fates %v, and %d ready of %d", changes.Fates, s.q.Ready(), s.q.counters.Published)
	}
}
