package boltstore

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	databaseFile = "raft.db"
	snapshotFile = "raft.snapshot"
	markFile     = "raft.mark"
	// noticeFile says that a running node found damage. The check at the start could miss that, as it only
	// reads: Bolt's list of free pages, for one, is used only by writes.
	noticeFile    = "damage-found"
	damagedSuffix = ".damaged"

	lockTimeout = 2 * time.Second
	pageBytes   = 4096 // Bolt would take the system's page size, which is 64 KiB on some
)

var errClosed = errors.New("the metadata store is closed")

// Config is what a Store needs of its node.
type Config struct {
	Dir         string
	Disk        *disk.Reserve // must lead to the operating system's files, since Bolt opens its own
	Incarnation uint64
	Member      bool        // the node has a cluster, so a missing store is a lost one
	Alone       bool        // no other node has a copy of the metadata
	Fail        func(error) // is told of a failed write, or of damage after Open; must not block
	Logger      *slog.Logger
}

func (s *Store) path(name string) string { return filepath.Join(s.config.Dir, name) }

// Open opens the store in a folder, and makes the folder if need be. It imports a ledger that it finds there.
func Open(config Config) (*Store, error) {
	if err := config.Disk.MkdirAll(config.Dir); err != nil {
		return nil, err
	}
	s := &Store{config: config}
	s.snapshot.Store(new(raft.SnapshotMeta))
	err := guard(s.load)
	if isDamage(err) {
		err = s.startEmpty(err)
	}
	if err == nil {
		err = guard(s.finishOpening)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// load checks the database read-only, so that a damaged one stays as it is, and then opens it to write.
func (s *Store) load() error {
	names, err := s.config.Disk.List(s.config.Dir)
	switch {
	case err != nil:
		return err
	case slices.Contains(names, noticeFile) && !s.config.Alone: // a single node's only hope is the check
		return damaged("the node found damage before it stopped")
	case slices.Contains(names, ledgerFile) && !slices.Contains(names, markFile): // the mark is made after an import
		return s.importLedger()
	}
	if err := s.readMark(); err != nil {
		return err
	}
	if err := s.checkFile(); err != nil {
		return err
	}
	if err := s.openBolt(true); errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is locked by another process: %w", databaseFile, err)
	} else if err != nil {
		return readError(databaseFile, err)
	}
	if err := s.rewriteMetaPages(); err != nil {
		return err
	}
	if err := s.checkRecords(); err != nil {
		return err
	}
	return s.transact(func() error { return s.openBolt(false) })
}

// rewriteMetaPages makes the commit that Bolt reads durable. A commit ends with the sync of one of the file's
// first two pages. If that failed, or the process died before it, the page is only in the cache. The pages
// that it refers to were synced before it was written.
func (s *Store) rewriteMetaPages() error {
	file, err := s.config.Disk.Open(s.path(databaseFile))
	if err != nil {
		return err
	}
	err = disk.Rewrite(file, 0, 2*pageBytes)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// startEmpty gives up damaged or missing files. A replica that has forgotten its entries and votes could
// help to elect a leader that lacks committed changes, so a member goes on as a new replica.
func (s *Store) startEmpty(damage error) error {
	record := stableRecord{Values: map[string][]byte{}}
	if s.config.Member {
		if s.config.Alone {
			return fmt.Errorf("it is damaged (%w), and no other node has a copy: restore a backup into an empty data folder", damage)
		}
		s.config.Logger.Error("found damage in the metadata, and is fetching it again from the other nodes", "dir", s.config.Dir, "error", damage)
		s.Damaged, record.Rebuilt = true, s.config.Incarnation
	}
	s.closeBolt()
	s.reached = mark{}
	s.snapshot.Store(new(raft.SnapshotMeta))
	// In this order, a start after a crash finds the store lost again, and never a log without its mark.
	for _, name := range []string{ledgerFile, databaseFile, snapshotFile} {
		if err := s.durably(s.config.Disk.Rename(s.path(name), s.path(name)+damagedSuffix)); err != nil {
			return err
		}
	}
	if err := s.remove(markFile, noticeFile); err != nil {
		return err
	}
	return s.create(record, nil)
}

// create makes a new database. The stable record comes last, so an unfinished one does not pass the check.
func (s *Store) create(record stableRecord, entries []*raft.Log) error {
	return s.transact(func() error {
		s.closeBolt()
		file, err := s.config.Disk.Create(s.path(databaseFile)) // empties what an earlier attempt left
		if err != nil {
			return err
		}
		if err := errors.Join(file.Close(), s.openBolt(false)); err != nil {
			return err
		}
		if err := s.putEntries(entries); err != nil {
			return err
		}
		return s.durably(s.db.Set([]byte(stableKey), encode(record)))
	})
}

// finishOpening ends an import: the ledger must be gone for good before the database changes.
func (s *Store) finishOpening() error {
	record, err := s.readStable()
	if err != nil {
		return err
	}
	s.Rebuilt = record.Rebuilt
	if err := s.remove(ledgerFile, ledgerFile+disk.ScratchSuffix, ledgerMarkFile, noticeFile); err != nil {
		return err
	}
	s.mark, err = s.config.Disk.Open(s.path(markFile))
	if errors.Is(err, fs.ErrNotExist) {
		s.mark, err = s.config.Disk.Create(s.path(markFile))
	}
	if err != nil {
		return err
	}
	return s.durably(s.raiseMark())
}

func (s *Store) remove(names ...string) error {
	for _, name := range names {
		if err := s.durably(s.config.Disk.Remove(s.path(name))); err != nil {
			return err
		}
	}
	return nil
}

// durably takes the result of a change in the folder, and syncs the folder. It does so too if the file was
// gone already, since an earlier process may have been killed between the change and its sync.
func (s *Store) durably(err error) error {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.config.Disk.SyncDir(s.config.Dir)
}

func (s *Store) openBolt(readOnly bool) (err error) {
	s.closeBolt()
	options := &bbolt.Options{Timeout: lockTimeout, PageSize: pageBytes, ReadOnly: readOnly}
	s.db, err = raftboltdb.New(raftboltdb.Options{Path: s.path(databaseFile), BoltOptions: options})
	return err
}

// closeBolt does not wait for ever, since a panic at the start of a transaction leaves Bolt's mutexes locked.
func (s *Store) closeBolt() {
	if db := s.db; db != nil {
		closed := make(chan error, 1) // an error loses nothing: every transaction was synced
		go func() { closed <- db.Close() }()
		select {
		case <-closed:
		case <-time.After(lockTimeout):
		}
	}
}

// Close closes the files. It may be called more than once.
func (s *Store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if earlier := s.failure.Swap(&errClosed); earlier == &errClosed {
		return nil
	}
	s.closeBolt()
	if s.mark == nil {
		return nil
	}
	return s.mark.Close()
}
