package machine

import (
	"cmp"
	"iter"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// Contents lists every message once, in an order in which publishing them makes the same queue again.
// First come those that are ready, with the unacked ones back in their places. Those that wait follow in
// the order of the log, which is the cheapest to read, then those that are parked, the dead letters that are
// on their way, and those that are prepared under an ID. A message that is being moved is listed where it came from.
//
// Where messages have keys, their lines must form again. So all that have a place come first, in the order of those.
//
// As with List, the list is of this moment, and most of the work is left to its reader.
func (q *Queue) Contents() iter.Seq[Item] {
	var last []itemRange
	for r := range q.outbox.itemRanges {
		if r.Dead {
			last = append(last, r)
		}
	}
	q.groupRanges(func(r itemRange) bool { last = append(last, r); return true })
	if q.settings.Stream {
		return q.items(slices.Values(append([]itemRange{{Item{Offset: q.stream.first()}, q.Ready()}}, last...)), 0, never)
	}
	ready, delayed, retrying := q.ready.ranges.Copy(), q.delayed.ranges.Copy(), q.retrying.ranges.Copy()
	parked, away, keyed := q.parked.ranges.Copy(), q.away(), q.order.turns != nil

	return q.items(func(yield func(itemRange) bool) {
		waiting := append(delayed.Items(), retrying.Items()...)
		for _, t := range away {
			switch t.state() {
			case Ready:
				ready.Set(t)
			case Parked:
				parked.Set(t)
			default:
				waiting = append(waiting, t)
			}
		}
		slices.SortFunc(waiting, func(a, b timedRange) int { return cmp.Compare(a.id, b.id) })
		parts := []iter.Seq[timedRange]{ready.Scan, slices.Values(waiting), parked.Scan}
		if keyed {
			parts = []iter.Seq[timedRange]{byPlace(parts)}
		}
		for _, part := range parts {
			for t := range part {
				if !yield(t.itemRange(t.state())) {
					return
				}
			}
		}
		slices.Values(last)(yield)
	}, 0, never)
}

// byPlace joins some lists, and brings the ranges that have places to the front.
func byPlace(parts []iter.Seq[timedRange]) iter.Seq[timedRange] {
	var all []timedRange
	for _, part := range parts {
		all = slices.AppendSeq(all, part)
	}
	slices.SortStableFunc(all, func(a, b timedRange) int { return cmp.Compare(a.place-1, b.place-1) }) // no place wraps around
	return slices.Values(all)
}

// away returns, in no order, the messages that may yet come back: those that are unacked, as they would be
// then, those that have been read ahead, and those that are being moved.
func (q *Queue) away() (list []timedRange) {
	for m := range q.unackedItems {
		m.failures++
		list = append(list, timedRange{messageRange: m})
	}
	for h := range q.bufferedMessages {
		m := h.message
		m.maybeSeen = true
		list = append(list, timedRange{messageRange: m})
	}
	for _, t := range q.outbox.moving {
		list = append(list, t)
	}
	return list
}

// Find lists those of the sorted messages that are in the queue, which is not a stream. As with List, the
// list is of this moment, and most of the work is left to its reader.
func (q *Queue) Find(ids []entry.ID) iter.Seq[Item] {
	among := func(r itemRange) (found []itemRange) {
		at, _ := slices.BinarySearch(ids, r.Message)
		for end := r.Message + entry.ID(r.count); at < len(ids) && ids[at] < end; at++ {
			found = append(found, itemRange{r.Item, 1})
			found[len(found)-1].Message = ids[at]
		}
		return found
	}
	var found []itemRange
	for _, list := range []iter.Seq[itemRange]{q.unacked, q.outbox.itemRanges, q.preparedRanges} {
		for r := range list {
			if !q.outbox.isRewound(r.Item) {
				found = append(found, among(r)...)
			}
		}
	}
	sets := []*rangeSet{q.copyUndelivered(), q.delayed.ranges.Copy(), q.retrying.ranges.Copy(), q.parked.ranges.Copy()}
	return q.items(func(yield func(itemRange) bool) {
		found := slices.Clone(found)
		for _, set := range sets {
			for t := range set.Scan {
				found = append(found, among(t.itemRange(t.state()))...)
			}
		}
		slices.Values(found)(yield)
	}, 0, never)
}
