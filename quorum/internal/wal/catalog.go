package wal

import "github.com/warrenmq/warren/internal/codec"

// A catalog lists the segments that exist as it is written, as ascending ranges
// of numbers. Each is stored as two uvarints: its first, and its last less its first.
type catalog []segmentRange

type segmentRange struct{ first, last uint64 }

func catalogOf(segments []*segment) catalog {
	var c catalog
	for _, g := range segments {
		if n := len(c); n > 0 && c[n-1].last+1 == g.number {
			c[n-1].last++
		} else {
			c = append(c, segmentRange{g.number, g.number})
		}
	}
	return c
}

func (c catalog) encode() []byte {
	var b []byte
	for _, r := range c {
		b = codec.AppendUint(b, r.first, r.last-r.first)
	}
	return b
}

func parseCatalog(b []byte) (catalog, bool) {
	var c catalog
	var previous uint64
	for d := codec.NewReader(b); d.Len() > 0; {
		r := segmentRange{first: d.Uint()}
		r.last = r.first + d.Uint()
		if d.Err() != nil || r.first <= previous || r.last < r.first {
			return nil, false
		}
		c, previous = append(c, r), r.last
	}
	return c, true
}
