package history

// lines returns the messages of each key of each queue.
func lines(firsts []*message) [][]*message {
	type line struct{ queue, key string }
	return groupBy(firsts, func(m *message) line {
		if m.Key == "" {
			return line{}
		}
		return line{m.Queue, m.Key}
	})
}

// checkKeys demands that the messages of a key are out one at a time, and in order. No queue with keys lets a
// message die, so only an ack frees a key, and the order of first arrivals is the order in the queue.
func (v *verdict) checkKeys(firsts []*message) {
	arrivals := map[ID]Time{} // a message with a key has one queue
	for _, m := range firsts {
		if m.Key != "" {
			arrivals[m.ID] = m.received()
		}
	}
	for _, line := range lines(firsts) {
		v.checkOrder(line)
		newest := line[0] // of those before m, the last to be sent
		for i, m := range line[1:] {
			before := line[i]
			switch {
			case !before.ackedBefore(m.received()):
				v.add(KeyNotHeld, "%v came from %s at %v, while %v still held their key %s", m.ID, m.Queue, m.received(), before.ID, m.Key)
			case m.Answer == Confirmed && m.Answered < newest.Sent:
				v.add(Reordered, "%v came from %s after %v of its key %s, though it was confirmed before that was sent", m.ID, m.Queue, newest.ID, m.Key)
			case m.Input != ID{} && arrivals[m.Input] < arrivals[before.Input]:
				v.add(Reordered, "%v came from %s after %v of its key %s, though its input %v came before %v", m.ID, m.Queue, before.ID, m.Key, m.Input, before.Input)
			}
			if m.Sent > newest.Sent {
				newest = m
			}
		}
	}
}

// ackedBefore reports whether the message may have left its queue by then. The ack that ends it is that of its
// last delivery, by the broker's own count. Any other ack was lost, or came from a client that only believed that
// it still held the message. Such a client may even get its delivery after the next of the key has gone out.
func (m *message) ackedBefore(t Time) bool {
	last := 0
	for _, d := range m.deliveries {
		last = max(last, d.Count)
	}
	for _, d := range m.deliveries {
		if d.Count == last && d.AckSent != 0 && d.AckSent <= t {
			return true
		}
	}
	return false
}
