// Package boltstore keeps the metadata group's Raft state: the log and the stable values in
// hashicorp/raft-boltdb, and the latest snapshot in a file beside it.
//
// Bolt has no checksum on its data pages, panics, faults or loops on a damaged one, and silently goes back
// one transaction if its newest meta page is damaged. Raft tolerates none of that, so this package adds:
//
//   - a checksum and parity on everything that it stores (encoding.go);
//   - guards that turn a panic, a fault (database.go) or a cycle (tree.go) into an error;
//   - a high-water mark outside the database, which shows if the database has gone back in time (files.go);
//   - a copy in memory, which serves every read and from which damaged files are written again. Snapshots
//     keep the log short enough for that.
//
// Invariants:
//   - A write is durable before it is visible, and before it returns.
//   - Nothing is written after a write that failed.
//   - A store that has lost anything opens empty, with a new Rebuilt, or not at all.
package boltstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
)

var errClosed = errors.New("the metadata store is closed")

// Config is what a Store needs of its node.
type Config struct {
	Dir string
	// Disk must lead to the operating system's files, since Bolt opens its own.
	Disk        *disk.Reserve
	Incarnation uint64
	// Member says that the node has a cluster, so that a missing store is a lost one.
	Member bool
	// Alone says that no other node has a copy of the metadata.
	Alone bool
	// Fail, which must not block, is told of a failed write.
	Fail   func(error)
	Logger *slog.Logger
}

// A Store is a raft.LogStore, a raft.StableStore and a raft.SnapshotStore. It is safe for concurrent use.
type Store struct {
	config  Config
	content atomic.Pointer[content]
	damaged atomic.Uint64

	writing sync.Mutex
	files   files
	err     error // why nothing more may be written
}

// Open opens the store in a folder, and makes the folder if need be. It imports a ledger that it finds there.
func Open(config Config) (*Store, error) {
	if err := config.Disk.MkdirAll(config.Dir); err != nil {
		return nil, err
	}
	s := &Store{config: config, files: files{dir: config.Dir, disk: config.Disk}}
	c, snapshotStored, err := s.load()
	if isDamage(err) {
		c, err = s.startEmpty(err)
	}
	if err != nil {
		return nil, err
	}
	if !snapshotStored {
		if err := s.files.writeSnapshot(c.snapshot); err != nil {
			return nil, err
		}
	}
	// No check covers Bolt's list of free pages, and a damaged list would have it overwrite pages in use.
	// So a database that an earlier process left is only read, and replaced.
	err = s.files.replaceDatabase(c)
	if err == nil {
		err = s.files.removeLedger()
	}
	if err != nil {
		return nil, errors.Join(err, s.files.close())
	}
	s.content.Store(c)
	return s, nil
}

// load reads what an earlier process left, and reports whether the snapshot's file is good as it is.
//
// A ledger counts only while there is no database. The database gets its name when it is complete and
// synced, so a power cut during an import leaves one or the other in force.
func (s *Store) load() (c *content, snapshotStored bool, err error) {
	importing, err := s.files.onlyLedgerExists()
	if err != nil {
		return nil, false, err
	}
	var corrected bool
	if importing {
		s.config.Logger.Info("importing the metadata of an earlier release", "file", s.files.path(ledgerFile))
		c, corrected, err = s.files.readLedger()
	} else {
		c, corrected, err = s.files.read(s.files.readMark(markFile))
	}
	if err == nil && corrected {
		s.reportRepair(errFlipped)
	}
	return c, !importing && !corrected, err
}

// startEmpty gives up damaged or missing files. A replica that has forgotten its entries and votes could
// help to elect a leader that lacks committed changes, so a member goes on as a new replica, which the
// group must admit.
func (s *Store) startEmpty(damage error) (*content, error) {
	c := &content{stable: map[string][]byte{}}
	if s.config.Member {
		if s.config.Alone {
			return nil, fmt.Errorf("it is damaged (%w), and no other node has a copy: restore a backup into an empty data folder", damage)
		}
		s.damaged.Add(1)
		s.config.Logger.Error("found damage in the metadata, and is fetching it again from the other nodes", "dir", s.config.Dir, "error", damage)
		c.rebuilt = s.config.Incarnation
	}
	return c, s.files.quarantine()
}

// Close closes the files. Reads still work afterwards.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.err = errClosed
	return s.files.close()
}

// Rebuilt returns the incarnation in which the node last lost its store, or 0.
func (s *Store) Rebuilt() uint64 { return s.content.Load().rebuilt }

// Damaged counts the times since Open that the files were found damaged or missing.
func (s *Store) Damaged() uint64 { return s.damaged.Load() }

func (s *Store) reportRepair(damage error) {
	s.damaged.Add(1)
	s.config.Logger.Error("found damage in the metadata, and is writing its files again", "dir", s.config.Dir, "error", damage)
}

