package history

import (
	"slices"
	"testing"
)

// Sessions of the sound history.
const (
	publishing = iota
	republishing
	consuming
	consumingElsewhere
	consumingLater
)

// sound has three confirmed messages, each delivered once and acked, and a queue that is declared and deleted.
func sound() *History {
	h := &History{Ordered: []string{"q"}, Sessions: []Session{{Opened: 1}, {Opened: 5}, {Opened: 1}, {Opened: 1}, {Opened: 90}}}
	for i := 1; i <= 3; i++ {
		id, at := ID{1, i}, Time(10*i)
		h.Publishes = append(h.Publishes, Publish{ID: id, Queue: "q", Checksum: uint32(i), Sent: at, Answered: at + 1, Answer: Confirmed})
		h.Deliveries = append(h.Deliveries, Delivery{ID: id, Queue: "q", Session: consuming, Checksum: uint32(i), Received: at + 2, Committed: at + 3})
	}
	h.call(Declare, 1, 10, 20, OK)
	h.call(Delete, 0, 30, 40, OK)
	return h
}

func (h *History) call(verb Verb, variant int, called, returned Time, result Result) {
	h.Operations = append(h.Operations, Operation{Object: "x", Verb: verb, Variant: variant, Called: called, Returned: returned, Result: result})
}

// repeat delivers the first message again.
func (h *History) repeat(session, count int) {
	d := h.Deliveries[0]
	d.Session, d.Redelivered, d.Count, d.Received, d.Committed = session, count > 0, count, 100, 0
	h.Deliveries = append(h.Deliveries, d)
}

func (h *History) swap() { h.Deliveries[0], h.Deliveries[1] = h.Deliveries[1], h.Deliveries[0] }

// requeued makes the first message's first recorded delivery its second.
func (h *History) requeued() { h.Deliveries[0].Redelivered, h.Deliveries[0].Count = true, 1 }

