package boltstore

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	databaseFile = "raft.db"
	snapshotFile = "raft.snapshot"
	// markFile is the high-water mark: the sequence of a write that was synced. Without it, a database
	// that has gone back a transaction would pass, short of a vote or an entry. It is never synced itself,
	// so after a power cut it may be behind, torn or absent, but it is never ahead.
	markFile  = "raft.mark"
	markBytes = disk.ChecksumBytes + 8 + 8 // with the parity

	damagedSuffix = ".damaged"
)

// files are a store's folder. They are not safe for concurrent use.
type files struct {
	dir  string
	disk *disk.Reserve

	// Both are nil while the files are closed.
	db   *database
	mark disk.File
	// size is the database's after the last write. Bolt never makes it smaller.
	size int64
}

func (f *files) path(name string) string { return filepath.Join(f.dir, name) }

// readFile takes a file that is missing, or that the device cannot read, for damaged.
func (f *files) readFile(name string) ([]byte, error) {
	data, err := disk.ReadFile(f.disk, f.path(name))
	if errors.Is(err, fs.ErrNotExist) || disk.Unreadable(err) {
		return nil, damageError{err}
	}
	return data, err
}

// readMark returns the sequence in a high-water mark, or 0 if it is unreadable.
func (f *files) readMark(name string) uint64 {
	sealed, _ := f.readFile(name)
	if record, _, ok := disk.Unseal(sealed); ok && len(record) == 8 {
		return binary.LittleEndian.Uint64(record)
	}
	return 0
}

func (f *files) writeMark(c *content) error {
	_, err := f.mark.WriteAt(disk.Seal(binary.LittleEndian.AppendUint64(nil, c.sequence)), 0)
	return err
}

// read returns what the closed files hold, which must include the write with the sequence synced. It
// reports whether parity had to undo damage.
func (f *files) read(synced uint64) (c *content, corrected bool, err error) {
	// A plain read comes first. It fetches the pages from the device, and gets an error for a bad sector.
	data, err := f.readFile(databaseFile)
	if err != nil {
		return nil, false, err
	}
	if len(data) == 0 { // which Bolt would take for a new database
		return nil, false, damaged("%s is empty", databaseFile)
	}
	if err := f.checkTree(data); err != nil {
		return nil, false, err
	}
	db, err := readDatabase(f.path(databaseFile))
	if err != nil {
		return nil, false, err
	}
	c = &content{sequence: db.sequence, rebuilt: db.state.rebuilt, stable: db.state.stable, entries: db.entries}
	if c.snapshot, corrected, err = f.readSnapshot(); err != nil {
		return nil, false, err
	}
	switch {
	case c.sequence < synced:
		return nil, false, damaged("%s ends at write %d, and write %d had been synced", databaseFile, c.sequence, synced)
	case c.last() < db.state.lastIndex:
		return nil, false, damaged("the log ends at entry %d, and had reached entry %d", c.last(), db.state.lastIndex)
	case c.snapshotIndex() < db.state.snapshotIndex:
		return nil, false, damaged("the snapshot of entry %d is missing", db.state.snapshotIndex)
	case c.first() > c.snapshotIndex()+1:
		return nil, false, damaged("entries %d to %d are missing", c.snapshotIndex()+1, c.first()-1)
	}
	return c, corrected || db.corrected, nil
}

// readSnapshot returns nil if there is no snapshot.
func (f *files) readSnapshot() (s *snapshot, corrected bool, err error) {
	sealed, err := disk.ReadFile(f.disk, f.path(snapshotFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, false, nil
	case disk.Unreadable(err):
		return nil, false, damageError{err}
	case err != nil:
		return nil, false, err
	}
	record, corrected, ok := disk.Unseal(sealed)
	if !ok {
		return nil, false, damaged("%s fails its checksum", snapshotFile)
	}
	s, err = decodeSnapshot(record)
	return s, corrected, err
}

// writeSnapshot replaces the snapshot's file, unless there is no snapshot.
func (f *files) writeSnapshot(s *snapshot) error {
	if s == nil {
		return nil
	}
	sealed := disk.Seal(s.encode())
	return f.disk.Retry(func() error { return disk.ReplaceFile(f.disk, f.path(snapshotFile), sealed) })
}

// replaceDatabase writes c to a new database, puts that in the old one's place, and opens it. On a full
// disk it starts again with a new file, for as long as the reserve has space to give.
func (f *files) replaceDatabase(c *content) error {
	path := f.path(databaseFile)
	scratch := path + disk.ScratchSuffix
	return f.disk.Retry(func() error {
		if err := f.close(); err != nil {
			return err
		}
		file, err := f.disk.Create(scratch)
		if err != nil {
			return err
		}
		err = buildDatabase(scratch, c)
		if err == nil {
			err = file.Sync()
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		if err := f.disk.Rename(scratch, path); err != nil {
			return err
		}
		if err := f.disk.SyncDir(f.dir); err != nil {
			return err
		}
		return f.open(c)
	})
}

// open opens the files for writing, unless they are open. They must hold c durably.
func (f *files) open(c *content) (err error) {
	if f.db != nil {
		return nil
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.close())
		}
	}()
	f.size = 0
	if err := f.checkSize(); err != nil { // or Bolt would create what is missing
		return err
	}
	if f.db, err = openDatabase(f.path(databaseFile), writing); err != nil {
		return err
	}
	// An existing mark is overwritten and not emptied, since a crash just then would leave none.
	f.mark, err = f.disk.Open(f.path(markFile))
	if errors.Is(err, fs.ErrNotExist) {
		f.mark, err = f.disk.Create(f.path(markFile))
	}
	if err != nil {
		return err
	}
	if err := f.writeMark(c); err != nil {
		return err
	}
	return f.mark.Truncate(markBytes)
}

// update makes a change to the database, after which it holds c.
func (f *files) update(c *content, change func(*database) error) error {
	if err := f.db.use(func() error { return change(f.db) }); err != nil {
		return err
	}
	if err := f.checkSize(); err != nil {
		return err
	}
	return f.writeMark(c)
}

// checkSize finds a database that has been deleted or truncated. Bolt would go on writing to it.
func (f *files) checkSize() error {
	info, err := os.Stat(f.path(databaseFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damageError{err}
	case err != nil:
		return err
	case info.Size() < f.size:
		return damaged("%s has been truncated", databaseFile)
	}
	f.size = info.Size()
	return nil
}

// quarantine renames the files of a store that is given up. The log goes first: once it is durably gone,
// a start after a crash finds the store lost again, and never a log without its high-water mark. The mark
// must go too, since it would make the next, empty log look as if it had gone back in time.
func (f *files) quarantine() error {
	rename := func(name string) error { return ignoreMissing(f.disk.Rename(f.path(name), f.path(name)+damagedSuffix)) }
	if err := errors.Join(rename(ledgerFile), rename(databaseFile)); err != nil {
		return err
	}
	if err := f.disk.SyncDir(f.dir); err != nil {
		return err
	}
	if err := errors.Join(rename(snapshotFile), ignoreMissing(f.disk.Remove(f.path(markFile)))); err != nil {
		return err
	}
	return f.disk.SyncDir(f.dir)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *files) close() (err error) {
	if f.db != nil {
		err = f.db.close()
	}
	if f.mark != nil {
		err = errors.Join(err, f.mark.Close())
	}
	f.db, f.mark = nil, nil
	return err
}
