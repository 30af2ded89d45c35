package history

import "math"

// A Rewind is a replay of all that a queue retains, after it was drained.
type Rewind struct {
	Queue string
	// GaveWay says that the queue has dropped retained messages for want of disk.
	GaveWay bool
	Copies  []Delivery // in the order of their arrival
}

// checkRewind demands one flagged copy of each message that was consumed, in its session's order, and nothing else.
// If the queue has given way, the oldest went first. A message must then be there if it left after one that is.
func (v *verdict) checkRewind(r *Rewind, messages []*message) {
	if r == nil {
		return
	}
	awaited := map[ID]*message{}
	for _, m := range messages {
		if m.Queue == r.Queue && m.arrived() {
			awaited[m.ID] = m
		}
	}
	latest := map[int]ID{} // by session
	var keptSince Time
	if r.GaveWay {
		keptSince = math.MaxInt64
	}
	for _, c := range r.Copies {
		m := awaited[c.ID]
		if m == nil {
			v.add(WrongRewind, "%v was copied twice, or was never consumed from %s", c.ID, r.Queue)
			continue
		}
		delete(awaited, c.ID)
		for _, d := range m.deliveries {
			if d.Committed != 0 {
				keptSince = min(keptSince, d.Committed)
			}
		}
		switch {
		case c.Checksum != m.Checksum || !c.Redelivered:
			v.add(WrongRewind, "the copy of %v has other content, or is not marked as redelivered", c.ID)
		case m.Prepared != "": // it entered the queue at its commit
		case c.ID.Sequence < latest[m.Session].Sequence:
			v.add(WrongRewind, "the copy of %v came after that of %v", c.ID, latest[m.Session])
		default:
			latest[m.Session] = c.ID
		}
	}
	for _, m := range messages {
		if awaited[m.ID] == m && m.received() > keptSince {
			v.add(WrongRewind, "%v was consumed from %s at %v, and was not copied", m.ID, r.Queue, m.received())
		}
	}
}
