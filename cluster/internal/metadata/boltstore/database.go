package boltstore

import (
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	stateKey = "State"

	// lockTimeout bounds the waits for Bolt's locks. The data folder's own lock keeps other nodes out, so
	// only a tool that has opened the file can hold it.
	lockTimeout = 2 * time.Second
	// pageBytes is fixed, since Bolt would take the system's page size, and write 64 KiB pages on some.
	pageBytes = 4096
)

// A mode says what a database is opened for.
type mode int

const (
	reading mode = iota
	writing
	// building fills a scratch file without syncs. The caller syncs it once, before it has any use.
	building
)

func boltOptions(m mode) *bbolt.Options {
	return &bbolt.Options{Timeout: lockTimeout, PageSize: pageBytes, ReadOnly: m == reading, NoGrowSync: m == building}
}

// guard runs calls into Bolt, and returns a panic as damage. Bolt follows the offsets in its mapped
// pages unchecked, so that includes a memory fault.
func guard(calls func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			err = damaged("%s has a page that Bolt cannot read: %v", databaseFile, reason)
		}
	}()
	return calls()
}

// A database is an open raft-boltdb file. Every call into it must go through use.
type database struct {
	*raftboltdb.BoltStore
	panicked bool
}

func openDatabase(path string, m mode) (*database, error) {
	db := new(database)
	err := guard(func() (err error) {
		db.BoltStore, err = raftboltdb.New(raftboltdb.Options{Path: path, NoSync: m == building, BoltOptions: boltOptions(m)})
		return err
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is locked by another process: %w", databaseFile, err)
	} else if err != nil {
		return nil, err
	}
	return db, nil
}

// use is guard, and remembers a panic for close.
func (db *database) use(calls func() error) error {
	return guard(func() error {
		db.panicked = true
		err := calls()
		db.panicked = false
		return err
	})
}

func (db *database) close() error {
	if !db.panicked {
		return db.Close()
	}
	// A panic at the start of a transaction leaves Bolt's mutexes locked, and Close then never returns.
	// The file stays mapped in that case, which does not keep it from being replaced.
	closed := make(chan error, 1)
	go func() { closed <- db.Close() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(lockTimeout):
		return nil
	}
}

func (db *database) writeState(c *content) error {
	return db.Set([]byte(stateKey), disk.Seal(c.state().encode()))
}

// buildDatabase writes a content's log and state to a file that is empty, and does not sync them.
func buildDatabase(path string, c *content) error {
	db, err := openDatabase(path, building)
	if err != nil {
		return err
	}
	sealed := make([]*raft.Log, len(c.entries))
	for i, entry := range c.entries {
		sealed[i] = sealEntry(entry, c.sequence)
	}
	err = db.use(func() error {
		if err := db.StoreLogs(sealed); err != nil {
			return err
		}
		return db.writeState(c)
	})
	return errors.Join(err, db.close())
}

// stored is what a database holds, each record checked by itself.
type stored struct {
	state     state
	entries   []*raft.Log // consecutive
	sequence  uint64      // the highest of any record
	corrected bool        // parity has undone damage in some record
}

func readDatabase(path string) (stored, error) {
	db, err := openDatabase(path, reading)
	if err != nil {
		return stored{}, readError(databaseFile, err)
	}
	var s stored
	err = db.use(func() error {
		if err := s.readState(db); err != nil {
			return err
		}
		return s.readEntries(db)
	})
	return s, errors.Join(err, db.close())
}

func (s *stored) readState(db *database) error {
	sealed, err := db.Get([]byte(stateKey))
	if err != nil {
		return readError("the state record", err)
	}
	record, corrected, ok := disk.Unseal(sealed)
	if !ok {
		return damaged("the state record fails its checksum")
	}
	s.state, err = decodeState(record)
	s.sequence, s.corrected = s.state.sequence, corrected
	return err
}

func (s *stored) readEntries(db *database) error {
	first, firstErr := db.FirstIndex()
	last, lastErr := db.LastIndex()
	switch err := errors.Join(firstErr, lastErr); {
	case err != nil:
		return readError("the log", err)
	case first == 0 && last == 0:
		return nil
	case first == 0 || first > last:
		return damaged("the log runs from entry %d to entry %d", first, last)
	}
	for index := first; index <= last; index++ {
		var sealed raft.Log
		if err := db.GetLog(index, &sealed); err != nil {
			return damaged("entry %d: %w", index, err)
		}
		entry, sequence, corrected, err := unsealEntry(index, &sealed)
		if err != nil {
			return err
		}
		s.entries = append(s.entries, entry)
		s.sequence, s.corrected = max(s.sequence, sequence), s.corrected || corrected
	}
	return nil
}

// readError takes an error of Bolt's for damage, unless it comes from the system or from the file's lock.
func readError(what string, err error) error {
	fromSystem := errors.As(err, new(syscall.Errno)) && !disk.Unreadable(err)
	if fromSystem || errors.Is(err, bolterrors.ErrTimeout) || isDamage(err) {
		return err
	}
	return damaged("%s: %w", what, err)
}