func TestCheck(t *testing.T) {
	checkCases(t, sound, []testCase{
		{"nothing goes wrong", func(*History) {}, ""},
		{"a confirmed message never comes", func(h *History) { h.Deliveries = h.Deliveries[1:] }, Lost},
		{"an unconfirmed one never comes", func(h *History) { h.Deliveries, h.Publishes[0].Answer = h.Deliveries[1:], Disconnected }, ""},
		{"one comes that nobody sent", func(h *History) { h.Publishes = h.Publishes[1:] }, Invented},
		{"one comes from another queue", func(h *History) { h.repeat(consuming, 1); h.Deliveries[3].Queue = "r" }, Invented},
		{"a body changes", func(h *History) { h.Deliveries[1].Checksum++ }, Damaged},
		{"a publish is not answered", func(h *History) { h.Publishes[2].Answer = Unanswered }, NoAnswer},
		{"a publish is nacked", func(h *History) { h.Publishes[2].Answer = Nacked }, Refused},
		{"a full queue nacks one", func(h *History) { h.Limited = h.Ordered; h.answer(Nacked, 2); h.lose(2) }, ""},
		{"it delivers that one", func(h *History) { h.Limited = h.Ordered; h.answer(Nacked, 2) }, Uncommitted},
		{"a channel fails", func(h *History) { h.Sessions[0].Unexpected = true }, Refused},

		{"a repeat is flagged", func(h *History) { h.Deliveries[0].Committed = 0; h.repeat(consumingLater, 1) }, ""},
		{"a repeat is not flagged", func(h *History) { h.repeat(consumingElsewhere, 0) }, UnflaggedRepeat},
		{"a flag is dropped", func(h *History) { h.requeued(); h.repeat(consuming, 0) }, UnflaggedRepeat},
		{"a thawed node writes the first delivery last", func(h *History) { h.requeued(); h.repeat(consumingElsewhere, 0) }, ""},
		{"an acked message is handed out again", func(h *History) { h.repeat(consumingElsewhere, 1) }, AckUndone},
		{"an acked message reaches a later consumer", func(h *History) { h.requeued(); h.repeat(consumingLater, 1) }, AckUndone},

		{"a temporary queue ends early", func(h *History) { h.Subscriptions = []Subscription{{Sent: 3, Received: []int{0, 1}}} }, ""},
		{"it goes on with a gap", func(h *History) { h.Subscriptions = []Subscription{{Sent: 3, Received: []int{0, 2}}} }, Reordered},
		{"it outlives its delete", func(h *History) { h.Subscriptions = []Subscription{{RoutedAfterDelete: true}} }, StaleRead},

		{"two messages change places", (*History).swap, Reordered},
		{"they do so in a shared queue", func(h *History) { h.swap(); h.Ordered = nil }, ""},
		{"they do so unconfirmed", func(h *History) { h.swap(); h.Publishes[0].Answer = Disconnected }, Reordered},
		{"they do so across connections", func(h *History) { h.swap(); h.Publishes[1].Session = republishing }, Reordered},
		{"a straggler of a lost connection comes late", func(h *History) {
			h.swap()
			h.Publishes[0].Answer, h.Publishes[1].Session = Disconnected, republishing
		}, ""},

		{"two variants both win", func(h *History) { h.call(Declare, 2, 12, 18, OK) }, NotLinearizable},
		{"a racing delete lets both win", func(h *History) { h.call(Declare, 2, 12, 35, OK) }, ""},
		{"a deleted name stays blocked", func(h *History) { h.call(Declare, 2, 50, 60, Conflict) }, NotLinearizable},
		{"a lost declare takes effect late", func(h *History) { h.call(Declare, 1, 1, 2, Unknown); h.call(Declare, 2, 50, 60, Conflict) }, ""},
		{"a lost delete takes effect twice", func(h *History) {
			h.call(Delete, 0, 1, 2, Unknown)
			h.call(Declare, 2, 21, 22, OK)
			h.call(Declare, 1, 23, 24, OK)
		}, NotLinearizable},
		{"a look misses an answered declare", func(h *History) { h.call(Look, 0, 22, 24, Absent) }, StaleRead},
		{"a look finds what is deleted", func(h *History) { h.call(Look, 0, 42, 44, OK) }, StaleRead},
		{"looks differ while a change is on its way", func(h *History) { h.call(Look, 0, 11, 12, OK); h.call(Look, 0, 13, 14, Absent) }, ""},
	})
}

// A testCase changes a sound history, so that it breaks the one rule, or none.
type testCase struct {
	name   string
	change func(*History)
	want   Rule
}

func checkCases(t *testing.T, sound func() *History, cases []testCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			h := sound()
			c.change(h)
			violations := Check(h)
			other := func(v Violation) bool { return v.Rule != c.want }
			if slices.ContainsFunc(violations, other) || c.want != "" && len(violations) == 0 {
				t.Errorf("got %v, want %q", violations, c.want)
			}
		})
	}
}

func empty() *History { return &History{Limited: []string{"limited"}, Sessions: make([]Session, 5)} }

// deliver has a message arrive, and be acked at once. The deliveries stay in the order of their arrival.
func (h *History) deliver(place int, at Time) {
	p := h.Publishes[place]
	h.arrive(Delivery{ID: p.ID, Queue: p.Queue, Session: consuming, Received: at, AckSent: at + 1})
}

func (h *History) arrive(d Delivery) {
	h.Deliveries = append(h.Deliveries, d)
	slices.SortStableFunc(h.Deliveries, func(a, b Delivery) int { return int(a.Received - b.Received) })
}

// lose takes away the deliveries of some messages.
func (h *History) lose(places ...int) {
	for _, place := range places {
		p := h.Publishes[place]
		h.Deliveries = slices.DeleteFunc(h.Deliveries, func(d Delivery) bool { return d.ID == p.ID && d.Queue == p.Queue })
	}
}

// move has a message arrive at another time.
func (h *History) move(place int, to Time) {
	h.lose(place)
	h.deliver(place, to)
}

func (h *History) answer(answer Answer, places ...int) {
	for _, place := range places {
		h.Publishes[place].Answer = answer
	}
}
