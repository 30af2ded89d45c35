package machine

import (
	"cmp"
	"math"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A store knows which bodies in the log are still needed, and their sizes: four bytes a message.
type store struct {
	entries []stored // sorted by index
	empty   int      // entries that have no live message and are not yet cut out
	bytes   uint64   // live, overhead included
	last    int      // where the latest lookup ended; the next one is nearly always for the same entry

	modified modifiedMessages
}

// stored is an entry that holds live messages.
type stored struct {
	index    uint64
	time     int64
	sizes    []uint32 // of the message bodies, by position; see absent and deadLettered
	live     uint32
	overhead uint32 // the average of what a message takes in the log beside its body
}

const (
	absent       = math.MaxUint32 // in place of the size of a message that is not live
	deadLettered = 1 << 31        // set in the size of a dead letter, or a parked or retained message, which is live but no longer in line
)

// open adds a record for the messages of the entry that is being applied.
func (s *store) open(index uint64, e *entry.Entry) {
	if n := e.Bodies(); n > 0 {
		// The entry counts as a message of its own until close, which keeps it from being cut out.
		s.entries = append(s.entries, stored{index: index, time: e.Time, sizes: slices.Repeat([]uint32{absent}, n), live: 1})
	}
}

// add makes a message of the open entry live. size is what it takes in the log.
func (s *store) add(id entry.ID, bodyBytes uint32, size int) {
	e := &s.entries[len(s.entries)-1]
	others, overhead := uint64(e.live-1), uint64(max(0, size-int(bodyBytes)))
	s.bytes -= others * uint64(e.overhead)
	e.overhead = uint32((others*uint64(e.overhead) + overhead) / (others + 1))
	s.bytes += (others+1)*uint64(e.overhead) + uint64(bodyBytes)
	e.sizes[id.Position()] = bodyBytes
	e.live++
}

// close ends what open began.
func (s *store) close(index uint64, effects *Effects) {
	if n := len(s.entries); n > 0 && s.entries[n-1].index == index {
		s.reduce(&s.entries[n-1], 1, effects)
	}
}

func (s *store) search(index uint64) (int, bool) {
	return slices.BinarySearchFunc(s.entries, index, func(e stored, index uint64) int { return cmp.Compare(e.index, index) })
}

func (s *store) find(id entry.ID) *stored {
	if s.last >= len(s.entries) || s.entries[s.last].index != id.Index() {
		i, ok := s.search(id.Index())
		if !ok {
			return nil
		}
		s.last = i
	}
	return &s.entries[s.last]
}

// state returns what sizes has for any message that the queue has ever stored.
func (s *store) state(id entry.ID) uint32 {
	if e := s.find(id); e != nil && id.Position() < len(e.sizes) {
		return e.sizes[id.Position()]
	}
	return absent
}

// holdsAny reports whether any entry from that of first to that of last has a live message.
func (s *store) holdsAny(first, last entry.ID) bool {
	i, _ := s.search(first.Index())
	for ; i < len(s.entries) && s.entries[i].index <= last.Index(); i++ {
		if s.entries[i].live > 0 {
			return true
		}
	}
	return false
}

// markDeadLettered marks count messages from id on as dead letters.
func (s *store) markDeadLettered(id entry.ID, count uint16) {
	sizes := s.find(id).sizes[id.Position():][:count]
	for i := range sizes {
		sizes[i] |= deadLettered
	}
}

// unmarkDeadLettered is the inverse of markDeadLettered.
func (s *store) unmarkDeadLettered(id entry.ID, count uint16) {
	sizes := s.find(id).sizes[id.Position():][:count]
	for i := range sizes {
		sizes[i] &^= deadLettered
	}
}

// bodyBytes sums the body sizes of count live messages from id on.
func (s *store) bodyBytes(id entry.ID, count uint16) (sum int64) {
	for _, size := range s.find(id).sizes[id.Position():][:count] {
		sum += int64(size &^ deadLettered)
	}
	return sum
}

// size is about what a live message takes in the log.
func (s *store) size(id entry.ID) uint32 {
	e := s.find(id)
	return e.sizes[id.Position()]&^deadLettered + e.overhead
}

// release frees count live messages from id on.
func (s *store) release(id entry.ID, count uint16, effects *Effects) {
	e := s.find(id)
	sizes := e.sizes[id.Position():][:count]
	for i, size := range sizes {
		if size == absent {
			panic("machine: a message was released twice")
		}
		s.bytes -= uint64(size&^deadLettered + e.overhead)
		sizes[i] = absent
		s.modified.set(id+entry.ID(i), "")
	}
	s.reduce(e, uint32(count), effects)
}

func (s *store) reduce(e *stored, count uint32, effects *Effects) {
	e.live -= count
	if e.live > 0 {
		return
	}
	e.sizes = nil
	effects.Freed = append(effects.Freed, e.index)
	s.empty++
	if s.empty > len(s.entries)/2 {
		s.entries, s.empty = sweep(s.entries, func(e stored) bool { return e.live == 0 }), 0
	}
}

// sweep removes the unwanted items from a slice, and gives memory back once most of it is unused.
func sweep[T any](list []T, unwanted func(T) bool) []T {
	list = slices.DeleteFunc(list, unwanted)
	if cap(list) > 256 && len(list) < cap(list)/16 {
		return append([]T(nil), list...)
	}
	return list
}
