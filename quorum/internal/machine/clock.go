package machine

// A queue's time never goes back, but the cluster's clock can be set back. The queue's time then goes on from
// where it was, and stays ahead of the clock by the size of that step, so that TTLs and delays keep running.
// Times that enter or leave the queue are converted.
//
// If the step was itself the mistake, a step forward will undo it, and must not expire everything. So a long
// gap between two entries uses up the difference first. While a timer runs, the queue asks for entries often
// enough that no gap looks like one.
const (
	// ClockTolerance is the step back, in microseconds, that a queue simply waits out.
	ClockTolerance = 1_000_000
	// A queue that is ahead by no more than this lets its timers be late by as much, and asks for no entries.
	minorLead = 60 * 1_000_000
)

// followClock moves the queue's time on to an entry's stamp.
func (q *Queue) followClock(stamp int64) {
	if gap := q.fromClock(stamp) - q.now; q.ClockWentBack(stamp) || q.ahead > 0 && gap > q.ahead/2 {
		q.ahead = max(q.now-stamp, 0)
	}
	q.now = max(q.now, q.fromClock(stamp))
}

// ClockWentBack reports whether an entry with this stamp would show the queue that the clock has been set back.
// A stream waits for the clock instead: its messages are found by their times, which must stay those of the clock.
func (q *Queue) ClockWentBack(stamp int64) bool {
	return q.parks() && !q.settings.Stream && q.fromClock(stamp) < q.now-ClockTolerance
}

// clockDeadline is the latest time for the next entry while any timer runs.
func (q *Queue) clockDeadline() int64 {
	if q.ahead <= minorLead {
		return never
	}
	return after(q.now, q.ahead/4)
}

// fromClock converts a time of the clock to the queue's. It leaves 0, which stands for none.
func (q *Queue) fromClock(time int64) int64 {
	if time <= 0 {
		return time
	}
	return after(time, q.ahead)
}

// toClock is the inverse of fromClock.
func (q *Queue) toClock(time int64) int64 { return behind(time, q.ahead) }

func behind(time, by int64) int64 {
	if time <= 0 || time == never {
		return time
	}
	return max(time-by, 1)
}