// write runs a step that may change the files. If the step fails, so does every later one, because the
// files may or may not hold its change.
func (s *Store) write(step func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.err != nil {
		return s.err
	}
	if err := step(); err != nil {
		s.err = fmt.Errorf("write the metadata: %w", err)
		s.config.Fail(s.err)
	}
	return s.err
}

// commit makes next durable by a change to the database, and then visible.
func (s *Store) commit(next *content, change func(*database) error) error {
	err := s.files.open(s.content.Load())
	if err == nil {
		err = s.files.update(next, change)
	}
	if err := s.repair(next, err); err != nil {
		return err
	}
	s.content.Store(next)
	return nil
}

// repair answers damage or a full disk by writing c to new files, and returns any other error as it is.
// It does not repeat the transaction that met the full disk, since what failed may have been its sync.
func (s *Store) repair(c *content, err error) error {
	switch {
	case isDamage(err):
		s.reportRepair(err)
		if err := s.files.writeSnapshot(c.snapshot); err != nil {
			return err
		}
		return s.files.replaceDatabase(c)
	case disk.Full(err):
		return s.files.replaceDatabase(c)
	}
	return err
}

// Scrub reads the files as the next start would, and writes them again if they are damaged. It cannot
// check Bolt's list of free pages: what a damaged list overwrites is found by the next scrub.
func (s *Store) Scrub() error {
	return s.write(func() error {
		c := s.content.Load()
		// Bolt's lock admits no reader beside the writer, and mapped pages would not be read from the device.
		if err := s.files.close(); err != nil {
			return err
		}
		found, corrected, err := s.files.read(c.sequence)
		switch {
		case err == nil && corrected:
			err = errFlipped
		case err == nil && !found.equal(c):
			err = damaged("the files differ from what was written")
		case !isDamage(err): // a check that could not be made is made next time
			err = s.files.open(c)
			if disk.OutOfDescriptors(err) {
				return nil // the next write opens the files
			}
		}
		return s.repair(c, err)
	})
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) { return s.content.Load().first(), nil }

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) { return s.content.Load().last(), nil }

// GetLog implements raft.LogStore.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	c := s.content.Load()
	if index == 0 || index < c.first() || index > c.last() {
		return raft.ErrLogNotFound
	}
	*entry = *c.entries[index-c.first()]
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
		if from > s.content.Load().last()+1 {
			from = 0
		}
		if err := s.deleteSuffix(from); err != nil {
			return err
		}
		next := *s.content.Load()
		sealed := make([]*raft.Log, len(entries))
		for i, entry := range entries {
			next.sequence++
			next.entries = append(next.entries, &raft.Log{Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data})
			sealed[i] = sealEntry(entry, next.sequence)
		}
		return s.commit(&next, func(db *database) error { return db.StoreLogs(sealed) })
	})
}

// DeleteRange implements raft.LogStore. It deletes a prefix or a suffix, which is all that Raft asks for.
func (s *Store) DeleteRange(first, last uint64) error {
	return s.write(func() error {
		c := s.content.Load()
		switch {
		case last < c.first():
			return nil
		case last >= c.last():
			return s.deleteSuffix(first)
		case first > c.first():
			return fmt.Errorf("entries %d to %d are in the middle of the log, and cannot be deleted", first, last)
		}
		next := *c
		next.keep(last+1, c.last()+1)
		return s.commit(&next, func(db *database) error { return db.DeleteRange(first, last) })
	})
}

// deleteSuffix deletes the entries from an index on, if there are any. The state record is written first,
// so that the shorter log is never taken for one that has lost its end.
func (s *Store) deleteSuffix(from uint64) error {
	next := *s.content.Load()
	last := next.last()
	if last == 0 || from > last {
		return nil
	}
	next.keep(0, from)
	next.sequence++
	return s.commit(&next, func(db *database) error {
		if err := db.writeState(&next); err != nil {
			return err
		}
		return db.DeleteRange(from, last)
	})
}

// commitState commits a change to anything but the log.
func (s *Store) commitState(next content) error {
	next.sequence++
	return s.commit(&next, func(db *database) error { return db.writeState(&next) })
}

// Set implements raft.StableStore. A value that is stored already costs no transaction.
func (s *Store) Set(key, value []byte) error {
	return s.write(func() error {
		next := *s.content.Load()
		if bytes.Equal(next.stable[string(key)], value) {
			return nil
		}
		next.stable = maps.Clone(next.stable)
		next.stable[string(key)] = bytes.Clone(value)
		return s.commitState(next)
	})
}

// Get implements raft.StableStore. A key that was never set has an empty value.
func (s *Store) Get(key []byte) ([]byte, error) { return s.content.Load().stable[string(key)], nil }

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 implements raft.StableStore. A key that was never set has the value 0.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	switch value := s.content.Load().stable[string(key)]; len(value) {
	case 0:
		return 0, nil
	case 8:
		return binary.BigEndian.Uint64(value), nil
	default:
		return 0, fmt.Errorf("the stable value %q has %d bytes, and is no number", key, len(value))
	}
}
