package history

import "slices"

func (v *verdict) checkMessages(h *History) {
	published := map[ID]*Publish{}
	for i, p := range h.Publishes {
		published[p.ID] = &h.Publishes[i]
	}
	arrivals := map[ID][]*Delivery{}
	var firsts []*Publish // of ordered queues, as they first arrived
	for i, d := range h.Deliveries {
		p := published[d.ID]
		if p == nil || p.Queue != d.Queue {
			v.add(Invented, "%v came from %s at %v, and was never sent there", d.ID, d.Queue, d.Received)
			continue
		}
		if d.Checksum != p.Checksum {
			v.add(Damaged, "%v came from %s at %v with other content", d.ID, d.Queue, d.Received)
		}
		if len(arrivals[d.ID]) == 0 && slices.Contains(h.Ordered, d.Queue) {
			firsts = append(firsts, p)
		}
		arrivals[d.ID] = append(arrivals[d.ID], &h.Deliveries[i])
	}
	for _, p := range h.Publishes {
		node := h.Sessions[p.Session].Node
		switch {
		case p.Answer == Unanswered:
			v.add(NoAnswer, "%v, sent to %s through %s at %v, got no answer on a connection that stayed open", p.ID, p.Queue, node, p.Sent)
		case p.Answer == Nacked:
			v.add(Refused, "%v, sent to %s through %s, was nacked at %v", p.ID, p.Queue, node, p.Answered)
		case p.Answer == Confirmed && len(arrivals[p.ID]) == 0:
			v.add(Lost, "%v, sent to %s through %s and confirmed at %v, never arrived", p.ID, p.Queue, node, p.Answered)
		}
		v.checkRepeats(h.Sessions, arrivals[p.ID])
	}
	v.checkOrder(firsts)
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
func (v *verdict) checkOrder(firsts []*Publish) {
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
