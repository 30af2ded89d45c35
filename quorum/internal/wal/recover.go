package wal

import (
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

// recover rebuilds the log from its directory, and returns a writer at its end.
func (l *Log) recover() (*writer, error) {
	numbers, err := l.files.settle()
	if err != nil {
		return nil, err
	}
	head, err := l.files.loadHead(numbers)
	if err != nil {
		return nil, err
	}
	if l.segments, err = l.files.loadSegments(head, numbers); err != nil {
		return nil, err
	}
	for _, g := range l.segments {
		for _, p := range g.parts {
			l.store(p.key).replay(p)
		}
	}
	for _, s := range l.stores {
		if err := s.restore(); err != nil {
			return nil, err
		}
	}
	if err := l.files.removeAllBut(l.segments, numbers); err != nil {
		return nil, err
	}
	return newWriter(l.files, head)
}

// settle returns the numbers of the segment files, of which it leaves at least
// one. It syncs what a killed process may have left unsynced, since recovery is
// about to rely on it.
func (f *files) settle() ([]uint64, error) {
	if err := f.fs.MkdirAll(f.dir); err != nil {
		return nil, err
	}
	numbers, err := f.list(segmentSuffix)
	if err != nil {
		return nil, err
	}
	if len(numbers) == 0 {
		_, err := f.prepare(1)
		return []uint64{1}, err
	}
	for _, number := range numbers[max(len(numbers)-2, 0):] {
		file, err := f.fs.Open(f.path(number, segmentSuffix))
		if err != nil {
			return nil, err
		}
		err = file.Sync()
		if _ = file.Close(); err != nil {
			return nil, err
		}
	}
	return numbers, f.fs.SyncDir(f.dir)
}

// loadHead finds and scans the head. That is the newest file, unless it is only
// prepared: it has no record, and the one before it is not sealed.
func (f *files) loadHead(numbers []uint64) (*segment, error) {
	head, err := f.load(numbers[len(numbers)-1])
	if err != nil {
		return nil, err
	}
	if head.sealed {
		return nil, f.missing(head.number + 1)
	}
	first := make([]byte, headerBytes)
	if err := f.readAt(head, first, segmentHeaderBytes); err != nil {
		return nil, err
	}
	if _, used := head.parseHeader(first, segmentHeaderBytes); !used && slices.Contains(numbers, head.number-1) {
		previous, err := f.load(head.number - 1)
		if err != nil {
			return nil, err
		}
		if !previous.sealed {
			head, previous = previous, head
		}
		previous.closeFile(errFreed)
	}
	return head, f.use(head, head.scan)
}

// loadSegments returns every segment that should exist. Those are the ones back
// to the latest catalog, and the ones that it lists.
func (f *files) loadSegments(head *segment, numbers []uint64) ([]*segment, error) {
	newer := []*segment{head}
	g := head
	for g.catalog == (location{}) && g.number > 1 {
		var err error
		if g, err = f.loadSealed(g.number-1, numbers); err != nil {
			return nil, err
		}
		newer = append(newer, g)
	}
	slices.Reverse(newer)
	listed, err := f.readCatalog(g)
	if err != nil {
		return nil, err
	}
	var older []*segment
	for _, r := range listed {
		for number := r.first; number <= r.last && number < g.number; number++ {
			sealed, err := f.loadSealed(number, numbers)
			if err != nil {
				return nil, err
			}
			older = append(older, sealed)
		}
	}
	return append(older, newer...), nil
}

func (f *files) readCatalog(g *segment) (catalog, error) {
	if g.catalog == (location{}) {
		return nil, nil
	}
	r, err := f.read(g, g.catalog)
	if err != nil {
		return nil, err
	}
	listed, ok := parseCatalog(r.payload)
	if !ok {
		return nil, g.damage(int64(g.catalog.offset), "malformed catalog")
	}
	return listed, nil
}

func (f *files) missing(number uint64) error {
	return f.segment(number).damage(0, "the file is missing")
}

func (f *files) loadSealed(number uint64, present []uint64) (*segment, error) {
	if _, ok := slices.BinarySearch(present, number); !ok {
		return nil, f.missing(number)
	}
	g, err := f.load(number)
	if err != nil || g.sealed {
		return g, err
	}
	offset, err := f.trailerOffset(g)
	if err != nil {
		return nil, err
	}
	return nil, g.damage(offset, "bad trailer")
}

func (f *files) trailerOffset(g *segment) (offset int64, err error) {
	err = f.use(g, func(file disk.File) error {
		offset, err = file.Size()
		return err
	})
	return offset - headerBytes, err
}

// load reads a segment's header, and its directory if it is sealed.
func (f *files) load(number uint64) (*segment, error) {
	g, b := f.segment(number), make([]byte, max(segmentHeaderBytes, headerBytes))
	if err := f.readAt(g, b, 0); err != nil {
		return nil, err
	}
	if err := g.parseSegmentHeader(b); err != nil {
		return nil, err
	}
	offset, err := f.trailerOffset(g)
	if err != nil {
		return nil, err
	}
	if err := f.readAt(g, b, offset); err != nil {
		return nil, err
	}
	trailer, ok := g.parseHeader(b, offset)
	if !ok || trailer.kind != kindTrailer {
		return g, nil
	}
	directory, err := f.read(g, location{offset: uint32(trailer.index), length: uint32(trailer.term)})
	if err != nil {
		return nil, err
	}
	if !g.parseDirectory(directory.payload) {
		return nil, g.damage(int64(trailer.index), "malformed directory")
	}
	return g, nil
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
	for _, r := range p.runs {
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
	held := s.floor
	for _, sp := range s.spans[classEntry].within(s.floor+1, s.last) {
		held += sp.last - sp.first + 1
	}
	if held != s.last {
		return &DamageError{File: s.log.files.dir, Reason: fmt.Sprintf("group %d lacks some of entries %d to %d", s.key.Group, s.floor+1, s.last)}
	}
	if s.snapshot != nil {
		s.serial = s.snapshot.serial
		s.snapshot.references, err = readReferences(&chunkReader{store: s, snapshot: s.snapshot})
	}
	return err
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
		return p.segment.damage(int64(p.state.offset), "malformed state")
	}
	state.last = s.last
	s.state = state
	return nil
}
