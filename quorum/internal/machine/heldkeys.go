package machine

import (
	"cmp"
	"slices"
)

// A HeldKey is a line whose head is not ready, so that the messages behind it wait.
type HeldKey struct {
	Head   Item
	Behind uint64
}

// HeldKeys returns a function that lists up to limit held keys, those with most messages behind them first,
// and counts them all. It lists them as they are now, and may be called while the queue goes on.
func (q *Queue) HeldKeys(limit int) func() (held []HeldKey, total uint64) {
	if q.order.behind == 0 {
		return func() ([]HeldKey, uint64) { return nil, 0 }
	}
	turns, ahead := q.order.turns.Copy(), q.ahead
	retrying, parked := q.retrying.ranges.Copy(), q.parked.ranges.Copy()
	away := map[uint64]Item{} // by place
	for m, item := range q.unackedItems {
		away[m.place] = item
	}
	for _, t := range q.outbox.moving {
		away[t.place] = t.itemRange(Forwarding).Item
	}

	return func() (held []HeldKey, total uint64) {
		behind := lengthsOf(turns)
		add := func(place uint64, head Item) {
			if behind[place] == 0 {
				return
			}
			total++
			key := HeldKey{head.byClock(ahead), behind[place]}
			at, _ := slices.BinarySearchFunc(held, key, func(a, b HeldKey) int {
				return cmp.Or(cmp.Compare(b.Behind, a.Behind), cmp.Compare(a.Head.Message, b.Head.Message))
			})
			held = slices.Insert(held, at, key)
			held = held[:min(len(held), limit)]
		}
		for place, item := range away {
			add(place, item)
		}
		for _, ranges := range []*rangeSet{retrying, parked} {
			ranges.Scan(func(t timedRange) bool { add(t.place, t.itemRange(t.state()).Item); return true })
		}
		return held, total
	}
}

// lengthsOf returns how many messages are behind each head that has any, by the head's place.
func lengthsOf(turns ordered[turn]) map[uint64]uint64 {
	behind := map[uint64]uint64{}
	var head turn
	turns.Ascend(head, func(t turn) bool {
		if t.key == head.key {
			behind[head.place()]++
		} else {
			head = t
		}
		return true
	})
	return behind
}
