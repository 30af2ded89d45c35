package wal

import (
	"cmp"
	"errors"
	"slices"
)

// moveBytes is how much is moved per sync, so that clients' writes never queue
// behind much of it.
const moveBytes = 1 << 20

// A move is a live record on its way to the head.
type move struct {
	store *Store
	from  *extent
	to    *record
}

// A livePiece is one that is to be moved.
type livePiece struct {
	store *Store
	piece
}

// evacuate frees a sealed segment. It writes again the records that are live,
// then the states that change or would be lost, then a catalog without the
// segment. A crash at any point leaves either the old copies or the new in force.
func (r *reclaimer) evacuate(g *segment) error {
	l := r.log
	floors := make([]uint64, len(g.parts))
	var live []livePiece
	for i, p := range g.parts {
		l.mu.Lock()
		needs := p.needs()
		l.mu.Unlock()
		for _, sp := range needs.spans {
			if sp.extent.class == classEntry && sp.first <= needs.after {
				floors[i] = max(floors[i], min(sp.last, needs.after))
			}
		}
		for _, piece := range needs.pieces() {
			live = append(live, livePiece{p.store, piece})
		}
	}
	if g.sharesBodies() {
		live = l.inStoredOrder(live)
	}
	var stuck error
	for _, p := range live {
		if err := r.movePiece(p.store, p.piece); err != nil {
			stuck = cmp.Or(stuck, err) // the rest is still worth moving out of a damaged file
		}
		if r.stopped() {
			return ErrClosed
		}
	}
	if _, err := r.writeMoves(); err != nil || stuck != nil {
		return cmp.Or(err, stuck)
	}
	b, err := l.release(g, floors)
	if err != nil {
		return err
	}
	if err := b.wait(); err != nil {
		return err
	}
	if g.damaged.Load() {
		l.reportRepair(g)
	}
	return l.fail(l.files.retire(g))
}

// inStoredOrder cuts pieces into their records, and interleaves the replicas as they were written. So the copies of
// a body stay together, and are shared again. Each replica's own order stays as it is.
func (l *Log) inStoredOrder(pieces []livePiece) (records []livePiece) {
	type placed struct {
		livePiece
		offset uint32
	}
	var all []placed
	reached := map[*Store]uint32{}
	for _, p := range pieces {
		for index := p.first; index <= p.last; index++ {
			if at, err := l.slot(p.extent, index); err == nil { // or else moving it meets that error
				reached[p.store] = max(reached[p.store], at.offset)
			}
			one := p
			one.span = p.clip(index, index)
			all = append(all, placed{one, reached[p.store]})
		}
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
	for _, p := range all {
		records = append(records, p.livePiece)
	}
	return records
}

func (r *reclaimer) movePiece(s *Store, p piece) error {
	for index := p.first; index <= p.last; index++ {
		old, err := s.loadOrRepair(p.extent, index, readOnce)
		if errors.Is(err, errFreed) {
			continue
		} else if err != nil {
			return err
		}
		h, payload := old.header, old.payload
		h.kind = p.as
		if p.reference != nil && !isLost(payload) {
			payload = r.log.options.Trim(payload, p.reference.Mask)
		}
		r.moves = append(r.moves, move{store: s, from: p.extent, to: newRecord(h, payload)})
		r.movingBytes += recordBytes(old.length)
		if r.movingBytes < moveBytes {
			continue
		}
		b, err := r.writeMoves()
		if err != nil {
			return err
		}
		if err := b.wait(); err != nil {
			return err
		}
	}
	return nil
}

// writeMoves queues the gathered moves, but for those that were overtaken while
// they were read: the latest record for an index must be the true one.
func (r *reclaimer) writeMoves() (*batch, error) {
	l, moves := r.log, r.moves
	r.moves, r.movingBytes = nil, 0
	if r.stopped() {
		return nil, ErrClosed
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.awaitCapacity(); err != nil {
		return nil, err
	}
	for _, m := range moves {
		spans, index := &m.store.spans, m.to.index
		shipped := m.from.class == classEntry && m.to.kind == kindBody && spans[classBody].find(index) != nil
		if spans[m.from.class].find(index) == m.from && !shipped {
			m.store.write(m.to)
		}
	}
	return l.latestBatch(), nil
}

// release forgets a segment whose live records have been moved. floors holds,
// for each part, the last entry that goes with it.
func (l *Log) release(g *segment, floors []uint64) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.awaitCapacity(); err != nil {
		return nil, err
	}
	for i, p := range g.parts {
		p.store.release(p, floors[i])
	}
	l.segments = slices.DeleteFunc(l.segments, func(other *segment) bool { return other == g })
	return l.writeCatalog(), nil
}

func (l *Log) writeCatalog() *batch {
	l.enqueue(newRecord(header{kind: kindCatalog}, catalogOf(l.segments).encode()))
	return l.filling
}

func (s *Store) release(p *part, floor uint64) {
	s.parts--
	if s.dropped {
		// The record of the drop must outlive all the replica's others.
		if s.parts == 0 {
			delete(s.log.stores, s.key)
		} else if s.statePart == p {
			s.writeState()
		}
		return
	}
	for _, r := range p.extents {
		for _, sp := range s.spans[r.class].of(r) {
			s.spans[r.class].cut(sp.first, sp.last)
		}
	}
	s.floor = max(s.floor, floor)
	// An entry's record also tells where the log ends, even one since replaced.
	if s.statePart == p || p.latest[classEntry] != nil {
		s.writeState()
	}
}
