package wal

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

const (
	maxChunkBytes = 256 << 10
	// A chunk's index is its snapshot's serial number, then this many bits that count chunks.
	chunkBits = 24
)

var errNoSnapshot = errors.New("the replica has no snapshot")

// A snapshot is a stream stored as chunk records. It takes effect with the state
// record that names it, and is immutable from then on. A replica keeps only its latest.
type snapshot struct {
	meta       raft.SnapshotMeta
	serial     uint64
	chunks     uint64
	segment    uint64 // the head when it took effect
	references references
}

func (p *snapshot) id() string { return fmt.Sprintf("%d-%d-%d", p.meta.Term, p.meta.Index, p.serial) }

func (p *snapshot) describe() *raft.SnapshotMeta {
	meta := p.meta
	meta.ID, meta.Configuration = p.id(), meta.Configuration.Clone()
	return &meta
}

// List returns the replica's snapshot, if it has one.
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if s.snapshot == nil {
		return nil, s.usable()
	}
	return []*raft.SnapshotMeta{s.snapshot.describe()}, nil
}

// Open returns a *Snapshot. It is the latest whatever the ID, as one may have
// been taken since List, and Raft goes by the description returned here.
func (s *Store) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if s.snapshot == nil {
		return nil, nil, errNoSnapshot
	}
	reader := &Snapshot{chunkReader: chunkReader{store: s, snapshot: s.snapshot}, openedAt: s.log.head().number}
	s.readers = append(s.readers, reader)
	return s.snapshot.describe(), reader, nil
}

// A Snapshot is an open snapshot. Until it is closed the log keeps it and what it
// refers to, even if a later one is taken. The entries after it are kept too,
// for a follower to go on from, until the log has grown by four segments.
type Snapshot struct {
	chunkReader
	openedAt uint64 // the head then
}

// Bodies calls each with the data of every entry above after that the snapshot
// refers to, trimmed, in order of index. It skips those that an earlier snapshot
// let go, which a range may span. It is independent of Read.
func (s *Snapshot) Bodies(after uint64, each func(index uint64, data []byte) error) error {
	for _, ref := range s.snapshot.references.within(after+1, maxIndex) {
		for index := max(ref.First, after+1); index <= ref.Last; index++ {
			data, err := s.store.body(index, readOnce)
			if errors.Is(err, ErrNoBody) {
				err = s.held()
				if err == nil {
					continue
				}
			}
			if err != nil {
				return err
			}
			if ref.Mask != nil && !isLost(data) {
				data = s.store.log.options.Trim(data, ref.Mask)
			}
			if err := each(index, data); err != nil {
				return err
			}
		}
	}
	return nil
}

// held reports why the snapshot no longer keeps its bodies, if it does not.
func (s *Snapshot) held() error {
	s.store.log.mu.Lock()
	defer s.store.log.mu.Unlock()
	if !slices.Contains(s.store.readers, s) {
		return errors.New("the snapshot is closed")
	}
	return s.store.usable()
}

// Close releases what the snapshot keeps. It may be called more than once.
func (s *Snapshot) Close() error {
	store := s.store
	store.log.mu.Lock()
	defer store.log.mu.Unlock()
	store.readers = slices.DeleteFunc(store.readers, func(other *Snapshot) bool { return other == s })
	if s.snapshot != store.snapshot {
		store.needsChanged()
	}
	return nil
}

// A chunkReader reads a snapshot's stream.
type chunkReader struct {
	store    *Store
	snapshot *snapshot
	next     uint64
	rest     []byte
}

func (c *chunkReader) Read(b []byte) (int, error) {
	if len(c.rest) == 0 {
		if c.next == c.snapshot.chunks {
			return 0, io.EOF
		}
		index := c.snapshot.serial<<chunkBits | c.next
		r, err := c.store.fetch(index, readOnce, func() (*extent, *record, error) {
			if r := c.store.spans[classChunk].find(index); r != nil {
				return r, nil, nil
			}
			return nil, nil, c.store.lacks(fmt.Sprintf("chunk %d of its snapshot", c.next))
		})
		if err != nil {
			return 0, err
		}
		c.rest = r.payload
		c.next++
	}
	n := copy(b, c.rest)
	c.rest = c.rest[n:]
	return n, nil
}
