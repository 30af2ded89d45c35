// Package backref replaces a message body that a connection has lately carried with a back-reference to it.
// A message that is routed to many queues is in an entry of each, and so would cross a connection once for each.
//
// An Encoder and a Decoder keep the same table of bodies, provided that every shortened message is decoded, in
// order. A body enters the table when it is sent for the second time. So where nothing repeats, nothing is
// copied or kept, and every message goes as it is.
//
// A shortened message is a series of steps. Each starts with a uvarint, which has the step's kind in its low
// two bits, from 1 on, and a number above them.
//
//	literal    a length; so many bytes follow
//	keep       the same, and the bytes enter the table
//	reference  the number of a body in the table; the first that ever entered it is 0
package backref

import "hash/maphash"

const (
	// MinBodyBytes is the size from which a body is worth looking up.
	MinBodyBytes = 4 << 10
	// tableBytes bounds the bodies that each end keeps. The oldest make way.
	tableBytes = 2 << 20
)

const (
	stepLiteral = iota + 1
	stepKeep
	stepReference

	stepBits = 2
)

// A Finder tells where in data the bodies of at least MinBodyBytes are. They are in order, and do not overlap.
// It must accept any data.
type Finder func(data []byte, each func(start, end int))

var seed = maphash.MakeSeed()

// A Fingerprint is the same for equal bodies, and holds only within a process. It is taken of a body's length
// and its two ends, where IDs and times are, so it costs the same for any size. Bodies that share it may still differ.
type Fingerprint uint64

// FingerprintOf returns a body's fingerprint.
func FingerprintOf(body []byte) Fingerprint {
	const headBytes, tailBytes = 512, 128
	head, tail := body[:min(len(body), headBytes)], body[max(len(body)-tailBytes, 0):]
	return Fingerprint(maphash.Bytes(seed, head) + 3*maphash.Bytes(seed, tail) + uint64(len(body)))
}

// A table holds copies of the bodies that were kept last. It never writes to one again.
type table struct {
	bodies [][]byte
	first  uint64 // the number of bodies[0]
	bytes  int
}

// keep takes a body of at most tableBytes, and returns its number.
func (t *table) keep(body []byte) uint64 {
	for t.bytes+len(body) > tableBytes {
		t.bytes -= len(t.bodies[0])
		t.bodies[0] = nil
		t.bodies = t.bodies[1:]
		t.first++
	}
	t.bodies = append(t.bodies, append([]byte(nil), body...))
	t.bytes += len(body)
	return t.first + uint64(len(t.bodies)) - 1
}

// get returns nil for a number that is not in the table.
func (t *table) get(number uint64) []byte {
	if number < t.first || number-t.first >= uint64(len(t.bodies)) {
		return nil
	}
	return t.bodies[number-t.first]
}

func fitsTable(body []byte) bool { return len(body) >= MinBodyBytes && len(body) <= tableBytes }
