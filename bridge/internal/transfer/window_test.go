package transfer

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/warrenmq/warren/bridge/internal/link"
)

// A simulation is a window between a source and a destination that refuses, returns and closes at random.
type simulation struct {
	*testing.T
	random *rand.Rand
	window window
	// Bodies repeat, so that returns look alike. A message's ID is its tag.
	delivered  uint64
	unacked    map[uint64]bool
	safe       map[uint64]bool // stored at the destination, or dropped on purpose
	sequence   uint64
	unanswered []publish
	faulty     bool
}

type publish struct {
	sequence, tag uint64
	refusal       string
	stored        bool
}

func (s *simulation) deliver() {
	s.delivered++
	e := &entry{tag: s.delivered, bytes: 10}
	e.MessageId, e.Body = strconv.FormatUint(e.tag, 10), []byte{byte(s.random.IntN(20))}
	if s.random.IntN(10) == 0 {
		e.state, s.safe[e.tag] = dropped, true
	}
	s.unacked[e.tag] = true
	s.window.add(e)
}

func (s *simulation) send() {
	if _, due := s.window.retryDue(); due {
		s.window.retry()
	}
	var last uint64
	for _, m := range s.window.take(nil, 1+s.random.IntN(100)) {
		s.sequence++
		p := publish{sequence: s.sequence}
		p.tag, _ = strconv.ParseUint(m.MessageId, 10, 64)
		if p.tag <= last || !s.unacked[p.tag] {
			s.Fatalf("message %d was published after %d, or after its ack", p.tag, last)
		}
		last = p.tag
		switch fate := s.random.IntN(12); {
		case s.faulty && fate == 0:
			p.refusal = "full"
		case s.faulty && fate == 1:
			s.window.returned(digestOf(m.Exchange, m.RoutingKey, m.Body))
		default:
			p.stored = true
		}
		s.unanswered = append(s.unanswered, p)
	}
}

// answer confirms any one publish, with those before it if they have the same answer.
func (s *simulation) answer() {
	if len(s.unanswered) == 0 {
		return
	}
	last := s.random.IntN(len(s.unanswered))
	p, first := s.unanswered[last], last
	multiple := !slices.ContainsFunc(s.unanswered[:last], func(earlier publish) bool { return earlier.refusal != p.refusal })
	if multiple {
		first = 0
	}
	for _, answered := range s.unanswered[first : last+1] {
		s.safe[answered.tag] = s.safe[answered.tag] || answered.stored
	}
	s.unanswered = slices.Delete(s.unanswered, first, last+1)
	s.window.confirm(p.sequence, multiple, p.refusal)
}

func (s *simulation) ack() {
	done := s.window.collect()
	tags := done.singles
	if done.upTo > 0 {
		tags = append(tags, done.upTo)
	}
	for tag := range s.unacked {
		if tag < done.upTo {
			tags = append(tags, tag)
		}
	}
	for _, tag := range tags {
		if !s.unacked[tag] || !s.safe[tag] {
			s.Fatalf("message %d was acked twice, or before it was safe", tag)
		}
		delete(s.unacked, tag)
	}
	if done.bytes != 10*len(tags) {
		s.Fatalf("%d bytes were freed for %d messages", done.bytes, len(tags))
	}
}

func (s *simulation) closeChannel() {
	if s.random.IntN(10) == 0 {
		s.window.restart("closed")
		s.sequence, s.unanswered = 0, nil
	}
}

func TestAWindowAcksOnlyWhatIsSafeAndInTheEndAll(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			s := &simulation{T: t, random: rand.New(rand.NewPCG(seed, 0)), unacked: map[uint64]bool{}, safe: map[uint64]bool{}, faulty: true}
			steps := []func(){s.deliver, s.deliver, s.send, s.answer, s.ack, s.closeChannel}
			for range 400 {
				steps[s.random.IntN(len(steps))]()
			}
			s.faulty = false
			for range 1000 {
				s.send()
				s.answer()
				s.ack()
			}
			if len(s.unacked) > 0 || len(s.window.entries) > 0 || s.window.obstacle() != "" {
				t.Fatalf("%d messages are unacked, with the obstacle %q", len(s.unacked), s.window.obstacle())
			}
		})
	}
}

func TestAWindowProbesWithItsFirstFailureAndGivesThatOnesReason(t *testing.T) {
	var w window
	for tag := range uint64(3) {
		w.add(&entry{Message: Message{RoutingKey: "q" + strconv.FormatUint(tag, 10)}, tag: tag + 1, bytes: 1})
	}
	w.take(nil, 100)
	w.confirm(3, false, "behind another")
	w.returned(digestOf("", "q1", nil))
	w.confirm(2, true, "")
	if w.obstacle() != "" || w.collect().upTo != 1 {
		t.Fatalf("after one failure the obstacle is %q, or the first message is not acked", w.obstacle())
	}
	w.retry()
	if probe := w.take(nil, 100); len(probe) != 1 || probe[0].RoutingKey != "q1" {
		t.Fatalf("the probe is %+v", probe)
	}
	w.returned(digestOf("", "q1", nil))
	w.confirm(4, false, "")
	if want := "a message has no route: the destination has no queue 'q1'"; w.obstacle() != want {
		t.Fatalf("the obstacle is %q, want %q", w.obstacle(), want)
	}
}

func TestABudgetBoundsEachLinkAndTheNodeButStopsNone(t *testing.T) {
	const message = 100 << 10
	b := NewBudget(1 << 20)
	var held []int
	for range 6 {
		bytes := 0
		for b.take(bytes, message) {
			bytes += message
		}
		held = append(held, bytes)
	}
	if slices.Max(held) > linkBytes || held[5] != 2*message || b.used.Load() > nodeBytes+2*reservedBytes || !b.take(0, 1<<20) {
		t.Fatalf("the links hold %v", held)
	}
}

func TestLagIsTheAgeOfTheOldestMessageThatWaits(t *testing.T) {
	var h lagHistory
	for second, step := range []struct {
		done, waiting int64
		seconds       int
	}{{0, 10, 0}, {0, 20, 1}, {5, 25, 2}, {15, 15, 2}, {29, 1, 2}, {30, 0, 0}, {30, 4, 0}} {
		want := link.Lag{Messages: uint64(step.waiting), Time: time.Duration(step.seconds) * time.Second}
		if got := h.add(time.Unix(int64(second), 0), step.done, step.waiting); got != want {
			t.Fatalf("at second %d the lag is %+v, want %+v", second, got, want)
		}
	}
}
