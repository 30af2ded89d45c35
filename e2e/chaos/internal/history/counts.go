package history

import (
	"fmt"
	"slices"
)

// Counts tell how much some histories have put to the test. A run with no violation proves only what they show.
type Counts struct {
	published, confirmed, delivered, redelivered, calls int

	habits struct{ prefetchOne, polled, subscriptions, cutShort int }
	keys   struct{ messages, waited, nacked, unsettled int }
	// Of the commits with no answer, a fault has cut some off, and their own clients the rest.
	transactions struct{ committed, refused, abandoned, unknown, unknownByFault, unknownCommitted int }
	inputs       struct{ handled, retried int }
	ids          struct{ all, committed, rolledBack, raced, checked, lateMessages int }
	decisions    struct{ all, repeats, refused, unknown, unknownByFault, forChecks int }
	rewinds      struct{ all, gaveWay, copies int }

	amqp10, qos1, qos2 protocolCounts
}

// protocolCounts are of the clients of one protocol, or of one QoS.
type protocolCounts struct{ confirmed, resent, delivered, redelivered, settledSecond int }

func count(n *int, condition bool) {
	if condition {
		*n++
	}
}

// Add counts a history.
func (c *Counts) Add(h *History) {
	c.published, c.delivered, c.calls = c.published+len(h.Publishes), c.delivered+len(h.Deliveries), c.calls+len(h.Operations)
	for _, p := range h.Publishes {
		count(&c.confirmed, p.Answer == Confirmed)
	}
	for _, d := range h.Deliveries {
		count(&c.redelivered, d.Redelivered)
		count(&c.habits.prefetchOne, d.Habit == PrefetchOne)
		count(&c.habits.polled, d.Habit == Polling)
	}
	c.addProtocols(h)
	for _, s := range h.Subscriptions {
		c.habits.subscriptions++
		count(&c.habits.cutShort, len(s.Received) < s.Sent)
	}
	messages, firsts := new(verdict).match(h)
	for _, line := range lines(firsts) {
		c.addLine(line)
	}
	for _, t := range transactions(messages) {
		c.addTransaction(h, t)
	}
	for _, made := range groupBy(messages, func(m *message) ID { return m.Input }) {
		c.inputs.handled++
		count(&c.inputs.retried, made[0].Transaction != made[len(made)-1].Transaction)
	}
	for _, p := range preparations(h, messages) {
		c.addPreparation(h, p)
	}
	if r := h.Rewind; r != nil {
		c.rewinds.all, c.rewinds.copies = c.rewinds.all+1, c.rewinds.copies+len(r.Copies)
		count(&c.rewinds.gaveWay, r.GaveWay)
	}
}

func (c *Counts) addProtocols(h *History) {
	var amqp091 protocolCounts // has no line of its own
	of := func(session int, queue string) *protocolCounts {
		switch protocol := h.Sessions[session].Protocol; {
		case protocol == AMQP091:
			return &amqp091
		case protocol == AMQP10:
			return &c.amqp10
		case slices.Contains(h.ExactlyOnce, queue):
			return &c.qos2
		}
		return &c.qos1
	}
	for _, p := range h.Publishes {
		counts := of(p.Session, p.Queue)
		count(&counts.confirmed, p.Answer == Confirmed)
		count(&counts.resent, p.Resent)
	}
	for _, d := range h.Deliveries {
		counts := of(d.Session, d.Queue)
		counts.delivered++
		count(&counts.redelivered, d.Redelivered)
		count(&counts.settledSecond, d.SettleSecond && d.Committed != 0)
	}
}

func (c *Counts) addLine(line []*message) {
	k := &c.keys
	for i, m := range line {
		k.messages++
		count(&k.waited, i > 0 && m.Answer == Confirmed && !line[i-1].ackedBefore(m.Answered))
		for _, d := range m.deliveries {
			count(&k.nacked, d.Nacked)
			count(&k.unsettled, !d.Nacked && d.AckSent == 0)
		}
	}
}

func (c *Counts) addTransaction(h *History, messages []*message) {
	switch t, first := &c.transactions, messages[0]; first.Answer {
	case Confirmed:
		t.committed++
	case Nacked:
		t.refused++
	case Abandoned:
		t.abandoned++
	default:
		t.unknown++
		count(&t.unknownByFault, !h.Sessions[first.Session].Interrupted)
		count(&t.unknownCommitted, first.arrived())
	}
}

