package disk

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"
)

// A smallDisk refuses to let its files grow past the free space. They are sparse.
type smallDisk struct {
	FS
	free, syncs int64
}

type smallFile struct {
	File
	disk *smallDisk
}

func (d *smallDisk) Create(name string) (File, error)     { return d.file(d.FS.Create(name)) }
func (d *smallDisk) Open(name string) (File, error)       { return d.file(d.FS.Open(name)) }
func (d *smallDisk) file(f File, err error) (File, error) { return smallFile{f, d}, err }

func (f smallFile) Truncate(size int64) error {
	old, err := f.Size()
	if size-old > f.disk.free {
		return syscall.ENOSPC
	}
	f.disk.free -= size - old
	return errors.Join(err, f.File.Truncate(size))
}

func (f smallFile) Allocate(size int64) error { return f.Truncate(size) }

func (f smallFile) WriteAt(b []byte, offset int64) (int, error) {
	return len(b), f.Truncate(offset + int64(len(b)))
}

func (f smallFile) Sync() error {
	f.disk.syncs++
	if filepath.Base(f.File.(osFile).Name()) != reserveFile {
		return syscall.ENOSPC
	}
	return nil
}

func TestAFullDiskHasRoomForTwoSegmentsAndThenStillForAStart(t *testing.T) {
	dir, small := t.TempDir(), &smallDisk{FS: OS, free: reserveBytes}
	reserve := NewReserve(small, dir)
	create := func(name string) File {
		file, err := reserve.Create(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	if whole, err := reserve.Fill(); !whole || small.free != 0 {
		t.Fatalf("the reserve leaves %d bytes: %v", small.free, err)
	}
	if err := errors.Join(create("a").Allocate(32<<20), create("b").Allocate(32<<20)); err != nil {
		t.Errorf("two segments: %v", err)
	}
	if err := create("c").Allocate(1 << 20); !Full(err) {
		t.Errorf("a third segment: %v", err)
	}
	identity := create("identity")
	if _, err := identity.WriteAt(make([]byte, 300), 0); err != nil {
		t.Errorf("a small write: %v", err)
	}
	if before := small.syncs; !Full(identity.Sync()) || small.syncs != before+1 {
		t.Error("a failed sync was tried again")
	}
	if whole, err := reserve.Fill(); whole || err != nil {
		t.Errorf("a full disk refills the reserve: %v", err)
	}
	small.free += reserveBytes
	if whole, err := reserve.Fill(); !whole {
		t.Errorf("a disk with room does not: %v", err)
	}
}
