package wal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

var errSinkClosed = errors.New("the snapshot has been closed or cancelled")

// ExpectInstall says that a snapshot at this index comes from the leader. The
// entries up to it may be a deposed leader's, so they go when it takes effect.
func (s *Store) ExpectInstall(index uint64) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.installing = index
}

// Create begins a snapshot, whose stream must start with WriteReferences.
func (s *Store) Create(version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration,
	configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	if index > maxIndex {
		return nil, fmt.Errorf("%d is not an entry's index", index)
	}
	k := &sink{store: s, snapshot: &snapshot{meta: raft.SnapshotMeta{
		Version: version, Index: index, Term: term,
		Configuration: configuration.Clone(), ConfigurationIndex: configurationIndex,
	}}}
	_, err := s.update(func() error {
		s.serial++
		k.snapshot.serial = s.serial
		s.sinks = append(s.sinks, k)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// A sink writes a snapshot to the log a chunk at a time.
type sink struct {
	store    *Store
	snapshot *snapshot
	chunk    []byte
	closed   bool
	err      error // the first failure, or what Close returned
}

func (k *sink) ID() string { return k.snapshot.id() }

func (k *sink) Write(b []byte) (int, error) {
	if k.closed {
		return 0, errSinkClosed
	}
	limit := int(min(maxChunkBytes, k.store.log.options.SegmentBytes/4))
	written := 0
	for written < len(b) && k.err == nil {
		n := min(len(b)-written, limit-len(k.chunk))
		k.chunk = append(k.chunk, b[written:written+n]...)
		written += n
		if len(k.chunk) == limit {
			k.err = k.writeChunk()
		}
	}
	return written, k.err
}

func (k *sink) writeChunk() error {
	s, p := k.store, k.snapshot
	if p.chunks == 1<<chunkBits {
		return fmt.Errorf("the snapshot is too large at %d bytes", p.meta.Size)
	}
	r := newRecord(header{kind: kindChunk, key: s.key, index: p.serial<<chunkBits | p.chunks}, k.chunk)
	p.chunks++
	p.meta.Size += int64(len(k.chunk))
	k.chunk = nil
	_, err := s.update(func() error {
		s.write(r)
		return nil
	})
	return err
}

// Close makes the snapshot the replica's, durably. Raft calls it twice.
func (k *sink) Close() error {
	if !k.closed {
		if k.err == nil {
			k.err = k.finish()
		}
		k.release()
	}
	return k.err
}

func (k *sink) finish() (err error) {
	s, p := k.store, k.snapshot
	if len(k.chunk) > 0 {
		if err := k.writeChunk(); err != nil {
			return err
		}
	}
	if p.references, err = readReferences(&chunkReader{store: s, snapshot: p}); err != nil {
		return err
	}
	return s.commit(func() error { return s.adopt(p) })
}

func (s *Store) adopt(p *snapshot) error {
	index := p.meta.Index
	if index < s.snapshotIndex() {
		return fmt.Errorf("the snapshot at entry %d is older than the one at %d", index, s.snapshotIndex())
	}
	if index == s.installing || index > s.last {
		s.floor, s.last, s.installing = index, max(s.last, index), 0
	}
	p.segment = s.log.head().number
	s.snapshot = p
	s.writeState()
	s.snapshotRequests.met(s.log.reclaimer.ticks)
	s.needsChanged()
	return nil
}

func (k *sink) Cancel() error {
	if !k.closed {
		k.err = errSinkClosed
		k.release()
	}
	return nil
}

func (k *sink) release() {
	s := k.store
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	k.closed = true
	s.sinks = slices.DeleteFunc(s.sinks, func(other *sink) bool { return other == k })
	if s.snapshot != k.snapshot {
		s.needsChanged()
	}
}
