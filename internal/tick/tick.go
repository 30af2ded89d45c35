// Package tick paces a node's periodic work. Waking a sleeping process costs far more than any of that
// work, so all of it falls on the same instants: an idle node wakes once for every loop that is due.
package tick

import (
	"iter"
	"time"
)

// origin is a whole second of the wall clock, so that peers wake together too, and a node is still up when
// their pings come. It keeps its monotonic reading: a later step of the wall clock moves no tick.
var origin = func() time.Time {
	now := time.Now()
	return now.Add(-time.Duration(now.Nanosecond()))
}()

// Until is the time to the next multiple of an interval.
func Until(interval time.Duration) time.Duration { return interval - time.Since(origin)%interval }

// Every yields 1, 2, 3 and so on at the multiples of an interval, until done is closed. Like a ticker it
// drops the ticks that a frozen or starved process misses, so counting them leaves that time out.
func Every(done <-chan struct{}, interval time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		timer := time.NewTimer(Until(interval))
		defer timer.Stop()
		for count := 1; ; count++ {
			select {
			case <-timer.C:
			case <-done:
				return
			}
			timer.Reset(Until(interval))
			if !yield(count) {
				return
			}
		}
	}
}
