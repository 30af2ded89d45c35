package replica

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/quorum/internal/entry"
)

const (
	// entryBytes is where an entry stops taking batches. One batch may be larger.
	entryBytes = 512 << 10
	// An entry of fullBytes is worth proposing while others are uncommitted.
	fullBytes = entryBytes / 2
	// ackDelay is how long acks that release no delivery wait for an entry to ride in.
	ackDelay = 5 * time.Millisecond
)

// propose turns the backlog, and the leader's own commands, into entries.
func (l *leader) propose(committed, applied uint64) error {
	own, tick := l.ownBatch(committed)
	l.noteDistance(applied)
	for own != nil || tick || len(l.backlog) > 0 && !l.holdAcks() {
		taken, size := l.nextEntry(committed)
		full := taken < len(l.backlog) || size >= fullBytes
		if own == nil && (l.holdForLog(full) || l.holdForFollowers()) {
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
		parts := append(make([][]byte, 0, 2+2*taken), own, recall)
		for _, b := range l.backlog[:taken] {
			parts = append(parts, b.data.Data, b.data.Shared)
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
		if taken > 0 && size+b.data.Len() > entryBytes || bodies+b.bodies > entry.MaxBodies || len(b.keys) > 0 && !l.takesKeys(committed) {
			break
		}
		size, bodies, taken = size+b.data.Len(), bodies+b.bodies, taken+1
	}
	return taken, size
}

// proposeEntry makes one entry of batches, which may be in pieces. size is what it counts for in flow control.
func (l *leader) proposeEntry(committed, applied uint64, size int, batches ...[]byte) error {
	reading := readClock(l.host)
	if err := l.proposeClockStep(reading); err != nil {
		return err
	}
	l.stamp = reading
	l.proposed++
	now := time.Now()
	l.uncommitted.add(now, size)
	// The index is short by raft's own entries, if any are uncommitted.
	l.flow.proposed(applied+l.proposed-committed, size, now)
	return l.log.propose(entry.Encode(reading.time.UnixMicro(), batches...))
}

// noteDistance sets the round trip over which small entries may overlap.
func (l *leader) noteDistance(applied uint64) {
	l.overlapsFor = l.log.roundTrip()
	if l.overlapsFor < farRoundTrip {
		return
	}
	l.lag.update(applied, l.log.followerWithin)
	if l.lag.lagging {
		l.overlapsFor = 0
	}
}

// holdForLog reports whether the next entry must wait for those that are uncommitted.
func (l *leader) holdForLog(full bool) bool {
	if full || len(l.uncommitted) == 0 {
		return l.uncommitted.atLimit()
	}
	wait, ok := l.uncommitted.overlap(time.Now(), l.overlapsFor)
	if ok && wait > 0 {
		l.wakeIn(wait)
	}
	return !ok || wait > 0
}

// gather spares the leader a turn for each batch that could only join the backlog. The next commit wakes it, or
// the batch that makes a full entry.
func (l *leader) gather() {
	if len(l.uncommitted) == 0 {
		return
	}
	if _, ok := l.uncommitted.overlap(time.Now(), l.overlapsFor); ok {
		return
	}
	room := fullBytes
	for _, b := range l.backlog {
		room -= b.data.Len()
	}
	l.gathering.Store(int64(room))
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
