package wal

import "math"

// What a snapshot may cost: it is asked for only if the last one was no larger
// than the sum of these allowances.
const (
	freeSnapshotBytes    = 4 << 10
	snapshotBytesPerTick = 80 << 10
	entryBytesPerByte    = 8 // one byte of snapshot for so many of entries since
)

const (
	// staleTicks is the age at which a snapshot's references are worth checking,
	// if they keep at least a staleFraction of a segment.
	staleTicks    = 6
	staleFraction = 512
	// answerEpochs is how long a replica has to answer before its entries are moved.
	answerEpochs = 2
)

// snapshotRequests tracks the requests to one replica for a snapshot. It counts time in
// epochs, which pass with every tick and every new segment.
type snapshotRequests struct {
	takenAt      uint64 // the tick of the latest snapshot
	waitingSince uint64 // the first request since then, or 0
	askedAt      uint64
	askedLast    uint64 // the replica's last index then
	backoff      uint64 // how long to wait before asking again, if that is unchanged
}

func (r *snapshotRequests) met(tick uint64) { r.takenAt, r.waitingSince = tick, 0 }

func (r *snapshotRequests) awaited(epoch uint64) bool {
	return r.waitingSince != 0 && epoch < r.waitingSince+answerEpochs
}

// ask reports whether to make a request now. One that changes nothing is
// repeated ever more rarely: a replica may have no leader, or end in entries
// that its state machine never sees.
func (r *snapshotRequests) ask(epoch, last uint64) bool {
	if last != r.askedLast {
		r.backoff = 1
	}
	if epoch < r.askedAt+r.backoff {
		return false
	}
	r.askedAt, r.askedLast, r.backoff = epoch, last, r.backoff*2
	if r.waitingSince == 0 {
		r.waitingSince = epoch
	}
	return true
}

// snapshotDue reports whether a snapshot could free space at a fair price.
// Segments up to old are due to go; pinned is what the replica has live in them.
func (s *Store) snapshotDue(old uint64, pinned int64, tick uint64) bool {
	var entryBytes int64
	oldest := uint64(math.MaxUint64)
	uncovered := s.spans[classEntry].within(s.snapshotIndex()+1, s.last)
	for _, sp := range uncovered {
		entryBytes += sp.extent.bytes / int64(sp.extent.count) * int64(sp.last-sp.first+1)
		oldest = min(oldest, sp.extent.segment.number)
	}
	if s.snapshot == nil || len(uncovered) == 0 {
		return oldest <= old
	}
	age := tick - s.snapshotRequests.takenAt
	if s.snapshot.meta.Size > freeSnapshotBytes+int64(age)*snapshotBytesPerTick+entryBytes/entryBytesPerByte {
		return false
	}
	return oldest <= old || age >= staleTicks && pinned-s.snapshot.meta.Size >= s.log.options.SegmentBytes/staleFraction
}
