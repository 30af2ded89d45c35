package wal

import (
	"fmt"
	"math"
)

// recover rebuilds the log from its directory, and returns a writer at its end.
func (l *Log) recover() (*writer, error) {
	found := &discovery{files: l.files, logger: l.options.Logger, mustExist: l.options.MustExist}
	var err error
	l.segments, err = found.segments()
	if err != nil {
		return nil, err
	}
	l.lossPending = found.lossPending
	l.counts.found.Add(found.losses)
	for _, g := range l.segments {
		for _, p := range g.parts {
			l.store(p.key).replay(p)
		}
	}
	var failed []*Store
	for _, s := range l.stores {
		err := s.restore()
		if damage := damageIn(err); damage != nil && !damage.transient {
			l.options.Logger.Error("a replica cannot be read from the log", "queue", s.key.Group, "error", err)
			failed = append(failed, s)
		} else if err != nil {
			return nil, err
		}
	}
	if err := l.files.removeAllBut(l.segments, found.present); err != nil {
		return nil, err
	}
	w, err := newWriter(l.files, l.head())
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range failed {
		// Without a snapshot all that is left of it counts as live, and stays for its peers to ask for.
		s.integrity, s.floor, s.snapshot = broken, 0, nil
		s.writeState()
	}
	return w, nil
}

// removeAllBut removes the spares, and the segment files that are freed or only prepared.
func (f *files) removeAllBut(segments []*segment, numbers []uint64) error {
	spares, err := f.list(spareSuffix)
	if err != nil {
		return err
	}
	for _, number := range spares {
		f.spares = append(f.spares, f.path(number, spareSuffix))
	}
	for _, number := range numbers {
		if len(segments) > 0 && segments[0].number == number {
			segments = segments[1:]
		} else {
			f.spares = append(f.spares, f.path(number, segmentSuffix))
		}
	}
	return f.removeSpares()
}

// replay lays a part over the replica's earlier ones.
func (s *Store) replay(p *part) {
	p.store = s
	s.parts++
	for _, r := range p.extents {
		s.spans[r.class].put(r.first, r.last(), r)
	}
	if p.state != (location{}) {
		s.statePart = p
	}
	if p.movesLast {
		s.last = p.last
	}
}

// restore finishes a replica's recovery, once all its parts are replayed.
func (s *Store) restore() (err error) {
	if err := s.readState(); err != nil {
		return err
	}
	if s.dropped {
		s.spans = [classes]spans{}
		return nil
	}
	s.spans[classEntry].cut(s.last+1, math.MaxUint64)
	if err := s.replayDiscards(); err != nil {
		return err
	}
	if s.integrity == broken {
		return nil
	}
	if first, last, ok := s.lastGap(); ok && last > s.snapshotIndex() {
		return s.lacks(fmt.Sprintf("entries %d to %d", first, last))
	} else if ok {
		s.floor = last
	}
	if s.snapshot != nil {
		s.serial = s.snapshot.serial
		s.snapshot.references, err = readReferences(&chunkReader{store: s, snapshot: s.snapshot})
	}
	return err
}

// lastGap returns the last stretch of the Raft log that no record holds.
func (s *Store) lastGap() (first, last uint64, ok bool) {
	last = s.last
	for last > s.floor {
		sp := s.spans[classEntry].atOrBefore(last)
		if sp == nil {
			return s.floor + 1, last, true
		}
		if sp.last < last {
			return max(sp.last, s.floor) + 1, last, true
		}
		last = sp.first - 1
	}
	return 0, 0, false
}

func (s *Store) lacks(what string) error {
	return &DamageError{File: s.log.files.dir, Reason: fmt.Sprintf("group %d lacks %s", s.key.Group, what)}
}

func (s *Store) readState() error {
	p := s.statePart
	if p == nil {
		return nil
	}
	r, err := s.log.files.read(p.segment, p.state)
	if err != nil {
		return err
	}
	state, ok := parseState(r.payload)
	if !ok {
		return p.segment.unknownFormat(int64(p.state.offset), fmt.Sprintf("a state of group %d", s.key.Group))
	}
	state.last = s.last
	s.state = state
	return nil
}
