package wal

import (
	"bytes"
	"cmp"
)

// readWhole is files.read, with the gaps of a short form filled (see share.go). The record of a DamageError is
// made whole too, as far as that is possible. keep says whether sources should enter the cache.
func (l *Log) readWhole(g *segment, at location, keep bool) (*record, error) {
	stored, err := l.files.read(g, at)
	damage := damageIn(err)
	if damage != nil {
		stored = damage.record
	}
	if stored == nil || stored.shared == 0 {
		return stored, err
	}
	form, ok := parseShortForm(stored.payload, at.offset)
	if damage != nil {
		// An entry can be applied without its messages if its commands turn out to be intact.
		if ok {
			stored.payload, _ = l.fill(g, form, readOnce)
		}
		stored.shared = 0
		return nil, damage
	}
	if !ok {
		return nil, g.unknownFormat(int64(at.offset), "a short form")
	}
	payload, err := l.fill(g, form, keep)
	h := stored.header
	h.shared = 0
	whole := newRecord(h, payload)
	// A source may be damaged only in what is not shared.
	if whole.checksum == form.checksum {
		return whole, nil
	}
	if unread := damageIn(err); unread != nil {
		own := *unread
		own.record = whole // whose term lets a peer be asked for it
		return nil, &own
	}
	if err != nil {
		return nil, err
	}
	damage = g.damage(int64(at.offset), "a body that it shares with an earlier record is bad")
	damage.record = whole
	l.reportDamage(g, damage)
	return nil, damage
}

// fill returns the whole payload, unchecked, with zeros for any body that cannot be found. The error is from
// a read of a source that may succeed another time. Lasting damage is none: the checksum tells whether it matters.
func (l *Log) fill(g *segment, form shortForm, keep bool) (payload []byte, err error) {
	parts, own := make([][]byte, 0, 2*len(form.gaps)+1), form.own
	read := make(map[location]shortForm) // many gaps may have one source
	for _, gap := range form.gaps {
		from, ok := read[gap.source.record]
		if !ok {
			var failure error
			from, failure = l.readSource(g, gap.source.record, keep)
			if damage := damageIn(failure); damage == nil || damage.transient {
				err = cmp.Or(err, failure)
			}
			read[gap.source.record] = from
		}
		body := from.ownBytes(gap.source.start, gap.length)
		if body == nil {
			body = make([]byte, gap.length)
		}
		parts, own = append(parts, own[:gap.after], body), own[gap.after:]
	}
	return bytes.Join(append(parts, own), nil), err
}

// readSource returns what there is of a source, even with an error. A whole record is a form with no gaps.
func (l *Log) readSource(g *segment, at location, keep bool) (shortForm, error) {
	l.mu.Lock()
	r := l.cachedAt(position{g.number, at.offset})
	l.mu.Unlock()
	if r != nil {
		return shortForm{own: r.payload}, nil
	}
	r, err := l.files.read(g, at)
	if damage := damageIn(err); damage != nil {
		r = damage.record
	}
	switch {
	case r == nil:
		return l.readHeadless(g, at, err)
	case r.shared > 0:
		if form, ok := parseShortForm(r.payload, at.offset); ok {
			return form, err
		}
		return shortForm{}, err
	case keep && err == nil:
		l.mu.Lock()
		l.records.add(position{g.number, at.offset}, r)
		l.mu.Unlock()
	}
	return shortForm{own: r.payload}, err
}

// readHeadless takes a source whose header is bad for a whole record. The checksum of what shares it tells if that is right.
func (l *Log) readHeadless(g *segment, at location, cause error) (shortForm, error) {
	if damage := damageIn(cause); damage == nil || damage.transient {
		return shortForm{}, cause
	}
	payload := make([]byte, at.length)
	if err := l.files.readAt(g, payload, int64(at.offset)+headerBytes); err != nil {
		return shortForm{}, err
	}
	return shortForm{own: payload}, cause
}