func (c *Counts) addPreparation(h *History, p preparation) {
	ids, decisions := &c.ids, &c.decisions
	ids.all++
	count(&ids.committed, p.evidence(true) != "")
	count(&ids.rolledBack, p.evidence(false) != "")
	count(&ids.raced, slices.ContainsFunc(p.decisions, p.races))
	count(&ids.checked, len(p.decisions) > 0 && !slices.ContainsFunc(p.decisions, func(d Decision) bool { return !d.ForCheck }))
	count(&ids.lateMessages, slices.ContainsFunc(p.messages, func(m *message) bool { return p.sentBy(true, m.Answered) || p.sentBy(false, m.Answered) }))
	confirmed := false
	for _, d := range p.decisions {
		decisions.all++
		count(&decisions.repeats, d.Answer == Confirmed && confirmed)
		count(&decisions.refused, d.Answer == Nacked)
		count(&decisions.unknown, d.Answer == Disconnected)
		count(&decisions.unknownByFault, d.Answer == Disconnected && !h.Sessions[d.Session].Interrupted)
		count(&decisions.forChecks, d.ForCheck && (d.Answer == Confirmed || d.Answer == Nacked))
		confirmed = confirmed || d.Answer == Confirmed
	}
}

// races reports whether the opposite decision was sent while this one was on its way.
func (p preparation) races(d Decision) bool {
	return slices.ContainsFunc(p.decisions, func(other Decision) bool {
		return other.Commit != d.Commit && d.Sent <= other.Sent && other.Sent < d.Answered
	})
}

// String gives a line for each kind of work.
func (c *Counts) String() string {
	k, t, ids, d := c.keys, c.transactions, c.ids, c.decisions
	return fmt.Sprintf("messages: %d published, %d confirmed, %d delivered, %d of those redelivered\n", c.published, c.confirmed, c.delivered, c.redelivered) +
		fmt.Sprintf("metadata: %d calls\n", c.calls) +
		fmt.Sprintf("habits:   %d deliveries with prefetch 1, %d polled; %d temporary queues, %d of them cut short\n",
			c.habits.prefetchOne, c.habits.polled, c.habits.subscriptions, c.habits.cutShort) +
		fmt.Sprintf("keys:     %d messages, %d waited for their key; %d deliveries nacked, %d left unsettled\n", k.messages, k.waited, k.nacked, k.unsettled) +
		fmt.Sprintf("tx:       %d committed, %d refused, %d abandoned, %d of unknown outcome (%d by a fault; %d had committed)\n",
			t.committed, t.refused, t.abandoned, t.unknown, t.unknownByFault, t.unknownCommitted) +
		fmt.Sprintf("workers:  %d inputs, %d in more than one attempt\n", c.inputs.handled, c.inputs.retried) +
		fmt.Sprintf("prepared: %d IDs, %d committed, %d rolled back; %d with racing decisions, %d with a message that raced one, %d left to the checks\n",
			ids.all, ids.committed, ids.rolledBack, ids.raced, ids.lateMessages, ids.checked) +
		fmt.Sprintf("decided:  %d times, %d repeats, %d refused, %d of unknown outcome (%d by a fault); %d checks answered\n",
			d.all, d.repeats, d.refused, d.unknown, d.unknownByFault, d.forChecks) +
		fmt.Sprintf("rewinds:  %d, of %d messages; in %d some had given way\n", c.rewinds.all, c.rewinds.copies, c.rewinds.gaveWay) +
		fmt.Sprintf("amqp10:   %d accepted; %d delivered, %d of those redelivered, %d settled in mode second\n",
			c.amqp10.confirmed, c.amqp10.delivered, c.amqp10.redelivered, c.amqp10.settledSecond) +
		c.qos1.mqttLine(1) + c.qos2.mqttLine(2)
}

// mqttLine counts a message once for each of its subscriptions, as the line of all messages does.
func (c protocolCounts) mqttLine(qos int) string {
	return fmt.Sprintf("qos %d:    %d acknowledged, %d resent after a reconnect; %d delivered, %d of those marked DUP\n", qos, c.confirmed, c.resent, c.delivered, c.redelivered)
}
