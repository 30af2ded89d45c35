package history

import "testing"

// committed has a transaction of one message to two queues, and one to a queue with a limit.
func committed() *History {
	h := empty()
	for i, queue := range []string{"q", "r", "limited"} {
		h.Publishes = append(h.Publishes, Publish{ID: ID{1, 1 + i/2}, Queue: queue, Transaction: 1, Sent: 10, CommitSent: 20, Answered: 40, Answer: Confirmed})
		h.deliver(i, 30)
	}
	return h
}

func TestTransactions(t *testing.T) {
	checkCases(t, committed, []testCase{
		{"it is in all its queues", func(*History) {}, ""},
		{"it misses one", func(h *History) { h.lose(1) }, Partial},
		{"it is in none", func(h *History) { h.lose(0, 1, 2) }, Lost},
		{"a message comes before the commit", func(h *History) { h.move(1, 15) }, Uncommitted},
		{"the commit is not answered", func(h *History) { h.answer(Unanswered, 0, 1, 2) }, NoAnswer},

		{"a lost commit is in all", func(h *History) { h.answer(Disconnected, 0, 1, 2) }, ""},
		{"a lost commit is in none", func(h *History) { h.answer(Disconnected, 0, 1, 2); h.lose(0, 1, 2) }, ""},
		{"a lost commit is in some", func(h *History) { h.answer(Disconnected, 0, 1, 2); h.lose(0) }, Partial},

		{"a refused one is in none", func(h *History) { h.answer(Nacked, 0, 1, 2); h.lose(0, 1, 2) }, ""},
		{"a refused one is in all", func(h *History) { h.answer(Nacked, 0, 1, 2) }, Uncommitted},
		{"one is refused with no limit", func(h *History) { h.answer(Nacked, 0, 1, 2); h.lose(0, 1, 2); h.Limited = nil }, Refused},
		{"one that was rolled back is in none", func(h *History) { h.answer(Abandoned, 0, 1, 2); h.lose(0, 1, 2) }, ""},
		{"one that was rolled back is in all", func(h *History) { h.answer(Abandoned, 0, 1, 2) }, Uncommitted},
	})
}

// handled has an input with two attempts of unknown outcome, of which the second has committed.
func handled() *History {
	h := empty()
	h.Inputs = []string{"q"}
	h.Publishes = []Publish{{ID: ID{1, 1}, Queue: "q", Answer: Confirmed}}
	h.deliver(0, 50)
	h.output(0, 70)
	h.output(0, 80)
	h.lose(1)
	return h
}

func TestOutputs(t *testing.T) {
	checkCases(t, handled, []testCase{
		{"one attempt commits", func(*History) {}, ""},
		{"both do", func(h *History) { h.deliver(1, 70) }, RepeatedOutput},
		{"the input is gone with no output", func(h *History) { h.lose(2) }, Partial},
		{"it is gone with no attempt", func(h *History) { h.lose(2); h.Publishes = h.Publishes[:1] }, Partial},
	})
}
