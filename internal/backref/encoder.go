package backref

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

// sightingSlots is how many fingerprints an Encoder remembers. Each has one slot, and displaces what was there.
const sightingSlots = 1024

// An Encoder shortens the messages of one connection. The zero value is ready for use.
type Encoder struct {
	table     table
	sightings *[sightingSlots]sighting // nil until the first body
	repeats   []repeat                 // of the message under way
}

// A sighting is what is known of the latest body with a fingerprint.
type sighting struct {
	fingerprint Fingerprint
	hash        uint64 // of the whole body; 0 until the fingerprint has come twice
	number      uint64 // in the table, if it has been kept
}

// A repeat is a body that is sent as a step of its own.
type repeat struct {
	part, start, end int
	step             uint64
}

// Shorten appends to b the short form of the message that parts make up. If none of its bodies is a repeat, it
// returns b and false, and the message is to be sent as it is. Otherwise the short form must be sent.
func (e *Encoder) Shorten(b []byte, parts [][]byte, find Finder) (_ []byte, shortened bool) {
	e.repeats = e.repeats[:0]
	for i, part := range parts {
		if len(part) >= MinBodyBytes {
			e.findRepeats(i, part, find)
		}
	}
	if len(e.repeats) == 0 {
		return b, false
	}
	repeats := e.repeats
	for i, part := range parts {
		done := 0
		for ; len(repeats) > 0 && repeats[0].part == i; repeats = repeats[1:] {
			r := repeats[0]
			b = binary.AppendUvarint(appendLiteral(b, part[done:r.start]), r.step)
			if r.step&(1<<stepBits-1) == stepKeep {
				b = append(b, part[r.start:r.end]...)
			}
			done = r.end
		}
		b = appendLiteral(b, part[done:])
	}
	return b, true
}

func (e *Encoder) findRepeats(i int, part []byte, find Finder) {
	find(part, func(start, end int) {
		if step, ok := e.stepFor(part[start:end]); ok {
			e.repeats = append(e.repeats, repeat{i, start, end, step})
		}
	})
}

// stepFor notes a body, and returns the step that sends it if it is a repeat.
func (e *Encoder) stepFor(body []byte) (step uint64, repeated bool) {
	if !fitsTable(body) {
		return 0, false
	}
	if e.sightings == nil {
		e.sightings = new([sightingSlots]sighting)
	}
	fingerprint := FingerprintOf(body)
	last := &e.sightings[fingerprint%sightingSlots]
	if last.fingerprint != fingerprint {
		*last = sighting{fingerprint: fingerprint}
		return 0, false
	}
	if bytes.Equal(e.table.get(last.number), body) {
		return last.number<<stepBits | stepReference, true
	}
	// A series of bodies that differ only in the middle would otherwise all be kept.
	before := last.hash
	last.hash = maphash.Bytes(seed, body)
	if before != 0 && before != last.hash {
		return 0, false
	}
	last.number = e.table.keep(body)
	return uint64(len(body))<<stepBits | stepKeep, true
}

func appendLiteral(b, literal []byte) []byte {
	if len(literal) == 0 {
		return b
	}
	return append(binary.AppendUvarint(b, uint64(len(literal))<<stepBits|stepLiteral), literal...)
}
