package standby

import (
	"maps"
	"slices"
	"time"
)

const (
	// maxOpenInstants bounds the instants that wait to be covered, each of which may list every queue.
	maxOpenInstants = 8
	// After so many rounds in which messages have moved on ahead of the reads, the queues are asked to hold them.
	hopsBeforeHold = 2
)

// A checkpoint is reached when the standby has every message that was in some queues when it began, or the message
// has been acked. Queues are read at different moments, so a message may leave one that is yet to be read for one
// that has been. The checkpoint then goes on to the queues that it may have gone to.
type checkpoint struct {
	// needs has, for each queue that it waits for, the index up to which that must be copied. That is 0 until the next heads.
	needs   map[uint64]uint64
	escaped map[uint64]bool // the queues that messages have left uncopied since it began
	hops    int
	widened bool // see widen
}

func (c *checkpoint) reached() bool { return len(c.needs) == 0 }

// pursues reports whether it still waits for a queue that messages escape from.
func (c *checkpoint) pursues() bool {
	for queue := range c.needs {
		if c.escaped[queue] {
			return true
		}
	}
	return false
}

// widen is for a checkpoint that waits for a queue which has been deleted. Its messages may have been moved to any other
// before that. It happens once at most, since short-lived queues would otherwise keep the checkpoint open for ever.
func (c *checkpoint) widen(heads map[uint64]uint64) {
	if !c.widened {
		maps.Copy(c.needs, heads)
	}
	c.widened = true
}

// An instant is the start of a round, with the checkpoint for all queues.
type instant struct {
	checkpoint
	at time.Time
}

// A reading is what the standby knows of one of the first site's queues.
type reading struct {
	reached uint64 // it has been offered all messages up to this index
	targets []uint64
}

// coverage works out up to which instant the standby has everything, and when it may let go of a message that has left
// its queue for another. It does no I/O and reads no clock.
//
// A round calls begin, then noteRead for what it has stored, and then end.
type coverage struct {
	// through is the latest instant such that every message that was confirmed before it is here, or has been acked.
	through time.Time

	queues   map[uint64]*reading
	instants []*instant
	// handOvers are by the queue whose messages have gone to others.
	handOvers map[uint64]*checkpoint
	escaped   []uint64 // in this round
}

func newCoverage() *coverage {
	return &coverage{queues: map[uint64]*reading{}, handOvers: map[uint64]*checkpoint{}}
}

func (v *coverage) checkpoints(yield func(*checkpoint) bool) {
	for _, each := range v.instants {
		if !yield(&each.checkpoint) {
			return
		}
	}
	for _, c := range v.handOvers {
		if !yield(c) {
			return
		}
	}
}

// begin takes where each queue's log ends, or 0 if it has no leader. at is before that was asked for.
func (v *coverage) begin(at time.Time, heads map[uint64]uint64) {
	for queue := range v.queues {
		if _, exists := heads[queue]; !exists {
			delete(v.queues, queue)
			delete(v.handOvers, queue)
		}
	}
	now := &instant{checkpoint{needs: map[uint64]uint64{}}, at}
	for queue, head := range heads {
		if v.queues[queue] == nil {
			v.queues[queue] = new(reading)
		}
		if head == 0 || head > v.queues[queue].reached {
			now.needs[queue] = head
		}
	}
	// At the bound the latest gives way, since the earlier ones are the nearest to being reached.
	v.instants = append(v.instants[:min(len(v.instants), maxOpenInstants-1)], now)
	for c := range v.checkpoints {
		needed := len(c.needs)
		for queue, index := range c.needs {
			if head, exists := heads[queue]; !exists {
				delete(c.needs, queue)
			} else if index == 0 {
				c.needs[queue] = head
			}
		}
		if len(c.needs) < needed {
			c.widen(heads)
		}
	}
}

// restart is for a queue whose copy starts again.
func (v *coverage) restart(queue uint64) {
	if r := v.queues[queue]; r != nil {
		r.reached = 0
	}
	delete(v.handOvers, queue)
	for c := range v.checkpoints {
		if _, needed := c.needs[queue]; needed {
			c.needs[queue] = 0
		}
	}
}

// noteRead says that a read of a queue has been stored.
func (v *coverage) noteRead(queue, reached uint64, targets []uint64, escaped bool) {
	r := v.queues[queue]
	r.reached, r.targets = max(r.reached, reached), targets
	if escaped {
		v.escaped = append(v.escaped, queue)
	}
}

// end moves the checkpoints on by the reads of the round.
func (v *coverage) end() {
	for c := range v.checkpoints {
		var left []uint64
		for _, queue := range v.escaped {
			if c.escaped == nil {
				c.escaped = map[uint64]bool{}
			}
			c.escaped[queue] = true
			if _, needed := c.needs[queue]; needed {
				left = append(left, queue)
			}
		}
		for queue, index := range c.needs {
			if index != 0 && v.queues[queue].reached >= index {
				delete(c.needs, queue)
			}
		}
		if v.needTargets(c, left, func(queue uint64) bool { return c.escaped[queue] }) {
			c.hops++
		}
	}
	v.escaped = nil
	for i, each := range slices.Backward(v.instants) {
		if each.reached() {
			v.through, v.instants = each.at, slices.Delete(v.instants, 0, i+1)
			break
		}
	}
}

// needTargets has a checkpoint wait for the targets of some queues, and for the targets of those that a message may
// have passed through already. It reports whether there are any.
func (v *coverage) needTargets(c *checkpoint, from []uint64, passable func(queue uint64) bool) bool {
	added := map[uint64]bool{}
	for i := 0; i < len(from); i++ {
		r := v.queues[from[i]]
		if r == nil {
			continue
		}
		for _, target := range r.targets {
			if !added[target] && passable(target) {
				from = append(from, target)
			}
			added[target], c.needs[target] = true, 0
		}
	}
	return len(added) > 0
}

// beginHandOver is for a queue that has forwarded messages. It comes after the end of the round that found that out.
func (v *coverage) beginHandOver(queue uint64) {
	c := &checkpoint{needs: map[uint64]uint64{}}
	v.needTargets(c, []uint64{queue}, func(uint64) bool { return true })
	v.handOvers[queue] = c
}

// endHandOver reports whether those messages are here in their new queues, so that the old copies can go.
func (v *coverage) endHandOver(queue uint64) bool {
	if c := v.handOvers[queue]; c != nil && !c.reached() {
		return false
	}
	delete(v.handOvers, queue)
	return true
}

// needsHold reports whether messages go round between queues faster than those are read.
func (v *coverage) needsHold() bool {
	for c := range v.checkpoints {
		if c.hops >= hopsBeforeHold && c.pursues() {
			return true
		}
	}
	return false
}
