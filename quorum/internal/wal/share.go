package wal

import (
	"bytes"

	"github.com/warrenmq/warren/internal/backref"
	"github.com/warrenmq/warren/internal/codec"
)

// A message for many queues is in an entry of each. A segment stores its body once, in the first record that has
// it, the source. Later records are stored in a short form, which leaves the body out and says where it is.
//
//   - A source comes earlier in the same segment. So it is durable no later than what refers to it, and is freed with it.
//   - A source holds the body itself, so a read never follows a chain.
//   - Only the file knows the short form. All records in memory are whole, and one that is moved is shared afresh.
//   - A record counts with its whole size when space is reclaimed. So a segment stays while its sources are
//     needed, and what is moved out of it fits in the space that it frees, even if none of that is shared again.
//     A damaged segment is emptied whatever it holds, and relies on its copies being moved together.
//
// The short form is uvarints, and then the payload's other bytes. The uvarints are the whole payload's checksum,
// the number of gaps, and for each gap the fields of the type below, in order.

const (
	// sharedUnit is the unit of header.shared.
	sharedUnit = 1 << 10
	// A segment is full when its records, whole, would fill maxSharing segments, or maxWholeBytes. Snapshots
	// are asked for by segments, so this bounds what a start must replay.
	maxSharing    = 16
	maxWholeBytes = 2 << 30
)

// A gap is a body that a short form leaves out.
type gap struct {
	after  uint32 // so many of the record's own bytes lie between the gap before and this one
	length uint32
	source source
}

// A source is where a body is stored.
type source struct {
	record location // with the length that is stored
	start  uint32   // in the record's whole payload
}

type shortForm struct {
	checksum uint32
	gaps     []gap
	own      []byte
}

// A foundBody is one that a record is about to store.
type foundBody struct {
	fingerprint backref.Fingerprint
	start       uint32
}

// share returns r in the form in which it is to be stored at the end of the head, g, and notes the bodies for
// which it will be the source. The caller holds the lock.
func (l *Log) share(g *segment, r *record) *record {
	if !r.kind.hasBodies() {
		return r
	}
	var (
		form         = shortForm{checksum: r.checksum}
		stored       []foundBody
		done, shared int
		repeats      bool
	)
	l.options.FindBodies(r.payload, func(start, end int) {
		body := r.payload[start:end]
		fingerprint := backref.FingerprintOf(body)
		from, known := g.sources[fingerprint]
		if !known || !l.holdsBody(g, from, body) {
			stored, repeats = append(stored, foundBody{fingerprint, uint32(start)}), repeats || known
			return
		}
		form.gaps = append(form.gaps, gap{after: uint32(start - done), length: uint32(len(body)), source: from})
		form.own = append(form.own, r.payload[done:start]...)
		done, shared = end, shared+len(body)
	})
	if repeats { // the next copy must find this one in memory, though it may be of a kind that is not cached
		l.records.add(position{g.number, uint32(g.size)}, r)
	}
	if shared > 0 {
		form.own = append(form.own, r.payload[done:]...)
		h := r.header
		h.shared = uint16(min((shared+sharedUnit-1)/sharedUnit, 1<<16-1))
		r = newRecord(h, form.encode())
	}
	for _, body := range stored {
		if g.sources == nil {
			g.sources = make(map[backref.Fingerprint]source)
		}
		g.sources[body.fingerprint] = source{location{offset: uint32(g.size), length: r.length}, body.start}
	}
	return r
}

// sharesBodies reports whether a sealed segment stands for more than it stores.
func (g *segment) sharesBodies() bool {
	var whole int64
	for _, p := range g.parts {
		for _, r := range p.extents {
			whole += r.bytes
		}
	}
	return whole > g.size
}

// holdsBody reports whether a source is in memory and has that very body. If so, it keeps the source cached.
func (l *Log) holdsBody(g *segment, from source, body []byte) bool {
	at := position{g.number, from.record.offset}
	r := l.cachedAt(at)
	if r == nil || !bytes.Equal(slice(r.payload, from.start, uint32(len(body))), body) {
		return false
	}
	l.records.add(at, r)
	return true
}

// slice returns nil if b does not reach that far.
func slice(b []byte, start, length uint32) []byte {
	if int64(start)+int64(length) > int64(len(b)) {
		return nil
	}
	return b[start:][:length]
}

func (f *shortForm) encode() []byte {
	b := codec.AppendUint(make([]byte, 0, 8+20*len(f.gaps)+len(f.own)), uint64(f.checksum), uint64(len(f.gaps)))
	for _, gap := range f.gaps {
		b = appendLocation(codec.AppendUint(b, uint64(gap.after), uint64(gap.length)), gap.source.record)
		b = codec.AppendUint(b, uint64(gap.source.start))
	}
	return append(b, f.own...)
}

// parseShortForm reads the payload of the record at an offset. It may be given a damaged one.
func parseShortForm(b []byte, offset uint32) (f shortForm, ok bool) {
	d := codec.NewReader(b)
	f.checksum = readUint32(d)
	var own, shared int64
	for range d.Count() {
		gap := gap{after: readUint32(d), length: readUint32(d), source: source{readLocation(d), readUint32(d)}}
		from := gap.source.record
		if d.Err() != nil || gap.length > from.length || int64(from.offset)+int64(from.length) >= int64(offset) {
			return f, false
		}
		f.gaps, own, shared = append(f.gaps, gap), own+int64(gap.after), shared+int64(gap.length)
	}
	f.own = d.Rest()
	return f, d.Err() == nil && own <= int64(len(f.own)) && shared+int64(len(f.own)) <= maxPayloadBytes
}

// ownBytes returns a stretch of the whole payload that no gap is in, or nil if there is no such stretch.
func (f *shortForm) ownBytes(start, length uint32) []byte {
	var own uint32
	for _, gap := range f.gaps {
		own += gap.after
		if start < own {
			return slice(f.own[:own], start, length)
		}
		if start-own < gap.length {
			return nil
		}
		start -= gap.length
	}
	return slice(f.own, start, length)
}
