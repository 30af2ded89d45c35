package replica

import "time"

const (
	// A window is the entries that first add up to windowBytes.
	windowBytes = 8 << 20
	// leastRate is the bytes a second below which a follower is not waited for.
	leastRate = 40 << 20
)

// timeFor is how long a follower may take to store so many bytes.
func timeFor(bytes int) time.Duration {
	return min(time.Duration(bytes)*time.Second/leastRate, time.Second)
}

// flowControl slows the leader down for a follower that lags a little. Under full load that one would never
// catch up: the queue would have two copies, and the leader would read the rest from disk.
//
// A new window opens when the followers have stored the last but one. If a follower takes too long over
// that, the leader waits once and then goes on without it, until it has caught up.
type flowControl struct {
	bytes   int       // of the window under way
	windows [3]window // the latest that are complete, oldest first
	until   time.Time // when the wait is over; zero if there is none
}

type window struct {
	last  uint64 // the index of its last entry
	bytes int
}

// proposed counts an entry.
func (f *flowControl) proposed(index uint64, bytes int, now time.Time) {
	f.bytes += bytes
	if f.bytes >= windowBytes {
		f.windows, f.bytes = [3]window{f.windows[1], f.windows[2], {index, f.bytes}}, 0
		f.until = now.Add(timeFor(f.windows[1].bytes))
	}
}

// wait is how long the next entry should wait at most. within reports whether the last entry of any
// follower lies in a range, its end left out.
func (f *flowControl) wait(now time.Time, within func(from, to uint64) bool) time.Duration {
	if left := f.until.Sub(now); left > 0 && within(f.windows[0].last, f.windows[1].last) {
		return left
	}
	f.until = time.Time{}
	return 0
}

// keepsUp reports whether a follower that has stored so much has not been left behind.
func (f *flowControl) keepsUp(stored uint64) bool {
	return f.windows[0].last > 0 && stored >= f.windows[0].last
}

// holdForFollowers reports whether the next entry must wait for a follower that lags.
func (l *leader) holdForFollowers() bool {
	if l.flow.until.IsZero() {
		return false
	}
	l.awaitsFollower.Store(true) // first, so that no progress goes unnoticed
	wait := l.flow.wait(time.Now(), l.log.followerWithin)
	if wait > 0 {
		l.wakeIn(wait)
	}
	return wait > 0
}
