package replica

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// entryBytes is where an entry stops taking batches. One batch may be larger.
	entryBytes = 512 << 10
	// While any entry is uncommitted, only a full one is proposed, up to maxEntries. So batches gather
	// exactly while the log is busy, and an idle queue adds no wait.
	maxEntries = 8
	// ackDelay is how long acks that release no delivery wait for an entry to ride in.
	ackDelay = 5 * time.Millisecond
)

// propose turns the backlog, and the leader's own commands, into entries.
func (l *leader) propose(committed, applied uint64) error {
	own, tick := l.ownBatch(committed)
	for own != nil || tick || len(l.backlog) > 0 && !l.holdAcks() {
		taken, size := l.nextEntry(committed)
		full := taken < len(l.backlog) || size >= entryBytes/2
		if waiting := l.proposed - committed; own == nil && (waiting >= maxEntries || waiting > 0 && !full || l.holdForFollowers()) {
			return nil
		}
		recall, err := l.recallKeys(l.backlog[:taken])
		if err != nil {
			l.keysUnreadable(err)
			taken, size = 0, 0
		}
		if taken == 0 && own == nil && !tick {
			return nil
		}
		parts := append(make([][]byte, 0, 2+taken), own, recall)
		for _, b := range l.backlog[:taken] {
			parts = append(parts, b.data)
		}
		l.backlog = slices.Delete(l.backlog, 0, taken)
		if err := l.proposeEntry(committed, applied, size, parts...); err != nil {
			return err
		}
		if own != nil {
			l.maintenanceAt = l.proposed
		}
		own, tick = nil, false
	}
	return nil
}

// nextEntry returns how many batches of the backlog can go into one entry, and their size.
func (l *leader) nextEntry(committed uint64) (taken, size int) {
	bodies := 1 // the leader's own batch may have a page
	for _, b := range l.backlog {
		if taken > 0 && size+len(b.data) > entryBytes || bodies+b.bodies > entry.MaxBodies || len(b.keys) > 0 && !l.takesKeys(committed) {
			break
		}
		size, bodies, taken = size+len(b.data), bodies+b.bodies, taken+1
	}
	return taken, size
}

// proposeEntry makes one entry of batches. size is what it counts for in flow control.
func (l *leader) proposeEntry(committed, applied uint64, size int, batches ...[]byte) error {
	reading := readClock(l.host)
	if err := l.proposeClockStep(reading); err != nil {
		return err
	}
	l.stamp = reading
	l.proposed++
	// The index is short by raft's own entries, if any are uncommitted.
	l.flow.proposed(applied+l.proposed-committed, size, time.Now())
	return l.log.propose(entry.Encode(reading.time.UnixMicro(), batches...))
}

// holdAcks reports whether the backlog is only acks that can wait for the next entry. One of their own
// would cost a sync on every replica, and hold up the publish that follows.
func (l *leader) holdAcks() bool {
	if slices.ContainsFunc(l.backlog, func(b batch) bool { return b.due.IsZero() }) {
		return false
	}
	l.mu.Lock()
	ready := l.queue.Ready()
	l.mu.Unlock()
	wait := time.Until(l.backlog[0].due)
	if ready > 0 || wait <= 0 {
		return false
	}
	l.wakeIn(wait)
	return true
}
