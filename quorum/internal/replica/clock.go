package replica

import (
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

// A clockWatch notices when the cluster's clock is set back, by comparing it with this machine's monotonic time.
type clockWatch struct {
	reading time.Time // the latest
	readAt  time.Time // by this machine
	unset   time.Time // what the clock would have shown but for a step that is not in the log yet, or zero
}

// read reads the clock. It measures the interval from after one reading to before the next, so a pause of
// this goroutine is never taken for a step.
func (c *clockWatch) read(host Host) time.Time {
	expected := c.reading.Add(time.Since(c.readAt))
	now := host.Now().Round(0)
	if !c.reading.IsZero() && expected.Sub(now) > machine.ClockTolerance*time.Microsecond {
		c.unset = expected
	}
	c.reading, c.readAt = now, time.Now()
	return now
}

// clockWentBack reports whether the queue's timers need an entry to learn of a step back.
func (l *leader) clockWentBack(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.clock.unset.IsZero() || l.queue.ClockWentBack(now.UnixMicro())
}

// markClockStep precedes the first entry after a step back with an empty one, stamped as the clock ran before.
// The queue would otherwise take the step for smaller by the time since its last entry, and its timers be that late.
func (l *leader) markClockStep() error {
	stamp := l.clock.unset
	l.clock.unset = time.Time{}
	if stamp.IsZero() || !l.timed {
		return nil
	}
	l.proposed++
	return l.log.propose(entry.Encode(stamp.UnixMicro()))
}
