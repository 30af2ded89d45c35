package machine

import "slices"

// A rangeSet is a sorted set of ranges: the soonest due first, and then in the order of delivery.
//
// Messages that differ in priority, TTL or delay take a range each, so the ranges are packed into blocks.
// How they are cut into blocks shows in no result, and may differ between replicas.
type rangeSet struct {
	blocks   ordered[*rangeBlock] // by their first ranges
	expiring ordered[*rangeBlock] // those with a range that expires, soonest first
	count    int
	probe    rangeBlock // to search blocks with, without an allocation
	owner    *owner     // of the blocks that it has made since it was last copied
}

// An owner is known only by its address, and so must have a size.
type owner struct{ _ byte }

func newRangeSet() *rangeSet {
	return &rangeSet{
		blocks:   newTree(func(a, b *rangeBlock) bool { return a.first.compare(b.first) < 0 }),
		expiring: newTree(func(a, b *rangeBlock) bool { return a.soonest.expiresBefore(&b.soonest) }),
		owner:    new(owner),
	}
}

// Copy takes constant time.
func (s *rangeSet) Copy() *rangeSet {
	s.owner = new(owner)
	return &rangeSet{blocks: s.blocks.Copy(), expiring: s.expiring.Copy(), count: s.count, owner: new(owner)}
}

func (s *rangeSet) Len() int { return s.count }

func (s *rangeSet) Min() (timedRange, bool) {
	if b, ok := s.blocks.Min(); ok {
		return b.first, true
	}
	return timedRange{}, false
}

func (s *rangeSet) Max() (timedRange, bool) {
	if b, ok := s.blocks.Max(); ok {
		return b.last, true
	}
	return timedRange{}, false
}

// FirstToExpire finds no range if none ever expires.
func (s *rangeSet) FirstToExpire() (messageRange, bool) {
	if b, ok := s.expiring.Min(); ok {
		return b.soonest, true
	}
	return messageRange{}, false
}

// Set adds a range. It replaces one that sorts the same.
func (s *rangeSet) Set(t timedRange) {
	b := s.blockFor(t)
	switch {
	case b == nil, b.count == blockRanges && t.compare(b.last) > 0:
		s.add(newRangeBlock(t))
	case t.compare(b.last) > 0:
		s.change(b, func(b *rangeBlock) { b.addLast(t) })
	default:
		ranges := s.unpack(b, make([]timedRange, 0, blockRanges+1))
		if i, found := slices.BinarySearchFunc(ranges, t, timedRange.compare); found {
			ranges[i] = t
		} else {
			ranges = slices.Insert(ranges, i, t)
		}
		s.pack(ranges)
	}
}

// Delete removes the range that sorts as t does, if there is one.
func (s *rangeSet) Delete(t timedRange) {
	b := s.blockFor(t)
	switch {
	case b == nil:
	case t.compare(b.first) != 0:
		s.deleteWithin(b, t)
	case b.count == 1:
		s.remove(b)
	default:
		s.change(b, (*rangeBlock).removeFirst)
	}
}

// deleteWithin joins what is left of a block to the next one if that is little, so that memory follows the ranges that remain.
func (s *rangeSet) deleteWithin(b *rangeBlock, t timedRange) {
	ranges := s.unpack(b, make([]timedRange, 0, blockRanges+blockRanges/4))
	if i, found := slices.BinarySearchFunc(ranges, t, timedRange.compare); found {
		ranges = slices.Delete(ranges, i, i+1)
	}
	if len(ranges) < blockRanges/4 {
		if next, ok := s.blocks.Ceiling(b); ok {
			ranges = s.unpack(next, ranges)
		}
	}
	s.pack(ranges)
}

func (s *rangeSet) PopMin() (timedRange, bool) {
	t, ok := s.Min()
	s.Delete(t)
	return t, ok
}

// Scan calls each with the ranges in order, until it returns false.
func (s *rangeSet) Scan(each func(timedRange) bool) {
	if first, ok := s.Min(); ok {
		s.Ascend(first, each)
	}
}

// Ascend is Scan without the ranges that sort before from.
func (s *rangeSet) Ascend(from timedRange, each func(timedRange) bool) {
	start := s.blockFor(from)
	if start == nil {
		return
	}
	s.blocks.Ascend(start, func(b *rangeBlock) bool {
		for t := range b.all() {
			if (b != start || t.compare(from) >= 0) && !each(*t) {
				return false
			}
		}
		return true
	})
}

func (s *rangeSet) Items() []timedRange {
	return slices.AppendSeq(make([]timedRange, 0, s.count), s.Scan)
}

// blockFor returns the last block that starts at or before t, or else the first. It is nil if the set is empty.
func (s *rangeSet) blockFor(t timedRange) *rangeBlock {
	s.probe.first = t
	b, ok := s.blocks.Floor(&s.probe)
	if !ok {
		b, _ = s.blocks.Min()
	}
	return b
}

// unpack removes a block, and appends its ranges to a list.
func (s *rangeSet) unpack(b *rangeBlock, list []timedRange) []timedRange {
	s.remove(b)
	for t := range b.all() {
		list = append(list, *t)
	}
	return list
}

// pack adds sorted ranges that fill at most two blocks.
func (s *rangeSet) pack(ranges []timedRange) {
	if len(ranges) > blockRanges {
		cut := cutAt(ranges)
		s.add(newRangeBlock(ranges[:cut]...))
		ranges = ranges[cut:]
	}
	s.add(newRangeBlock(ranges...))
}

// cutAt chooses where to cut more ranges than a block takes. New messages go last among those of their priority,
// and adding to the end of a block is much the cheapest, so it prefers a cut between two priorities.
func cutAt(ranges []timedRange) int {
	for i := len(ranges) - blockRanges; i <= blockRanges; i++ {
		if ranges[i].due == 0 && ranges[i].priority != ranges[i-1].priority {
			return i
		}
	}
	return len(ranges) / 2
}

// change changes a block in a way that keeps its place among the others. It first copies one that may be shared.
func (s *rangeSet) change(b *rangeBlock, change func(*rangeBlock)) {
	if b.soonest.expires != never {
		s.expiring.Delete(b)
	}
	if b.owner != s.owner {
		own := *b
		own.owner, own.differences = s.owner, slices.Clip(b.differences)
		b = &own
		s.blocks.Set(b)
	}
	s.count -= b.count
	change(b)
	s.count += b.count
	if b.soonest.expires != never {
		s.expiring.Set(b)
	}
}

func (s *rangeSet) add(b *rangeBlock) {
	b.owner = s.owner
	s.blocks.Set(b)
	if b.soonest.expires != never {
		s.expiring.Set(b)
	}
	s.count += b.count
}

func (s *rangeSet) remove(b *rangeBlock) {
	s.blocks.Delete(b)
	if b.soonest.expires != never {
		s.expiring.Delete(b)
	}
	s.count -= b.count
}
