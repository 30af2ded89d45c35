package replica

import "time"

const (
	// maxEntries bounds the full entries that are uncommitted.
	maxEntries = 8
	// Small entries overlap only where a round trip takes farRoundTrip or more. They then go entriesPerRoundTrip
	// times in one, but leastSpacing apart.
	farRoundTrip        = time.Millisecond
	entriesPerRoundTrip = 40
	leastSpacing        = farRoundTrip / 4
	// A follower that has lost its pipeline gets fewer entries in a round trip than overlap. So the overlap stops
	// when one is laggingEntries behind, until it is within caughtUpEntries and can have a pipeline again.
	laggingEntries, caughtUpEntries = 64, 8
)

// uncommitted is the entries that a leader has proposed and not yet applied, oldest first.
type uncommitted []proposal

type proposal struct {
	at    time.Time
	bytes int
}

func (u *uncommitted) add(now time.Time, bytes int) { *u = append(*u, proposal{now, bytes}) }

// atLimit reports whether even a full entry must wait.
func (u uncommitted) atLimit() bool {
	large := 0
	for _, p := range u {
		if p.bytes >= fullBytes {
			large++
		}
	}
	return large >= maxEntries || len(u) >= maxEntries+2*entriesPerRoundTrip
}

// overlap says whether a small entry may go before these are committed, and after how long.
//
// While disks or processors are what a commit waits for, another entry would only add to their work. So it waits,
// and batches gather exactly while the log is busy. But to wait for the network saves nothing. That is taken to be
// the cause until the oldest entry is two round trips old.
func (u uncommitted) overlap(now time.Time, roundTrip time.Duration) (wait time.Duration, ok bool) {
	if roundTrip < farRoundTrip || now.Sub(u[0].at) >= 2*roundTrip {
		return 0, false
	}
	return max(roundTrip/entriesPerRoundTrip, leastSpacing) - now.Sub(u[len(u)-1].at), true
}

// A lagWatch tells whether a healthy follower is too far behind for entries to overlap.
type lagWatch struct{ lagging bool }

// update is given the leader's applied index. within is as for flowControl.wait.
func (w *lagWatch) update(applied uint64, within func(from, to uint64) bool) {
	allowed := uint64(laggingEntries)
	if w.lagging {
		allowed = caughtUpEntries
	}
	w.lagging = applied > allowed && within(0, applied-allowed)
}
