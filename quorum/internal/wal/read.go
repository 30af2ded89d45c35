package wal

import (
	"errors"
	"fmt"
)

// Whether a record read from disk should enter the cache.
const (
	readOften = true
	readOnce  = false
)

// fetch returns the record at index in the extent that find picks, unless find has
// it at hand. find runs under the lock, and again if the record moves meanwhile,
// as a damaged one does when it is repaired.
func (s *Store) fetch(index uint64, keep bool, find func() (*extent, *record, error)) (*record, error) {
	for l := s.log; ; {
		l.mu.Lock()
		r, found, err := find()
		if err == nil && found == nil {
			found = l.cached(r, index)
		}
		l.mu.Unlock()
		if err == nil && found == nil {
			found, err = s.loadOrRepair(r, index, keep)
		}
		if !errors.Is(err, errFreed) {
			return found, err
		}
	}
}

// cached returns a record if that takes no I/O. The caller holds the lock.
func (l *Log) cached(r *extent, index uint64) *record {
	at, ok := l.cachedSlot(r, index)
	if !ok {
		return nil
	}
	return l.cachedAt(position{r.segment.number, at.offset})
}

func (l *Log) cachedAt(at position) *record {
	if found := l.unwritten[at]; found != nil {
		return found
	}
	return l.records.get(at)
}

func (l *Log) cachedSlot(r *extent, index uint64) (location, bool) {
	if r.slots != nil {
		return r.slots[index-r.first], true
	}
	g, slot := r.segment, r.base+uint32(index-r.first)
	if block := l.blocks.get(position{g.number, g.block(slot).offset}); block != nil {
		return slotIn(block, slot), true
	}
	return location{}, false
}

// slot returns where an extent's record is.
func (l *Log) slot(r *extent, index uint64) (location, error) {
	l.mu.Lock()
	at, ok := l.cachedSlot(r, index)
	l.mu.Unlock()
	if ok {
		return at, nil
	}
	g, slot := r.segment, r.base+uint32(index-r.first)
	at = g.block(slot)
	block, err := l.files.read(g, at)
	if damageIn(err) != nil {
		l.reindex(g)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.slots != nil {
		return r.slots[index-r.first], nil
	} else if err != nil {
		return location{}, err
	}
	l.blocks.add(position{g.number, at.offset}, block)
	return slotIn(block, slot), nil
}

// reindex does without a segment's slot blocks, for the extents that can be found by reading its records.
func (l *Log) reindex(g *segment) {
	read := l.files.segment(g.number)
	_ = l.files.walk(g, read.size, g.size, func(h header) { read.add(h) }) // the extents past a fault stay as they are
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range g.parts {
		for i, r := range read.part(p.key).extents {
			if i < len(p.extents) && p.extents[i].first == r.first && p.extents[i].count == r.count {
				p.extents[i].slots = r.slots
			}
		}
	}
}

// load returns an extent's record, from disk unless it is in memory.
func (l *Log) load(r *extent, index uint64, keep bool) (*record, error) {
	at, err := l.slot(r, index)
	if err != nil {
		return nil, err
	}
	g := r.segment
	l.mu.Lock()
	found := l.cachedAt(position{g.number, at.offset})
	l.mu.Unlock()
	if found != nil {
		return found, nil
	}
	found, err = l.readWhole(g, at, keep)
	if err != nil {
		return nil, err
	}
	if class, ok := found.kind.class(); !ok || class != r.class || found.index != index {
		damage := g.damage(int64(at.offset), fmt.Sprintf("the index expects record %d here", index))
		l.reportDamage(g, damage)
		return nil, damage
	}
	if keep {
		l.mu.Lock()
		l.records.add(position{g.number, at.offset}, found)
		l.mu.Unlock()
	}
	return found, nil
}
