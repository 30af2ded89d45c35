// Package folder owns a node's data folder: its lock, its format version, and
// the identity that is made with it.
//
// Invariant: no two incarnations of a node have the same number, since the counter is
// synced before Open returns.
package folder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	// formatVersion rises when a release stores anything that the one before would misread. That release
	// then refuses the folder. Version 2 has the metadata in raft-boltdb.
	formatVersion       = 2
	oldestFormatVersion = 1

	lockFile    = "lock"
	metadataDir = "metadata"
	spillDir    = "spill"
)

// A Folder is a locked data folder.
type Folder struct {
	dir    string
	lock   *flock.Flock
	disk   *disk.Reserve
	logger *slog.Logger

	saving   sync.Mutex
	identity atomic.Pointer[Identity]
	damaged  atomic.Uint64
}

// Open makes the folder if need be, locks it and counts a new incarnation. A folder of an earlier
// version has this one, durably, when Open returns, and so before anything else in it can be written.
func Open(dir string, logger *slog.Logger) (*Folder, error) {
	f := &Folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile)), disk: disk.NewReserve(disk.OS, dir), logger: logger}
	if err := disk.OS.MkdirAll(dir); err != nil {
		return nil, f.unwritable(err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, f.unwritable(err)
	} else if !locked {
		return nil, fmt.Errorf("data folder %s is in use by another node", dir)
	}
	identity, err := f.readIdentity()
	if err == nil {
		identity.Version = formatVersion
		identity.Incarnation++
		err = f.save(identity)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.FillReserve()
	return f, nil
}

// Close unlocks the folder.
func (f *Folder) Close() error { return f.lock.Close() }

// Path is where the folder is.
func (f *Folder) Path() string { return f.dir }

// MetadataDir is where the metadata group keeps its files.
func (f *Folder) MetadataDir() string { return filepath.Join(f.dir, metadataDir) }

// SpillDir is where temporary queues keep what does not fit in memory.
func (f *Folder) SpillDir() string { return filepath.Join(f.dir, spillDir) }

// Disk is the file system through which the folder is to be written.
func (f *Folder) Disk() *disk.Reserve { return f.disk }

// FillReserve takes back the space that a full disk made the folder give up, if it is free again.
func (f *Folder) FillReserve() {
	if whole, err := f.disk.Fill(); !whole {
		f.logger.Warn("the disk has no room for the data folder's reserve", "dir", f.dir, "error", cmp.Or(err, error(syscall.ENOSPC)))
	}
}

// Read decodes a small JSON file of the folder.
func (f *Folder) Read(name string, into any) error {
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Write replaces a small JSON file of the folder, atomically and durably.
func (f *Folder) Write(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if err := disk.ReplaceFile(f.disk, filepath.Join(f.dir, name), append(data, '\n')); err != nil {
		return f.unwritable(err)
	}
	return nil
}

func (f *Folder) unwritable(err error) error {
	return fmt.Errorf("data folder %s is not writable: %w", f.dir, err)
}
