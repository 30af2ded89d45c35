package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
)

const (
	reserveFile = "reserve"
	// reserveBytes is enough for two of the log's segments, and smallWriteBytes.
	reserveBytes = 72 << 20
	// smallWriteBytes are never spent on a new segment. A node needs them to start.
	smallWriteBytes = 8 << 20
	releaseBytes    = 1 << 20
)

// A Reserve is a file system that keeps some space back in a file, and gives it up bit by bit when the
// disk is full. A node can then still start, and log the acks that free its disk.
//
// It repeats only the steps that are safe to repeat, which a failed Sync never is.
type Reserve struct {
	FS
	path string
	mu   sync.Mutex
}

// NewReserve keeps its file in dir. It holds nothing new until it is filled.
func NewReserve(files FS, dir string) *Reserve {
	return &Reserve{FS: files, path: filepath.Join(dir, reserveFile)}
}

// Fill makes the reserve whole, if the disk has the space. It reports whether it had.
func (r *Reserve) Fill() (whole bool, err error) {
	err = r.resize(func(file File, size int64) error {
		if size >= reserveBytes {
			return nil
		}
		if err := file.Allocate(reserveBytes); err != nil {
			return errors.Join(err, file.Truncate(size))
		}
		return nil
	})
	if Full(err) {
		return false, nil
	}
	return err == nil, err
}

// Retry repeats a step for as long as it fails for want of space and the reserve has some to give.
func (r *Reserve) Retry(step func() error) error { return r.retry(0, step) }

func (r *Reserve) retry(keep int64, step func() error) error {
	for {
		err := step()
		if !Full(err) || !r.release(keep) {
			return err
		}
	}
}

func (r *Reserve) release(keep int64) (released bool) {
	err := r.resize(func(file File, size int64) error {
		released = size > keep
		if !released {
			return nil
		}
		// Some file systems reuse the space only once the change is durable.
		return errors.Join(file.Truncate(max(size-releaseBytes, keep)), file.Sync())
	})
	return released && err == nil
}

func (r *Reserve) resize(change func(file File, size int64) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, err := r.FS.Open(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = r.FS.Create(r.path)
	}
	if err != nil {
		return err
	}
	size, err := file.Size()
	if err == nil {
		err = change(file, size)
	}
	return errors.Join(err, file.Close())
}

// Create implements FS.
func (r *Reserve) Create(name string) (file File, err error) {
	err = r.Retry(func() (err error) {
		file, err = r.FS.Create(name)
		return err
	})
	return r.backed(file, err)
}

// Open implements FS.
func (r *Reserve) Open(name string) (File, error) { return r.backed(r.FS.Open(name)) }

// Rename implements FS.
func (r *Reserve) Rename(from, to string) error {
	return r.Retry(func() error { return r.FS.Rename(from, to) })
}

func (r *Reserve) backed(file File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return backedFile{file, r}, nil
}

type backedFile struct {
	File
	reserve *Reserve
}

func (f backedFile) WriteAt(b []byte, offset int64) (n int, err error) {
	err = f.reserve.Retry(func() (err error) {
		n, err = f.File.WriteAt(b, offset)
		return err
	})
	return n, err
}

func (f backedFile) Allocate(size int64) error {
	return f.reserve.retry(smallWriteBytes, func() error { return f.File.Allocate(size) })
}
