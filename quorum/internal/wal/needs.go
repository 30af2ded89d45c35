package wal

import "math"

// readerGraceSegments is how far the log may grow while an open snapshot still
// keeps the entries after it. A transfer to a frozen peer must not fill the disk.
const readerGraceSegments = 4

// A piece is a stretch of an extent that its replica still needs.
type piece struct {
	span
	as kind // what it must be written as to outlive its segment
	// reference is set if only some of the one entry's messages are needed, and
	// the record may still hold others.
	reference *Reference
}

// neededAfter returns the index above which entries must stay entries.
func (s *Store) neededAfter() uint64 {
	for _, reader := range s.readers {
		if s.log.head().number <= reader.openedAt+readerGraceSegments {
			return reader.snapshot.meta.Index
		}
	}
	return s.snapshotIndex()
}

// needs is what decides, at one moment, which of a part's records are live. It
// is a copy, as going through millions of references takes too long to do under the
// lock. A record that it finds unneeded is never needed again.
type needs struct {
	spans     []span      // what remains of the part's extents
	shadows   [][]span    // for each of those, the bodies that stand in for its entries
	after     uint64      // see neededAfter
	snapshots []*snapshot // open ones and the current one, oldest first
	serials   []uint64    // of those, and of the ones being written
}

func (p *part) needs() needs {
	s := p.store
	n := needs{after: s.neededAfter()}
	for _, reader := range s.readers {
		n.snapshots = append(n.snapshots, reader.snapshot)
	}
	if s.snapshot != nil {
		n.snapshots = append(n.snapshots, s.snapshot)
	}
	for _, held := range n.snapshots {
		n.serials = append(n.serials, held.serial)
	}
	for _, k := range s.sinks {
		n.serials = append(n.serials, k.snapshot.serial)
	}
	for _, r := range p.extents {
		for _, sp := range s.spans[r.class].of(r) {
			var shadows []span
			if r.class == classEntry {
				shadows = s.spans[classBody].within(sp.first, min(sp.last, n.after))
			}
			n.spans, n.shadows = append(n.spans, sp), append(n.shadows, shadows)
		}
	}
	return n
}

// pieces returns the live records.
func (n *needs) pieces() []piece {
	var pieces []piece
	for i, sp := range n.spans {
		switch sp.extent.class {
		case classEntry:
			from := sp.first
			for _, shadow := range n.shadows[i] {
				pieces = n.appendBodies(pieces, sp.clip(from, shadow.first-1))
				from = shadow.last + 1
			}
			pieces = n.appendBodies(pieces, sp.clip(from, n.after))
			pieces = appendPiece(pieces, piece{span: sp.clip(n.after+1, math.MaxUint64), as: kindMovedEntry})
		case classBody:
			pieces = n.appendBodies(pieces, sp)
		default:
			pieces = n.appendChunks(pieces, sp)
		}
	}
	return pieces
}

// appendBodies adds those records of sp whose data is needed. For each, the
// oldest snapshot that covers it decides, as that one needs the most.
func (n *needs) appendBodies(pieces []piece, sp span) []piece {
	for _, held := range n.snapshots {
		if covered := sp.clip(0, held.meta.Index); !covered.empty() {
			// A body written since the snapshot has been trimmed as far as it can be.
			trimmed := sp.extent.class == classBody && sp.extent.segment.number > held.segment
			refs := held.references.within(covered.first, covered.last)
			for i := range refs {
				p := piece{span: covered.clip(refs[i].First, refs[i].Last), as: kindBody}
				if refs[i].Mask != nil && !trimmed {
					p.reference = &refs[i]
				}
				pieces = appendPiece(pieces, p)
			}
		}
		sp = sp.clip(held.meta.Index+1, math.MaxUint64)
	}
	return appendPiece(pieces, piece{span: sp, as: kindBody})
}

func (n *needs) appendChunks(pieces []piece, sp span) []piece {
	seen := make(map[uint64]bool)
	for _, serial := range n.serials {
		if !seen[serial] {
			pieces = appendPiece(pieces, piece{span: sp.clip(serial<<chunkBits, (serial+1)<<chunkBits-1), as: kindChunk})
		}
		seen[serial] = true
	}
	return pieces
}

func appendPiece(pieces []piece, p piece) []piece {
	if p.empty() {
		return pieces
	}
	if n := len(pieces); n > 0 {
		if before := &pieces[n-1]; before.extent == p.extent && before.last+1 == p.first && before.as == p.as &&
			before.reference == nil && p.reference == nil {
			before.last = p.last
			return pieces
		}
	}
	return append(pieces, p)
}

func (sp span) clip(first, last uint64) span {
	return span{max(sp.first, first), min(sp.last, last), sp.extent}
}

func (sp span) empty() bool { return sp.first > sp.last }

// liveBytes returns about how many bytes the pieces would take if written again, whole.
func (l *Log) liveBytes(pieces []piece) (bytes int64, err error) {
	for _, p := range pieces {
		if p.reference == nil && p.first == p.extent.first && p.last == p.extent.last() {
			bytes += p.extent.bytes
			continue
		}
		for index := p.first; index <= p.last; index++ {
			at, err := l.slot(p.extent, index)
			if err != nil {
				return 0, err
			}
			length := at.wholeLength()
			if p.reference != nil {
				length = uint32(min(uint64(length), p.reference.Bytes))
			}
			bytes += recordBytes(length)
		}
	}
	return bytes, nil
}
