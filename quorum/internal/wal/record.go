package wal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

// A record is a header, a payload padded to a multiple of 8 bytes, and the
// payload's parity (see disk.Correct). Numbers are little-endian.
//
//	 0  header checksum   4    16  segment number  4    40  index    8
//	 4  payload checksum  4    20  outline         4    48  term     8
//	 8  payload length    4    24  group           8    56  synced   4
//	12  kind, entry type  1+1  32  replica         8    60  parity   4
//	14  shared            2
//
// Checksums are CRC-32C. The header's also covers the segment's random salt and
// the record's offset, so neither what a recycled file held before nor a message
// that looks like a record can pass as one.
const (
	headerBytes     = 64
	headerParityAt  = 60
	recordAlignment = 8
	// maxPayloadBytes keeps every offset in a segment within 32 bits.
	maxPayloadBytes = 1 << 30
	// maxIndex keeps arithmetic on stored indexes from overflowing.
	maxIndex = 1 << 62
)

type kind uint8

const (
	kindEntry      kind = iota + 1 // a Raft entry, which is now its replica's last
	kindMovedEntry                 // a copy of an entry that no snapshot covers
	kindBody                       // an entry's data, moved or shipped, and perhaps trimmed
	kindChunk                      // a piece of a snapshot's stream
	kindState                      // see state; index is the replica's last
	kindCatalog                    // see catalog
	kindSlots                      // a block of a segment's index
	kindDirectory                  // the rest of that index
	kindTrailer                    // a sealed file's last bytes; index and term locate the directory
	kindMark                       // follows the last record to say that it was synced; the next overwrites it
)

// A class is a kind of thing that a replica looks up by number.
type class uint8

const (
	classEntry class = iota
	classBody
	classChunk
	classes
)

func (k kind) class() (class, bool) {
	switch k {
	case kindEntry, kindMovedEntry:
		return classEntry, true
	case kindBody:
		return classBody, true
	case kindChunk:
		return classChunk, true
	default:
		return 0, false
	}
}

func (k kind) hasBodies() bool { return k == kindEntry || k == kindMovedEntry || k == kindBody }

type header struct {
	kind        kind
	entryType   uint8
	shared      uint16 // the sharedUnits that the payload leaves out, up to the most that fit; 0 unless it is a short form
	key         Key
	index, term uint64
	length      uint32
	checksum    uint32 // of the payload
	outline     uint32 // see Options.Outline
	synced      uint32 // the segment was durable up to here when this was written
}

// A record is immutable once it is queued.
type record struct {
	header
	payload []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

func newRecord(h header, payload []byte) *record {
	h.length, h.checksum = uint32(len(payload)), checksum(payload)
	return &record{header: h, payload: payload}
}

// recordBytes is the space that a record with a payload of this length takes.
func recordBytes(length uint32) int64 {
	return parityOffset(length) + int64(disk.ParityBytes(int(length)))
}

func parityOffset(length uint32) int64 {
	return headerBytes + (int64(length)+recordAlignment-1)&^(recordAlignment-1)
}

// A location is where in its segment a record is. The zero value is nowhere.
type location struct{ offset, length uint32 }

// shortBit, in the length of an extent's slot, says that the record is a short form. The rest is then about its
// whole length, which the reclaimer goes by, and only its header has the length that is stored.
const shortBit = 1 << 31

// slotAt returns the slot of the record with this header.
func (h header) slotAt(offset int64) location {
	at := location{offset: uint32(offset), length: h.length}
	if h.shared > 0 {
		at.length = shortBit | (h.length + uint32(h.shared)*sharedUnit)
	}
	return at
}

func (at location) wholeLength() uint32 { return at.length &^ shortBit }

// A position names a record for good, as segment numbers are never reused.
type position struct {
	segment uint64
	offset  uint32
}

// identity is what tells one segment's records from all others.
type identity struct{ number, salt uint64 }

func (id identity) headerChecksum(b []byte, offset int64) uint32 {
	seed := crc32.Update(uint32(id.salt)^uint32(offset), castagnoli, b[4:headerParityAt])
	return seed ^ uint32(id.salt>>32)
}

// putHeader encodes into b the header of a record at offset.
func (id identity) putHeader(b []byte, h header, offset int64) {
	le := binary.LittleEndian
	clear(b[:headerBytes])
	le.PutUint32(b[4:], h.checksum)
	le.PutUint32(b[8:], h.length)
	b[12], b[13] = byte(h.kind), h.entryType
	le.PutUint16(b[14:], h.shared)
	le.PutUint32(b[16:], uint32(id.number))
	le.PutUint32(b[20:], h.outline)
	le.PutUint64(b[24:], h.key.Group)
	le.PutUint64(b[32:], h.key.Replica)
	le.PutUint64(b[40:], h.index)
	le.PutUint64(b[48:], h.term)
	le.PutUint32(b[56:], h.synced)
	le.PutUint32(b, id.headerChecksum(b, offset))
	disk.AddParity(b[headerParityAt:headerBytes], b[:headerParityAt])
}

// numbered is the quick half of parseHeader, for a search.
func (id identity) numbered(b []byte) bool {
	return binary.LittleEndian.Uint32(b[16:]) == uint32(id.number)
}

// parseHeader reports whether b starts with a header written at that offset of this segment.
func (id identity) parseHeader(b []byte, offset int64) (header, bool) {
	le := binary.LittleEndian
	if len(b) < headerBytes || !id.numbered(b) || le.Uint32(b) != id.headerChecksum(b, offset) {
		return header{}, false
	}
	h := header{
		checksum:  le.Uint32(b[4:]),
		outline:   le.Uint32(b[20:]),
		length:    le.Uint32(b[8:]),
		kind:      kind(b[12]),
		entryType: b[13],
		shared:    le.Uint16(b[14:]),
		key:       Key{Group: le.Uint64(b[24:]), Replica: le.Uint64(b[32:])},
		index:     le.Uint64(b[40:]),
		term:      le.Uint64(b[48:]),
		synced:    le.Uint32(b[56:]),
	}
	return h, h.length <= maxPayloadBytes && h.index <= maxIndex
}

// unknown names what is in a header that this build does not know, or is empty.
func (h header) unknown() string {
	switch {
	case h.kind < kindEntry || h.kind > kindMark:
		return fmt.Sprintf("a record of kind %d", h.kind)
	case raft.LogType(h.entryType) > raft.LogConfiguration:
		return fmt.Sprintf("an entry of type %d", h.entryType)
	case h.shared != 0 && !h.kind.hasBodies():
		return fmt.Sprintf("a short form of a record of kind %d", h.kind)
	}
	return ""
}

// correctHeader is parseHeader for a place where a record is known to be. It may change b.
func (id identity) correctHeader(b []byte, offset int64) (h header, corrected, ok bool) {
	intact := func() bool {
		h, ok = id.parseHeader(b, offset)
		return ok
	}
	corrected = !intact() && disk.Correct(b[:headerParityAt], b[headerParityAt:headerBytes], intact)
	return h, corrected, ok
}

// correctPayload checks the payload of the whole record in b, which it may change.
func (h header) correctPayload(b []byte) (payload []byte, corrected, ok bool) {
	payload = b[headerBytes:][:h.length:h.length]
	intact := func() bool {
		ok = checksum(payload) == h.checksum
		return ok
	}
	corrected = !intact() && disk.Correct(payload, b[parityOffset(h.length):], intact)
	return payload, corrected, ok
}
