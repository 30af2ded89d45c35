package wal

import "github.com/tidwall/btree"

// A span is the stretch of an extent that no later record has replaced.
type span struct {
	first, last uint64
	extent      *extent
}

// spans finds one replica's records of one class. It grows with the number of
// extents, not of records. Spans never overlap.
type spans struct {
	byFirst btree.Map[uint64, *span]
}

// atOrBefore returns the last span that starts no later than index.
func (s *spans) atOrBefore(index uint64) (found *span) {
	if _, top, ok := s.byFirst.Max(); !ok || top.first <= index {
		return top
	}
	s.byFirst.Descend(index, func(_ uint64, sp *span) bool {
		found = sp
		return false
	})
	return found
}

// find returns the extent that holds index, or nil.
func (s *spans) find(index uint64) *extent {
	if sp := s.atOrBefore(index); sp != nil && index <= sp.last {
		return sp.extent
	}
	return nil
}

// within returns the spans that overlap first to last, cut to that range.
func (s *spans) within(first, last uint64) []span {
	if first > last {
		return nil
	}
	from := first
	if sp := s.atOrBefore(first); sp != nil && first <= sp.last {
		from = sp.first
	}
	var found []span
	s.byFirst.Ascend(from, func(_ uint64, sp *span) bool {
		if sp.first > last {
			return false
		}
		found = append(found, span{max(sp.first, first), min(sp.last, last), sp.extent})
		return true
	})
	return found
}

// of returns what remains of an extent.
func (s *spans) of(r *extent) []span {
	var found []span
	for _, sp := range s.within(r.first, r.last()) {
		if sp.extent == r {
			found = append(found, sp)
		}
	}
	return found
}

// put makes r the holder of first to last.
func (s *spans) put(first, last uint64, r *extent) {
	s.cut(first, last)
	if sp := s.atOrBefore(first); sp != nil && sp.extent == r && sp.last+1 == first {
		sp.last = last
		return
	}
	s.byFirst.Set(first, &span{first, last, r})
}

// cut forgets first to last.
func (s *spans) cut(first, last uint64) {
	for {
		sp := s.atOrBefore(last)
		if sp == nil || sp.last < first {
			return
		}
		if sp.last > last {
			s.byFirst.Set(last+1, &span{last + 1, sp.last, sp.extent})
		}
		if sp.first < first {
			sp.last = first - 1
			return
		}
		s.byFirst.Delete(sp.first)
	}
}
