package history

import "testing"

// decided has a message prepared in two queues, whose commit is sent at 20 and confirmed at 40.
func decided() *History {
	h := empty()
	for i, queue := range []string{"q", "r"} {
		h.Publishes = append(h.Publishes, Publish{ID: ID{1, 1}, Queue: queue, Prepared: "a", Sent: 10, Answered: 15, Answer: Confirmed})
		h.deliver(i, 30)
	}
	h.decide(commit, 20, Confirmed)
	return h
}

const commit, rollBack = true, false

func (h *History) decide(commit bool, sent Time, answer Answer) {
	h.Decisions = append(h.Decisions, Decision{ID: "a", Commit: commit, Sent: sent, Answered: sent + 20, Answer: answer})
}

// unsure leaves the commit with no answer.
func (h *History) unsure() { h.Decisions[0].Answer = Disconnected }

// prepareLate adds a message that is refused at some time.
func (h *History) prepareLate(queue string, at Time) {
	h.Publishes = append(h.Publishes, Publish{ID: ID{1, 2}, Queue: queue, Prepared: "a", Sent: 11, Answered: at, Answer: Nacked})
}

func TestPrepared(t *testing.T) {
	checkCases(t, decided, []testCase{
		{"a commit reaches all queues", func(*History) {}, ""},
		{"it misses one", func(h *History) { h.lose(1) }, Partial},
		{"it misses all", func(h *History) { h.lose(0, 1) }, Partial},
		{"a lost commit reaches some", func(h *History) { h.unsure(); h.lose(1) }, Partial},
		{"an unconfirmed message is in some", func(h *History) { h.answer(Disconnected, 0, 1); h.lose(1) }, ""},
		{"a message comes before the commit", func(h *History) { h.move(0, 19) }, Uncommitted},
		{"a message comes with no decision", func(h *History) { h.Decisions = nil }, Uncommitted},
		{"a message goes with no decision", func(h *History) { h.Decisions = nil; h.lose(0, 1) }, Lost},
		{"a rollback drops all", func(h *History) { h.Decisions[0].Commit = rollBack; h.lose(0, 1) }, ""},
		{"a lost rollback beats a lost commit", func(h *History) { h.unsure(); h.decide(rollBack, 25, Disconnected); h.lose(0, 1) }, ""},
		{"a decision is not answered", func(h *History) { h.decide(commit, 50, Unanswered) }, NoAnswer},

		{"a repeat is confirmed", func(h *History) { h.decide(commit, 50, Confirmed) }, ""},
		{"the opposite is refused", func(h *History) { h.decide(rollBack, 50, Nacked) }, ""},
		{"one that was sent first loses the race", func(h *History) { h.decide(rollBack, 19, Nacked) }, ""},
		{"the opposite is confirmed", func(h *History) { h.decide(rollBack, 50, Confirmed) }, TwoDecisions},
		{"a rollback is confirmed after a delivery", func(h *History) { h.unsure(); h.decide(rollBack, 50, Confirmed) }, TwoDecisions},
		{"both are refused", func(h *History) { h.Decisions[0].Answer = Nacked; h.decide(rollBack, 25, Nacked); h.lose(0, 1) }, TwoDecisions},
		{"a refusal tells of a commit that reaches no queue", func(h *History) { h.unsure(); h.decide(rollBack, 50, Nacked); h.lose(0, 1) }, Partial},
		{"a decision is refused with no opposite", func(h *History) {
			h.Decisions = nil
			h.decide(rollBack, 50, Nacked)
			h.answer(Disconnected, 0, 1)
			h.lose(0, 1)
		}, Refused},

		{"a message after the decision is refused", func(h *History) { h.prepareLate("q", 25) }, ""},
		{"it comes all the same", func(h *History) { h.prepareLate("q", 25); h.deliver(2, 50) }, Uncommitted},
		{"one is refused before any decision", func(h *History) { h.prepareLate("q", 15) }, Refused},
		{"its queue is full", func(h *History) { h.prepareLate("limited", 15) }, ""},
	})
}
