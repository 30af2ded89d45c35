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

// checkOutputs demands that each input of the workers is handled by exactly one committed transaction. An input
// leaves its queue only by an ack in a transaction with outputs, so once that queue is empty some must have come.
func (v *verdict) checkOutputs(h *History, messages []*message) {
	outputOf := map[ID]*message{} // the first that came
	for _, m := range messages {
		if m.Input == (ID{}) || !m.arrived() {
			continue
		}
		if first := outputOf[m.Input]; first == nil {
			outputOf[m.Input] = m
		} else if first.Transaction != m.Transaction {
			v.add(RepeatedOutput, "the input %v gave %v in a transaction that was %s at %v, and %v in one that was %s at %v",
				m.Input, first.ID, first.Answer, first.Answered, m.ID, m.Answer, m.Answered)
		}
	}
	for _, m := range messages {
		if m.arrived() && slices.Contains(h.Inputs, m.Queue) && outputOf[m.ID] == nil {
			v.add(Partial, "the input %v, first taken at %v, has left %s, and no output of it came", m.ID, m.received(), m.Queue)
		}
	}
}
