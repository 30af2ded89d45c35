package machine

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

// blockRanges is the most ranges in a block. More would save little memory, and make each change slower.
const blockRanges = 48

// A rangeBlock is some consecutive ranges of a rangeSet. Each but the first is kept as its difference from
// the one before, which takes 3 to 8 bytes instead of 40. Copies of a set share their blocks, so only
// the owner of one may change it.
type rangeBlock struct {
	first, last timedRange
	soonest     messageRange // the first to expire
	differences []byte
	count       int
	owner       *owner
}

// newRangeBlock makes a block of sorted ranges. There must be at least one.
func newRangeBlock(ranges ...timedRange) *rangeBlock {
	buffer := make([]byte, 0, 16*blockRanges)
	soonest := &ranges[0].messageRange
	for i := 1; i < len(ranges); i++ {
		buffer = appendDifference(buffer, &ranges[i-1], &ranges[i])
		if ranges[i].expiresBefore(soonest) {
			soonest = &ranges[i].messageRange
		}
	}
	return &rangeBlock{first: ranges[0], last: ranges[len(ranges)-1], soonest: *soonest, differences: slices.Clone(buffer), count: len(ranges)}
}

// addLast adds a range that sorts after all the others.
func (b *rangeBlock) addLast(t timedRange) {
	b.differences = appendDifference(b.differences, &b.last, &t)
	b.last = t
	b.count++
	if t.expiresBefore(&b.soonest) {
		b.soonest = t.messageRange
	}
	if b.count == blockRanges {
		b.differences = slices.Clone(b.differences) // without the room that it grew by
	}
}

// removeFirst is for a block that has more than one range.
func (b *rangeBlock) removeFirst() {
	wasSoonest := b.soonest == b.first.messageRange
	b.differences = b.first.addDifference(b.differences)
	b.count--
	if !wasSoonest {
		return
	}
	expires := b.soonest.expires != never
	b.soonest = b.first.messageRange
	if expires {
		for t := range b.all() {
			if t.expiresBefore(&b.soonest) {
				b.soonest = t.messageRange
			}
		}
	}
}

// all yields the ranges in order, each time in the same variable.
func (b *rangeBlock) all() iter.Seq[*timedRange] {
	return func(yield func(*timedRange) bool) {
		t, rest := b.first, b.differences
		for yield(&t) && len(rest) > 0 {
			rest = t.addDifference(rest)
		}
	}
}

// A difference is a byte with a bit for each field that is not as expected, and then a varint for each of those.
// What is expected is a range like the one before, of the very next messages. All arithmetic may wrap around.
func appendDifference(out []byte, previous, t *timedRange) []byte {
	differences := [...]int64{
		int64(t.id - previous.id - entry.ID(previous.count)), int64(t.place - previous.nextPlace()), t.expires - previous.expires,
		t.due - previous.due, int64(t.failures) - int64(previous.failures), int64(t.count) - int64(previous.count),
		int64(t.priority) - int64(previous.priority), t.pack() - previous.pack(),
	}
	maskAt := len(out)
	out = append(out, 0)
	for i, difference := range &differences {
		if difference != 0 {
			out[maskAt] |= 1 << i
			out = binary.AppendVarint(out, difference)
		}
	}
	return out
}

// addDifference turns t into the range that follows it, and returns the rest of the input.
func (t *timedRange) addDifference(in []byte) (rest []byte) {
	var differences [8]int64
	rest = in[1:]
	for mask := in[0]; mask != 0; mask &= mask - 1 {
		difference, size := binary.Varint(rest)
		differences[bits.TrailingZeros8(mask)], rest = difference, rest[size:]
	}
	t.id += entry.ID(t.count) + entry.ID(differences[0])
	t.place = t.nextPlace() + uint64(differences[1])
	t.expires += differences[2]
	t.due += differences[3]
	t.failures += uint32(differences[4])
	t.count += uint16(differences[5])
	t.priority += uint8(differences[6])
	if differences[7] != 0 {
		t.marks = unpackMarks(t.pack() + differences[7])
	}
	return rest
}

// nextPlace is the place after the range's last, if it has places.
func (r *messageRange) nextPlace() uint64 {
	if r.place == 0 {
		return 0
	}
	return r.place + uint64(r.count)
}
