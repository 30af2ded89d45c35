package machine

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/quorum/internal/entry"
)

// A Depth is the part of Stats that is worth knowing of a queue that has lost its leader.
type Depth struct {
	Ready, Unacked, Delayed, Prepared uint64
	ParkedFor                         [entry.ParkReasons]uint64
	ReadyBytes, StoredBytes           uint64
}

// Depth returns what the queue holds.
func (q *Queue) Depth() Depth {
	s := q.Stats()
	return Depth{s.Ready, s.Unacked, s.Delayed, s.Prepared, s.ParkedFor, s.ReadyBytes, s.StoredBytes}
}

// Parked is the sum of ParkedFor.
func (d *Depth) Parked() (sum uint64) {
	for _, n := range d.ParkedFor {
		sum += n
	}
	return sum
}

// Code encodes or decodes the depth.
func (d *Depth) Code(c *codec.Coder) {
	codec.Uint(c, &d.Ready, &d.Unacked, &d.Delayed, &d.Prepared, &d.ReadyBytes, &d.StoredBytes)
	codec.Uint(c, &d.ParkedFor[entry.DefaultLimit], &d.ParkedFor[entry.NoRoute], &d.ParkedFor[entry.Cycle])
}

// LastChange is when, by the clock, the queue's latest entry was made. It is 0 if it has applied none.
func (q *Queue) LastChange() int64 {
	if q.revision == 0 {
		return 0
	}
	return q.toClock(q.now)
}
