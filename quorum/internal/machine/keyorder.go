package machine

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// Messages with the same order key form a line, and only the head of a line may be delivered. A message joins its
// line when it gets its place, so a delayed one joins when it is due. It leaves when it is acked, dies or is
// taken out of the queue. In between it keeps its turn, whether it is ready, unacked, retrying or parked.
//
// The messages behind a head are ready like any others, and so expire, are counted and are dropped like them.
// Only delivery goes by a second set, which leaves them out. So a long line costs the other keys nothing.
//
// Invariant: a range with a key has one message.
type keyOrder struct {
	keys map[uint64][]uint64 // by entry and position, for entries that have any; 0 is no key

	// These follow from the keys and the ranges, and are zero while no line has a message.
	turns       ordered[turn]
	deliverable *rangeSet // the ready ranges that are behind no other
	lines       int64
	behind      int64 // the other ready messages
}

// A turn is a message in its line. Its place and its priority are what finds it among the ready ones.
type turn struct {
	key  uint64
	slot uint64 // the place, and in the lowest byte the priority
}

func turnOf(key uint64, r messageRange) turn { return turn{key, r.place<<8 | uint64(r.priority)} }

func (t turn) place() uint64 { return t.slot >> 8 }

func (t turn) before(other turn) bool {
	return t.key < other.key || t.key == other.key && t.slot < other.slot
}

func (o *keyOrder) keyOf(id entry.ID) uint64 {
	if len(o.keys) == 0 {
		return 0
	}
	if keys := o.keys[id.Index()]; keys != nil {
		return keys[id.Position()]
	}
	return 0
}

// setKey notes the key of a stored message, if it has one.
func (q *Queue) setKey(id entry.ID, key uint64) {
	if key == 0 {
		return
	}
	o := &q.order
	if o.keys == nil {
		o.keys = map[uint64][]uint64{}
	}
	keys := o.keys[id.Index()]
	if keys == nil {
		keys = make([]uint64, len(q.store.find(id).sizes))
		o.keys[id.Index()] = keys
	}
	keys[id.Position()] = key
}

// forgetKeys drops the keys of entries that have no message any more.
func (o *keyOrder) forgetKeys(freed []uint64) {
	for _, index := range freed {
		delete(o.keys, index)
	}
	if len(o.keys) == 0 {
		o.keys = nil // a map never shrinks
	}
}

// head returns the first turn of a key's line.
func (o *keyOrder) head(key uint64) (turn, bool) {
	first, ok := o.turns.Ceiling(turn{key: key})
	return first, ok && first.key == key
}

// isBehind reports whether a message that is in its line must wait for another.
func (o *keyOrder) isBehind(r messageRange) bool {
	key := o.keyOf(r.id)
	if key == 0 {
		return false
	}
	first, _ := o.head(key)
	return first.place() != r.place
}

// joinLine puts a message that has just got its place in its line, if it has a key.
func (q *Queue) joinLine(r messageRange) {
	o := &q.order
	key := o.keyOf(r.id)
	if key == 0 {
		return
	}
	if o.turns == nil {
		o.turns, o.deliverable = newTree(turn.before), q.ready.ranges.Copy()
	}
	if _, ok := o.head(key); !ok {
		o.lines++
	}
	o.turns.Set(turnOf(key, r))
}

// leaveLine takes a message out of its line, if it is in one. It must not be among the ready ones.
func (q *Queue) leaveLine(r messageRange) {
	o := &q.order
	if o.turns == nil {
		return
	}
	left, ok := o.turns.Delete(turnOf(o.keyOf(r.id), r))
	if !ok {
		return
	}
	switch next, more := o.head(left.key); {
	case o.turns.Len() == 0:
		*o = keyOrder{keys: o.keys}
	case !more:
		o.lines--
	case next.slot > left.slot:
		if head, ready := findTurn(q.ready.ranges, next); ready {
			o.deliverable.Set(head)
			o.behind--
		}
	}
}

// findTurn finds a message among ready ranges.
func findTurn(ready *rangeSet, t turn) (found timedRange, ok bool) {
	ready.Ascend(timedRange{messageRange: messageRange{priority: uint8(t.slot), place: t.place()}}, func(first timedRange) bool {
		found, ok = first, first.place == t.place()
		return false
	})
	return found, ok
}

// addReady and removeReady keep deliverable in step with the ready ranges.
func (o *keyOrder) addReady(r messageRange) {
	switch {
	case o.turns == nil:
	case o.isBehind(r):
		o.behind++
	default:
		o.deliverable.Set(timedRange{messageRange: r})
	}
}

func (o *keyOrder) removeReady(r messageRange) {
	if o.turns == nil {
		return
	}
	t := timedRange{messageRange: r}
	if next, ok := o.deliverable.Min(); ok && next == t || !o.isBehind(r) {
		o.deliverable.Delete(t)
	} else {
		o.behind--
	}
}

// deliverable returns the ranges that may be delivered now.
func (q *Queue) deliverable() *rangeSet {
	if q.order.turns == nil {
		return q.ready.ranges
	}
	return q.order.deliverable
}

// rebuildLines works the lines out from where the messages are.
func (q *Queue) rebuildLines() {
	o := &q.order
	*o = keyOrder{keys: o.keys}
	if len(o.keys) == 0 {
		return
	}
	join := func(t timedRange) bool {
		if t.place != 0 {
			q.joinLine(t.messageRange)
		}
		return true
	}
	for _, state := range []State{Ready, Retrying, Parked} {
		q.ranges(state).Scan(join)
	}
	for _, t := range q.away() {
		join(t)
	}
	if o.turns != nil {
		o.deliverable = newRangeSet()
		q.ready.ranges.Scan(func(t timedRange) bool { o.addReady(t.messageRange); return true })
	}
}

func (o *keyOrder) code(c *codec.Coder) {
	if !c.Field(entry.TagKeyOrder, len(o.keys) > 0) {
		return
	}
	indexes := slices.Sorted(maps.Keys(o.keys))
	if c.Decoding() {
		o.keys = map[uint64][]uint64{}
	}
	codec.List(c, &indexes, func(index *uint64) {
		codec.Uint(c, index)
		keys := o.keys[*index]
		codec.List(c, &keys, func(key *uint64) { codec.Uint(c, key) })
		if c.Decoding() {
			o.keys[*index] = slices.Clone(keys) // without the room that it grew by
		}
	})
}
