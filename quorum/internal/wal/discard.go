package wal

import (
	"fmt"
	"math"

	"github.com/warrenmq/warren/internal/codec"
)

// keyDiscarded is the stable key of a replica's discards. Its value is two uvarints for each.
const keyDiscarded = "DiscardedBodies"

// A discard says that the bodies above an index are void in the segments up to a number. Their records stay on
// disk until those segments are freed, and a replay would otherwise bring them back.
type discard struct{ above, segment uint64 }

// DiscardShipped durably forgets the bodies that were shipped for a snapshot which has not been installed.
// A stopped replica must do so before it goes on without its group: it will commit other entries at those
// indexes, and a body would be read in place of each.
func (s *Store) DiscardShipped() error {
	return s.commit(func() error {
		latest := discard{above: s.snapshotIndex()}
		for _, sp := range s.spans[classBody].within(latest.above+1, math.MaxUint64) {
			latest.segment = max(latest.segment, sp.extent.segment.number)
		}
		if latest.segment == 0 {
			return nil
		}
		earlier, err := s.discards()
		if err != nil {
			return err
		}
		var value []byte
		for _, d := range append(earlier, latest) {
			if d.segment >= s.log.segments[0].number {
				value = codec.AppendUint(value, d.above, d.segment)
			}
		}
		if s.stable == nil {
			s.stable = make(map[string][]byte)
		}
		s.stable[keyDiscarded] = value
		if head := s.log.head(); head.number == latest.segment {
			head.ended = true // or the discard would cover later bodies too
		}
		s.applyDiscard(latest)
		s.writeState()
		s.needsChanged()
		return nil
	})
}

func (s *Store) discards() (discards []discard, err error) {
	r := codec.NewReader(s.stable[keyDiscarded])
	for r.Len() > 0 && r.Err() == nil {
		discards = append(discards, discard{above: r.Uint(), segment: r.Uint()})
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("the discarded bodies of group %d: %w", s.key.Group, err)
	}
	return discards, nil
}

func (s *Store) applyDiscard(d discard) {
	bodies := &s.spans[classBody]
	for _, sp := range bodies.within(d.above+1, math.MaxUint64) {
		if sp.extent.segment.number <= d.segment {
			bodies.cut(sp.first, sp.last)
		}
	}
}

// replayDiscards takes the void bodies out of a replica whose parts have been replayed.
func (s *Store) replayDiscards() error {
	discards, err := s.discards()
	for _, d := range discards {
		s.applyDiscard(d)
	}
	return err
}
