// Package boltstore keeps the metadata group's Raft state: the log and the stable values in
// hashicorp/raft-boltdb, and the latest snapshot in a file beside it.
//
// Bolt has no checksum on its data pages, panics on a damaged one, and silently goes back one transaction
// if its newest meta page is damaged. So this package adds checksums, turns panics into errors, and keeps a
// high-water mark. It repairs nothing: damaged files are set aside, and the peers supply the metadata again.
//
// Invariants:
//   - After a failed write or any damage, the database is neither read nor written.
//   - A store that has lost anything opens empty, with a new Rebuilt, or not at all.
package boltstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/warrenmq/warren/internal/disk"
)

// A Store is a raft.LogStore, a raft.StableStore and a raft.SnapshotStore. It is safe for concurrent use.
type Store struct {
	Rebuilt uint64 // the incarnation in which the node last lost its store, or 0
	Damaged bool   // whether that is this incarnation

	config   Config
	db       *raftboltdb.BoltStore
	snapshot atomic.Pointer[raft.SnapshotMeta] // with index 0 before the first
	failure  atomic.Pointer[error]

	writing sync.Mutex // guards what follows; a read that succeeds does not take it
	mark    disk.File
	reached mark
}

// write runs a step that may change the files. If it fails, so does the store, because the files may or
// may not hold the change.
func (s *Store) write(step func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.use(func() error {
		if err := s.checkMark(); err != nil { // Bolt can also go back while it is open
			return err
		}
		if err := s.transact(step); err != nil {
			return err
		}
		return s.raiseMark()
	})
	if err != nil {
		return s.fail(fmt.Errorf("write the metadata: %w", err))
	}
	return nil
}

// transact repeats a step, with space from the reserve, while Bolt cannot write a page for want of space.
// Bolt has then rolled back without syncing that page. A failed sync is never repeated.
func (s *Store) transact(step func() error) (err error) {
	_ = s.config.Disk.Retry(func() error {
		err = step()
		if failed := new(fs.PathError); errors.As(err, &failed) && failed.Op == "write" {
			return err
		}
		return nil
	})
	return err
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) { return read(s, s.db.FirstIndex) }

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) { return read(s, s.db.LastIndex) }

// GetLog implements raft.LogStore. An entry that is missing between the snapshot and the mark is damage.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	if err := s.use(func() error { return s.readEntry(index, entry) }); !errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.use(func() error {
		err := s.readEntry(index, entry)
		if errors.Is(err, raft.ErrLogNotFound) && s.snapshot.Load().Index < index && index <= s.reached.index {
			return damaged("entry %d is missing", index)
		}
		return err
	})
}

func (s *Store) readEntry(index uint64, entry *raft.Log) error {
	var stored raft.Log
	if err := s.db.GetLog(index, &stored); errors.Is(err, raft.ErrLogNotFound) {
		return err
	} else if err != nil || stored.Index != index || !bytes.Equal(stored.Extensions, entryChecksum(&stored)) {
		return damaged("entry %d fails its checksum", index)
	}
	stored.Extensions = nil
	*entry = stored
	return nil
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. The entries must be consecutive. They replace any from their first
// index on or, if they leave a gap, the whole log, for which an installed snapshot then stands.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	return s.write(func() error {
		from := entries[0].Index
		last, err := s.db.LastIndex()
		if from > last+1 {
			from = 0
		}
		if err == nil {
			err = s.deleteRange(from, last)
		}
		if err != nil {
			return err
		}
		return s.putEntries(entries)
	})
}

func (s *Store) putEntries(entries []*raft.Log) error {
	stored := make([]*raft.Log, len(entries))
	for i, e := range entries {
		stored[i] = &raft.Log{Index: e.Index, Term: e.Term, Type: e.Type, Data: e.Data, Extensions: entryChecksum(e)}
	}
	return s.db.StoreLogs(stored)
}

// DeleteRange implements raft.LogStore. Raft deletes only a prefix or a suffix.
func (s *Store) DeleteRange(from, to uint64) error {
	return s.write(func() error { return s.deleteRange(from, to) })
}

func (s *Store) deleteRange(from, to uint64) error {
	first, firstErr := s.db.FirstIndex()
	last, lastErr := s.db.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || last == 0 || from > last || to < first {
		return err
	}
	if to >= last { // the shorter log must never be taken for one that has lost its end
		if err := s.lowerMark(max(from, first) - 1); err != nil {
			return err
		}
	}
	return s.db.DeleteRange(from, to)
}

// A stableRecord holds all of Raft's stable values under one key, whose absence is damage. If each value
// had its own, a vote whose key was damaged would read as never cast.
type stableRecord struct {
	Revision uint64 // counts the changes
	Rebuilt  uint64
	Values   map[string][]byte
}

const stableKey = "Stable"

func (s *Store) readStable() (stableRecord, error) {
	sealed, err := s.db.Get([]byte(stableKey))
	if err != nil {
		return stableRecord{}, readError("the term and the vote", err)
	}
	return decode[stableRecord](databaseFile, sealed)
}

// Set implements raft.StableStore. A value that is stored already costs no transaction.
func (s *Store) Set(key, value []byte) error {
	return s.write(func() error {
		record, err := s.readStable()
		if err != nil || bytes.Equal(record.Values[string(key)], value) {
			return err
		}
		record.Values[string(key)] = value
		record.Revision++
		return s.db.Set([]byte(stableKey), encode(record))
	})
}

// Get implements raft.StableStore. A key that was never set has an empty value.
func (s *Store) Get(key []byte) ([]byte, error) {
	record, err := read(s, s.readStable)
	return record.Values[string(key)], err
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 implements raft.StableStore. A key that was never set has the value 0.
func (s *Store) GetUint64(key []byte) (number uint64, err error) {
	value, err := s.Get(key)
	if len(value) > 0 {
		_, err = binary.Decode(value, binary.BigEndian, &number)
	}
	return number, err
}
