package replica

import "time"

const (
	// A stride is the entries that first add up to strideBytes.
	strideBytes = 8 << 20
	// leastPace is the bytes a second below which a follower is not waited for.
	leastPace = 40 << 20
)

// timeFor is how long a follower may take to store so many bytes.
func timeFor(bytes int) time.Duration {
	return min(time.Duration(bytes)*time.Second/leastPace, time.Second)
}

// A pace keeps a majority from running away from a follower that is a little slower. Under full load that
// one would never catch up: the queue would have two copies, and the leader would read the rest from disk.
//
// A stride begins when the followers have the last but one. A follower that takes too long over it is
// left behind, and counts again once it has caught up.
type pace struct {
	bytes   int       // of the stride under way
	strides [3]stride // the latest that are complete, oldest first
	until   time.Time // when the wait is over; zero if there is none
}

type stride struct {
	last  uint64 // the index of its last entry
	bytes int
}

// proposed counts an entry.
func (p *pace) proposed(index uint64, bytes int, now time.Time) {
	p.bytes += bytes
	if p.bytes >= strideBytes {
		p.strides, p.bytes = [3]stride{p.strides[1], p.strides[2], {index, p.bytes}}, 0
		p.until = now.Add(timeFor(p.strides[1].bytes))
	}
}

// wait is how long the next entry should wait at most. within reports whether the last entry of any
// follower lies in a range, its end left out.
func (p *pace) wait(now time.Time, within func(from, to uint64) bool) time.Duration {
	if left := p.until.Sub(now); left > 0 && within(p.strides[0].last, p.strides[1].last) {
		return left
	}
	p.until = time.Time{}
	return 0
}

// keptBy reports whether a follower that has stored so much has not been left behind.
func (p *pace) keptBy(stored uint64) bool {
	return p.strides[0].last > 0 && stored >= p.strides[0].last
}

// holdForFollowers reports whether the next entry must wait for the pace.
func (l *leader) holdForFollowers() bool {
	if l.pace.until.IsZero() {
		return false
	}
	l.awaitsFollower.Store(true) // first, so that no progress goes unnoticed
	wait := l.pace.wait(time.Now(), l.log.followerWithin)
	if wait > 0 {
		l.wakeIn(wait)
	}
	return wait > 0
}
