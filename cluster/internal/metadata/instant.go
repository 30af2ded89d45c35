package metadata

import "time"

// An instant is a reading of both of the machine's clocks, by which a holder times its lease.
//
// Neither is enough alone. The monotonic clock stops while the machine is suspended, and the wall clock can
// be set back. A wall clock that is set forward only ends a lease early, until the next renewal. Linux has a
// clock with neither fault, but Go reads it by a system call, and a lease is checked for every publish.
type instant struct {
	monotonic time.Duration // a reading of Group.now
	wall      int64         // Unix nanoseconds
}

func (g *Group) instant() instant {
	now := time.Now()
	return instant{monotonic: now.Sub(g.opened), wall: now.UnixNano() + g.wallOffset.Load()}
}

// since returns the most time that may have passed since an earlier instant.
func (i instant) since(earlier instant) time.Duration {
	return max(i.monotonic-earlier.monotonic, time.Duration(i.wall-earlier.wall))
}
