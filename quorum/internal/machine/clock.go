package machine

import "github.com/warrenmq/warren/quorum/internal/entry"

// The cluster's clock can be set, in either direction. A queue's time then goes on from where it was, and stays
// ahead of the clock or behind it by the size of that step, so that TTLs and delays neither end early nor stand
// still. Times that enter or leave the queue are converted.
//
// A leader reports the steps that it sees. One that falls between two leaders shows only in the stamps. A step
// back is plain there, but a step forward looks like time that has passed. If it undoes a step back, it must
// not expire everything, so a long gap between two entries first uses up what the queue is ahead by. While a
// timer runs, the queue asks for entries often enough that no other gap is that long.
const (
	// ClockTolerance is the largest step, in microseconds, that a queue's time simply follows or waits out.
	ClockTolerance = 1_000_000
	// A queue that is ahead by no more than this lets its timers be late by as much, and asks for no entries.
	minorLead = 60 * 1_000_000
)

// KeepsOwnTime reports whether the queue's time may differ from the clock's. A stream's may not, as its
// messages are found by their times.
func (q *Queue) KeepsOwnTime() bool { return q.parks() && !q.settings.Stream }

// followClock moves the queue's time on to an entry's stamp.
func (q *Queue) followClock(stamp int64) {
	switch {
	case q.ClockWentBack(stamp):
		q.ahead = q.now - stamp
	case q.ahead > 0 && q.fromClock(stamp)-q.now > q.ahead/2:
		q.ahead = max(q.now-stamp, 0)
	}
	q.now = max(q.now, q.fromClock(stamp))
}

func (q *Queue) stepClock(command *entry.StepClock) {
	if q.KeepsOwnTime() {
		q.ahead = q.now - command.To
	}
}

// ClockWentBack reports whether an entry with this stamp would show the queue that the clock has been set back.
func (q *Queue) ClockWentBack(stamp int64) bool {
	return q.KeepsOwnTime() && q.fromClock(stamp) < q.now-ClockTolerance
}

// clockDeadline is the latest time for the next entry while any timer runs.
func (q *Queue) clockDeadline() int64 {
	if q.ahead <= minorLead {
		return never
	}
	return after(q.now, q.ahead/4)
}

// fromClock converts a time of the clock to the queue's.
func (q *Queue) fromClock(time int64) int64 { return offsetTime(time, q.ahead) }

// toClock is the inverse of fromClock.
func (q *Queue) toClock(time int64) int64 { return offsetTime(time, -q.ahead) }

// offsetTime moves a time either way, without overflow. It leaves 0, which stands for none, and never.
func offsetTime(time, by int64) int64 {
	switch {
	case time <= 0 || time == never:
		return time
	case by < 0:
		return max(time+by, 1)
	}
	return after(time, by)
}
