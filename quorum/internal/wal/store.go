package wal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"
)

// A Store is one replica's share of the log: its raft.LogStore, raft.StableStore
// and raft.SnapshotStore, and the home of its message bodies. It is safe for
// concurrent use. Slices that pass through it, either way, must never change.
type Store struct {
	log *Log
	key Key

	repairing sync.Mutex // held while a damaged record is fetched, so that it is fetched once

	// Log.mu guards the rest.
	state
	spans     [classes]spans
	parts     int   // how many segments mention the replica
	statePart *part // holds the latest state record

	tail    *record     // the last entry, if it is small
	appends [2]appended // the latest two batches with entries, older first; no more can be unfinished
	written *batch      // the latest with any record

	serial     uint64      // of the latest snapshot begun
	sinks      []*sink     // snapshots being written
	readers    []*Snapshot // snapshots being read, oldest first
	installing uint64      // the index of a snapshot about to be installed

	revision         uint64 // counts the changes in which records are needed
	snapshotRequests snapshotRequests
}

var _ interface {
	raft.LogStore
	raft.StableStore
	raft.SnapshotStore
} = (*Store)(nil)

// usable reports whether the replica can be read. Reads outlast a failed write,
// because Raft panics on a failed read and the node should stop in good order.
func (s *Store) usable() error {
	if s.dropped {
		return ErrDropped
	}
	return nil
}

// update runs change under the lock once there is capacity for its records. It
// returns the batch that makes all the replica's records so far durable.
func (s *Store) update(change func() error) (*batch, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if err := s.log.awaitCapacity(); err != nil {
		return nil, err
	}
	if err := s.usable(); err != nil {
		return nil, err
	}
	if err := change(); err != nil {
		return nil, err
	}
	return s.written, nil
}

// commit is update, and the wait for its batch.
func (s *Store) commit(change func() error) error {
	b, err := s.update(change)
	if err != nil {
		return err
	}
	return b.wait()
}

// write queues one of the replica's records.
func (s *Store) write(r *record) *part {
	p, extent := s.log.enqueue(r)
	if p.store == nil {
		p.store = s
		s.parts++
	}
	if extent != nil {
		s.spans[extent.class].put(r.index, r.index, extent)
	}
	s.written = s.log.filling
	return p
}

func (s *Store) writeState() {
	s.statePart = s.write(newRecord(header{kind: kindState, key: s.key, index: s.last}, s.encode()))
}

// needsChanged tells the reclaimer that some of the replica's records may no longer be needed.
func (s *Store) needsChanged() {
	s.revision++
	s.log.reclaimer.wake()
}

// Sync returns when all that the replica has written is durable.
func (s *Store) Sync() error {
	return s.commit(func() error { return nil })
}

// Set durably stores a small value.
func (s *Store) Set(key, value []byte) error {
	return s.commit(func() error {
		// Raft sets its term again at every start.
		if old, ok := s.stable[string(key)]; ok && bytes.Equal(old, value) {
			return nil
		}
		if s.stable == nil {
			s.stable = make(map[string][]byte)
		}
		s.stable[string(key)] = bytes.Clone(value)
		s.writeState()
		return nil
	})
}

// Get returns what Set stored, or nil.
func (s *Store) Get(key []byte) ([]byte, error) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return bytes.Clone(s.stable[string(key)]), s.usable()
}

// SetUint64 durably stores a number.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 returns what SetUint64 stored, or 0.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil || value == nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, fmt.Errorf("stable key %q holds %d bytes, not a number", key, len(value))
	}
	return binary.BigEndian.Uint64(value), nil
}
