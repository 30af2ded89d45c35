package history

import "slices"

// A message is a Publish with its deliveries, in the order of their arrival.
type message struct {
	*Publish
	deliveries []*Delivery
}

func (m *message) arrived() bool { return len(m.deliveries) > 0 }

// received is when it first arrived, which it must have.
func (m *message) received() Time { return m.deliveries[0].Received }

// match gives each delivery to its message. It returns all messages in the order of their publishing, and
// those that arrived in the order in which they first did.
func (v *verdict) match(h *History) (messages, firsts []*message) {
	type address struct {
		id    ID
		queue string
	}
	published := map[address]*message{}
	for i, p := range h.Publishes {
		m := &message{Publish: &h.Publishes[i]}
		published[address{p.ID, p.Queue}], messages = m, append(messages, m)
	}
	for i, d := range h.Deliveries {
		m := published[address{d.ID, d.Queue}]
		if m == nil {
			v.add(Invented, "%v came from %s at %v, and was never sent there", d.ID, d.Queue, d.Received)
			continue
		}
		if d.Checksum != m.Checksum {
			v.add(Damaged, "%v came from %s at %v with other content", d.ID, d.Queue, d.Received)
		}
		if !m.arrived() {
			firsts = append(firsts, m)
		}
		m.deliveries = append(m.deliveries, &h.Deliveries[i])
	}
	return messages, firsts
}

// groupBy keeps the order of the messages, and orders the groups by their first. It leaves out messages whose name is zero.
func groupBy[Name comparable](messages []*message, nameOf func(*message) Name) (groups [][]*message) {
	var none Name
	places := map[Name]int{}
	for _, m := range messages {
		name := nameOf(m)
		if name == none {
			continue
		}
		place, known := places[name]
		if !known {
			place = len(groups)
			places[name], groups = place, append(groups, nil)
		}
		groups[place] = append(groups[place], m)
	}
	return groups
}

// find returns the first message that passes a test, or nil.
func find(messages []*message, test func(*message) bool) *message {
	if i := slices.IndexFunc(messages, test); i >= 0 {
		return messages[i]
	}
	return nil
}

func (v *verdict) checkMessages(h *History, messages, firsts []*message) {
	for _, m := range messages {
		node, plain := h.Sessions[m.Session].Node, m.Transaction == 0 && m.Prepared == ""
		switch {
		case m.Answer == Unanswered:
			v.add(NoAnswer, "%v, sent to %s through %s at %v, got no answer on a connection that stayed open", m.ID, m.Queue, node, m.Sent)
		case m.Answer == Nacked && plain && !slices.Contains(h.Limited, m.Queue):
			v.add(Refused, "%v, sent to %s through %s, was nacked at %v", m.ID, m.Queue, node, m.Answered)
		case (m.Answer == Nacked || m.Answer == Abandoned) && m.arrived():
			v.add(Uncommitted, "%v, sent through %s, was %s at %v, and came from %s at %v", m.ID, node, m.Answer, m.Answered, m.Queue, m.received())
		case m.Answer == Confirmed && plain && !m.arrived():
			v.add(Lost, "%v, sent to %s through %s and confirmed at %v, never arrived", m.ID, m.Queue, node, m.Answered)
		}
		switch {
		case slices.Contains(h.ExactlyOnce, m.Queue):
			v.checkOnce(m)
		case !m.Resent: // at QoS 1, each copy that the client sends is a new message to the broker
			v.checkRepeats(h.Sessions, m.deliveries)
		}
	}
	orderedQueue := func(m *message) string {
		if m.Prepared != "" || !slices.Contains(h.Ordered, m.Queue) { // a prepared message gets its place at its commit
			return ""
		}
		return m.Queue
	}
	for _, queue := range groupBy(firsts, orderedQueue) {
		v.checkOrder(queue)
	}
}

// checkOnce demands that a message at QoS 2 arrives no second time, however often it was sent, and flagged or not.
func (v *verdict) checkOnce(m *message) {
	if len(m.deliveries) > 1 {
		first, second := m.deliveries[0], m.deliveries[1]
		v.add(Repeated, "%v came to %s at %v with the packet ID %d, and again at %v with %d (resent by its publisher: %t)",
			m.ID, m.Queue, first.Received, first.PacketID, second.Received, second.PacketID, m.Resent)
	}
}

// checkRepeats judges the deliveries of one message. They may arrive out of turn: a node that was frozen
// writes what it held long after the queue gave that to another. So one delivery is taken to follow
// another only if the broker's own count says so, or if the clients' sessions leave no doubt.
func (v *verdict) checkRepeats(sessions []Session, deliveries []*Delivery) {
	for i, later := range deliveries {
		repeats := slices.ContainsFunc(deliveries[:i], func(earlier *Delivery) bool {
			return !earlier.Redelivered || earlier.Session == later.Session || earlier.Received < sessions[later.Session].Opened
		})
		if repeats && !later.Redelivered {
			v.add(UnflaggedRepeat, "%v came from %s again at %v, not marked as redelivered", later.ID, later.Queue, later.Received)
		}
	}
	for _, acked := range deliveries {
		if acked.Committed == 0 {
			continue
		}
		for _, other := range deliveries {
			if other != acked && (other.Count > acked.Count || acked.Committed < sessions[other.Session].Opened) {
				v.add(AckUndone, "%v came from %s at %v, though an ack of it was committed at %v", other.ID, other.Queue, other.Received, acked.Committed)
			}
		}
	}
}

// checkOrder demands that no message first arrives after a later one of its publisher. The exception is
// one that was left unconfirmed on an earlier connection, and so may have been on its way for any time.
func (v *verdict) checkOrder(firsts []*message) {
	ofPublisher, ofSession := map[int]int{}, map[int]int{} // the highest sequence so far
	for _, p := range firsts {
		highest := ofSession[p.Session]
		if p.Answer == Confirmed {
			highest = ofPublisher[p.ID.Publisher]
		}
		if p.ID.Sequence < highest {
			v.add(Reordered, "%v first came from %s after %v", p.ID, p.Queue, ID{p.ID.Publisher, highest})
		}
		ofSession[p.Session] = max(ofSession[p.Session], p.ID.Sequence)
		ofPublisher[p.ID.Publisher] = max(ofPublisher[p.ID.Publisher], p.ID.Sequence)
	}
}
