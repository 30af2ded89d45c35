package history

import "slices"

func transactions(messages []*message) [][]*message {
	return groupBy(messages, func(m *message) int { return m.Transaction })
}

// checkTransactions demands that each is in all its queues or in none, whatever its client was told.
func (v *verdict) checkTransactions(h *History, messages []*message) {
	for _, t := range transactions(messages) {
		first, node := t[0], h.Sessions[t[0].Session].Node
		came, missing := find(t, (*message).arrived), find(t, func(m *message) bool { return !m.arrived() })
		early := find(t, func(m *message) bool { return m.arrived() && m.received() < m.CommitSent })
		limited := find(t, func(m *message) bool { return slices.Contains(h.Limited, m.Queue) })
		switch {
		case early != nil:
			v.add(Uncommitted, "%v came from %s at %v, and its commit was sent at %v", early.ID, early.Queue, early.received(), early.CommitSent)
		case came != nil && missing != nil:
			v.add(Partial, "of transaction %d, %s through %s at %v, %v came from %s and %v never came from %s",
				first.Transaction, first.Answer, node, first.Answered, came.ID, came.Queue, missing.ID, missing.Queue)
		case came == nil && first.Answer == Confirmed:
			v.add(Lost, "nothing came of transaction %d, confirmed through %s at %v", first.Transaction, node, first.Answered)
		case first.Answer == Nacked && limited == nil:
			v.add(Refused, "transaction %d, which has no queue with a limit, was refused through %s at %v", first.Transaction, node, first.Answered)
		}
	}
}

// outputs returns, for each input of the workers, what all attempts have made of it.
func outputs(messages []*message) [][]*message {
	return groupBy(messages, func(m *message) ID { return m.Input })
}

// checkOutputs demands that each input of the workers is handled by exactly one committed transaction. An input
// leaves its queue only by an ack in a transaction with outputs, so once that queue is empty some must have come.
func (v *verdict) checkOutputs(messages []*message) {
	for _, made := range outputs(messages) {
		came := find(made, (*message).arrived)
		if came == nil {
			v.add(Partial, "the input %v has left its queue, and none of its outputs came, such as %v from %s", made[0].Input, made[0].ID, made[0].Queue)
		} else if again := find(made, func(m *message) bool { return m.arrived() && m.Transaction != came.Transaction }); again != nil {
			v.add(RepeatedOutput, "the input %v gave %v in a transaction that was %s at %v, and %v in one that was %s at %v",
				came.Input, came.ID, came.Answer, came.Answered, again.ID, again.Answer, again.Answered)
		}
	}
}
