package replica

import (
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
	"github.com/warrenmq/warren/quorum/internal/machine"
)

const clockTolerance = machine.ClockTolerance * time.Microsecond

// A clockReading is what the cluster's clock showed between two moments of Host.Elapsed.
// Having both keeps a pause of the goroutine from being taken for a step of the clock.
type clockReading struct {
	time          time.Time
	before, after time.Duration
}

func readClock(host Host) (r clockReading) {
	r.before = host.Elapsed()
	r.time = host.Now().Round(0)
	r.after = host.Elapsed()
	return r
}

// stepSince reports whether the clock has been set since an earlier reading, and what it would have shown otherwise.
func (r clockReading) stepSince(earlier clockReading) (expected time.Time, stepped bool) {
	if earlier.time.IsZero() {
		return r.time, false
	}
	least, most := earlier.time.Add(r.before-earlier.after), earlier.time.Add(r.after-earlier.before)
	return least, least.Sub(r.time) > clockTolerance || r.time.Sub(most) > clockTolerance
}

// clockStepped reports whether the queue's timers need an entry to learn of a step.
func (l *leader) clockStepped(reading clockReading) bool {
	_, stepped := reading.stepSince(l.stamp)
	l.mu.Lock()
	defer l.mu.Unlock()
	return stepped || l.queue.ClockWentBack(reading.time.UnixMicro())
}

// proposeClockStep reports a step, if there has been one, ahead of the first entry that is stamped after it.
// Its own entry is stamped as the clock ran before, so the queue's time moves on by just what has passed.
func (l *leader) proposeClockStep(reading clockReading) error {
	expected, stepped := reading.stepSince(l.stamp)
	if !stepped {
		return nil
	}
	l.mu.Lock()
	wanted := l.queue.KeepsOwnTime()
	l.mu.Unlock()
	if !wanted {
		return nil
	}
	var b entry.Builder
	b.Add(&entry.StepClock{To: reading.time.UnixMicro()})
	l.proposed++
	return l.log.propose(entry.Encode(expected.UnixMicro(), b.Seal(entry.Header{})))
}
