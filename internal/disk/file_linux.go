package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (f osFile) Allocate(size int64) error {
	err := f.call("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) { // NFS before 4.2, older ZFS
		return f.extend(size)
	}
	return err
}

// Sync is fdatasync, which spares a journal commit for the file's times.
func (f osFile) Sync() error { return f.call("fdatasync", unix.Fdatasync) }

// Uncache is advice, which a file system may refuse.
func (f osFile) Uncache() { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

func (f osFile) call(name string, syscall func(fd int) error) error {
	for {
		err := syscall(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: name, Path: f.Name(), Err: err}
		}
	}
}
