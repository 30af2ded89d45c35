package metadata

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	logFile = "raft.db"
	// witnessFile holds the sequence of a write that was synced. Without it, a file that bolt has silently
	// taken back to an earlier transaction would pass, short of a vote or an entry. It is never synced
	// itself, and so may be behind, torn or absent.
	witnessFile = "raft.sequence"

	scratchSuffix = ".new"
	damagedSuffix = ".damaged"
)

// A ledgerFile keeps a content in raft-boltdb. A file that was found on disk is only ever read, as bolt
// cannot be trusted to write to a damaged one.
type ledgerFile struct {
	dir   string
	disk  *disk.Reserve
	found func(error) // is told of damage that has been repaired

	bolt    *raftboltdb.BoltStore // nil until the first replace
	witness disk.File
}

func (f *ledgerFile) path() string { return filepath.Join(f.dir, logFile) }

func openBolt(path string, readOnly bool) (*raftboltdb.BoltStore, error) {
	return raftboltdb.New(raftboltdb.Options{Path: path, MsgpackUseNewTimeFormat: true, BoltOptions: &bbolt.Options{
		Timeout: time.Second, ReadOnly: readOnly, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
	}})
}

// load reads the file that an earlier run left.
func (f *ledgerFile) load() (*content, error) {
	c, corrected, err := readContent(f.path())
	if err != nil {
		return nil, err
	}
	sealed, _ := os.ReadFile(filepath.Join(f.dir, witnessFile)) // an unreadable witness says nothing
	if b, _, ok := unseal(sealed); ok && len(b) == 8 && binary.LittleEndian.Uint64(b) > c.sequence {
		return nil, damaged("it ends at write %d, and write %d had been synced", c.sequence, binary.LittleEndian.Uint64(b))
	}
	if corrected {
		f.found(errFlipped)
	}
	return c, nil
}

var errFlipped = damaged("bits of a record have flipped, which its parity undoes")

// update writes one transaction, or the whole file if that meets damage or a full disk.
func (f *ledgerFile) update(c *content, added []*raft.Log) error {
	if f.bolt == nil {
		return errClosed
	}
	err := guard(func() error { return f.bolt.StoreLogs(c.records(added)) })
	switch {
	case err == nil:
		return f.attest(c)
	case isDamage(err):
		f.bolt = nil // it may have panicked with its locks held, so it cannot be closed
		f.found(err)
	case !disk.Full(err):
		return err
	}
	return f.replace(c)
}

// replace writes a new file, and puts it in the old one's place.
func (f *ledgerFile) replace(c *content) error {
	scratch, records := f.path()+scratchSuffix, c.allRecords()
	err := f.disk.Retry(func() error {
		if err := os.RemoveAll(scratch); err != nil {
			return err
		}
		bolt, err := openBolt(scratch, false)
		if err != nil {
			return err
		}
		return errors.Join(bolt.StoreLogs(records), bolt.Close())
	})
	if err != nil {
		return err
	}
	if err := errors.Join(f.close(), f.disk.Rename(scratch, f.path()), f.disk.SyncDir(f.dir)); err != nil {
		return err
	}
	err = f.disk.Retry(func() (err error) {
		f.bolt, err = openBolt(f.path(), false)
		return err
	})
	if err != nil {
		return err
	}
	if f.witness, err = f.disk.Create(filepath.Join(f.dir, witnessFile)); err != nil {
		return err
	}
	return f.attest(c)
}

func (f *ledgerFile) attest(c *content) error {
	_, err := f.witness.WriteAt(seal(binary.LittleEndian.AppendUint64(nil, c.sequence)), 0)
	return err
}

// scrub replaces the file unless it holds c. It reads a copy, since bolt keeps the file itself locked.
func (f *ledgerFile) scrub(c *content) error {
	scratch := f.path() + scratchSuffix
	data, err := os.ReadFile(f.path())
	if errors.Is(err, fs.ErrNotExist) || disk.Unreadable(err) {
		err = damageError{err}
	} else if err == nil {
		err = os.WriteFile(scratch, data, 0o600)
	}
	if err == nil {
		var stored *content
		var corrected bool
		if stored, corrected, err = readContent(scratch); corrected {
			err = errFlipped
		} else if err == nil && stored.sequence != c.sequence {
			err = damaged("it ends at write %d of %d", stored.sequence, c.sequence)
		}
	}
	if isDamage(err) {
		f.found(err)
		return f.replace(c)
	}
	return os.RemoveAll(scratch) // a check that could not be made, as on a full disk, is made next time
}

func (f *ledgerFile) close() (err error) {
	if f.bolt != nil {
		err = f.bolt.Close()
	}
	if f.witness != nil {
		err = errors.Join(err, f.witness.Close())
	}
	f.bolt, f.witness = nil, nil
	return err
}

// guard turns what bolt does on meeting a damaged page, a panic or a fault in its mapping, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("a page is malformed: %v", cause)
		}
	}()
	return use()
}

func readContent(path string) (c *content, corrected bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || disk.Unreadable(err) {
		return nil, false, damageError{err}
	} else if err != nil {
		return nil, false, err
	}
	err = guard(func() error {
		if err := checkPages(path, data); err != nil {
			return err
		}
		bolt, err := openBolt(path, true)
		if err != nil {
			return err
		}
		defer bolt.Close()
		c, err = decodeContent(func(key uint64) ([]byte, error) {
			var log raft.Log
			if err := bolt.GetLog(key, &log); err != nil {
				return nil, damaged("record %d: %w", key, err)
			}
			record, fixed, ok := unseal(log.Data)
			if !ok {
				return nil, damaged("record %d fails its checksum", key)
			}
			corrected = corrected || fixed
			return record, nil
		})
		return err
	})
	return c, corrected, err
}

// checkPages refuses a file that bolt cannot open, or whose tree has a loop: bolt would follow that until
// the stack overflows, which cannot be recovered from.
func checkPages(path string, data []byte) error {
	if len(data) == 0 {
		return damaged("the file is empty")
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{Timeout: time.Second, ReadOnly: true})
	if disk.SystemFault(err) || errors.Is(err, bolterrors.ErrTimeout) {
		return err
	} else if err != nil {
		return damageError{err}
	}
	defer db.Close()
	// A page starts with its ID (8 bytes), flags (2) and count (2). A branch's elements end with a child's ID.
	const headerBytes, elementBytes, branchFlag = 16, 16, 1
	seen, order := map[uint64]bool{}, binary.NativeEndian
	var visit func(id uint64) bool
	visit = func(id uint64) bool {
		if seen[id] {
			return false
		}
		seen[id] = true
		page := data[id*uint64(db.Info().PageSize):]
		if order.Uint16(page[8:]) != branchFlag {
			return true
		}
		for i := range int(order.Uint16(page[10:])) {
			if !visit(order.Uint64(page[headerBytes+i*elementBytes+8:])) {
				return false
			}
		}
		return true
	}
	return db.View(func(tx *bbolt.Tx) error {
		if !visit(uint64(tx.Cursor().Bucket().Root())) {
			return damaged("its pages form a loop")
		}
		if logs := tx.Bucket([]byte("logs")); logs == nil {
			return damaged("its log is missing")
		} else if logs.Root() != 0 && !visit(uint64(logs.Root())) {
			return damaged("its pages form a loop")
		}
		return nil
	})
}
