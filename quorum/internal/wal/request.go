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

// demand tracks the requests to one replica for a snapshot. It counts time in
// epochs, which pass with every tick and every new segment.
type demand struct {
	takenAt      uint64 // the tick of the latest snapshot
	waitingSince uint64 // the first request since then, or 0
	askedAt      uint64
	askedLast    uint64 // the replica's last index then
	patience     uint64 // how long to wait before asking again, if that is unchanged
}

func (d *demand) met(tick uint64) { d.takenAt, d.waitingSince = tick, 0 }

func (d *demand) awaited(epoch uint64) bool {
	return d.waitingSince != 0 && epoch < d.waitingSince+answerEpochs
}

// ask reports whether to make a request now. One that changes nothing is
// repeated ever more rarely: a replica may have no leader, or end in entries
// that its state machine never sees.
func (d *demand) ask(epoch, last uint64) bool {
	if last != d.askedLast {
		d.patience = 1
	}
	if epoch < d.askedAt+d.patience {
		return false
	}
	d.askedAt, d.askedLast, d.patience = epoch, last, d.patience*2
	if d.waitingSince == 0 {
		d.waitingSince = epoch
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
		entryBytes += sp.run.bytes / int64(sp.run.count) * int64(sp.last-sp.first+1)
		oldest = min(oldest, sp.run.segment.number)
	}
	if s.snapshot == nil || len(uncovered) == 0 {
		return oldest <= old
	}
	age := tick - s.demand.takenAt
	if s.snapshot.meta.Size > freeSnapshotBytes+int64(age)*snapshotBytesPerTick+entryBytes/entryBytesPerByte {
		return false
	}
	return oldest <= old || age >= staleTicks && pinned-s.snapshot.meta.Size >= s.log.options.SegmentBytes/staleFraction
}
