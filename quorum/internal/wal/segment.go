package wal

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/disk"
)

// A segment file starts with this, twice, and records follow from offset 64. The
// layout of the first 32 bytes holds for every version.
//
//	0 magic 8    8 version 4    12 number 8    20 salt 8    28 checksum 4
const (
	segmentMagic       = "WARRENLG"
	formatVersion      = 1
	segmentHeaderBytes = 64
)

// A segment is what is known of one file. Its parts stop changing when it stops
// being the head, so the flusher indexes them without the lock.
type segment struct {
	identity // the salt is set before any record reaches the file
	path     string
	size     int64 // the end of its records; the slot blocks start here once it is sealed
	parts    []*part
	byKey    map[Key]*part // until it is sealed
	catalog  location      // the last one in it
	slots    uint32        // how many the index holds
	sealed   bool
	ended    bool // it takes no more records, though it has space
	trailed  bool // start-up found its trailer

	// These serve only while it is the head. See share.go.
	sources    map[backref.Fingerprint]source // of the latest body with each fingerprint
	wholeBytes int64                          // what its records would take if none were short

	synced atomic.Int64 // the end of the durable records, those of the index included
	// damaged says that the file is to be written no more, emptied and deleted.
	damaged atomic.Bool

	usage usage // the reclaimer's own

	// handle is held to read through file, and exclusively to open or close it.
	handle sync.RWMutex
	file   disk.File
	gone   error // errFreed or ErrClosed
}

// A part is all that one replica has in one segment.
type part struct {
	segment *segment
	key     Key
	store   *Store
	extents []*extent // in the order written
	latest  [classes]*extent
	state   location // the last one
	// last is the replica's last index after these records, if they move it.
	last      uint64
	movesLast bool

	measure measure // the reclaimer's own
}

// An extent is a series of records of one part and class with consecutive indexes.
type extent struct {
	segment *segment
	first   uint64
	bytes   int64      // as if every record were whole
	slots   []location // nil once they are in the segment's index
	base    uint32     // where in that index they start
	count   uint32
	class   class
}

func (r *extent) last() uint64 { return r.first + uint64(r.count) - 1 }

func (g *segment) damage(offset int64, reason string) *DamageError {
	return &DamageError{File: g.path, Offset: offset, Reason: reason}
}

// unknownFormat reports data that passes its checksum and that this build cannot read. That is not
// damage: it is what some version wrote, and repairing it would destroy it.
func (g *segment) unknownFormat(offset int64, what string) error {
	return fmt.Errorf("%s holds %s at offset %d, which this build cannot read: it may be from a later version", g.path, what, offset)
}

// checkHeader refuses a header that this build does not know.
func (g *segment) checkHeader(h header, offset int64) error {
	if what := h.unknown(); what != "" {
		return g.unknownFormat(offset, what)
	}
	return nil
}

// part returns a replica's part of an unsealed segment.
func (g *segment) part(key Key) *part {
	p := g.byKey[key]
	if p == nil {
		if g.byKey == nil {
			g.byKey = make(map[Key]*part)
		}
		p = &part{segment: g, key: key}
		g.byKey[key], g.parts = p, append(g.parts, p)
	}
	return p
}

// add notes a record at the segment's end. It returns the record's part and
// extent, where it has them.
func (g *segment) add(h header) (*part, *extent) {
	at := h.slotAt(g.size)
	g.size += recordBytes(h.length)
	g.wholeBytes += recordBytes(at.wholeLength())
	class, indexed := h.kind.class()
	if h.kind == kindCatalog {
		g.catalog = at
	}
	if !indexed && h.kind != kindState {
		return nil, nil
	}
	p := g.part(h.key)
	if h.kind == kindState || h.kind == kindEntry {
		p.last, p.movesLast = h.index, true
	}
	if !indexed {
		p.state = at
		return p, nil
	}
	// Only the latest extent grows, so the order of extents is the order of records.
	r := p.latest[class]
	if r == nil || r.last()+1 != h.index {
		r = &extent{segment: g, class: class, first: h.index}
		p.addExtent(r)
	}
	r.slots = append(r.slots, at)
	r.count++
	r.bytes += recordBytes(at.wholeLength())
	return p, r
}

func (p *part) addExtent(r *extent) { p.extents, p.latest[r.class] = append(p.extents, r), r }

func (id identity) segmentHeader() []byte {
	le := binary.LittleEndian
	b := le.AppendUint32([]byte(segmentMagic), formatVersion)
	b = le.AppendUint64(le.AppendUint64(b, id.number), id.salt)
	b = le.AppendUint32(b, checksum(b))
	return append(b, b...)
}

// parseSegmentHeader checks one copy of the segment's header, and learns the salt.
func (g *segment) parseSegmentHeader(b []byte) error {
	le := binary.LittleEndian
	if string(b[:8]) != segmentMagic || le.Uint32(b[28:]) != checksum(b[:28]) {
		return g.damage(0, "bad segment header")
	}
	if version := le.Uint32(b[8:]); version != formatVersion {
		return fmt.Errorf("%s has log format version %d; this build reads version %d", g.path, version, formatVersion)
	}
	if number := le.Uint64(b[12:]); number != g.number {
		return g.damage(0, fmt.Sprintf("the file holds segment %x", number))
	}
	g.salt = le.Uint64(b[20:])
	return nil
}
