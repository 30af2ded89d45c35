// Package disk is the interface through which Warren reaches its files, so
// that tests can put a disk that misbehaves behind it (see disktest).
//
// Callers may assume only this about a power cut: a file keeps what was written
// before its last Sync, and a directory keeps the names that it had at its last
// SyncDir. Any part of what came later may or may not be there.
//
// A Sync that fails is worse. Linux keeps the pages that it could not write readable, and marks them clean, so
// a later Sync succeeds without writing them, in this process or the next. A process must therefore stop
// at a failed Sync, and the next must Rewrite whatever it means to rely on that may not have been synced.
package disk

import "io"

// FS is a file system. It is safe for concurrent use.
type FS interface {
	// MkdirAll makes a directory and its missing parents, durably.
	MkdirAll(dir string) error
	// Create makes an empty file, or empties the one of that name.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Rename renames a file within its directory, atomically. Windows refuses
	// this, and Remove, while the file is open.
	Rename(from, to string) error
	Remove(name string) error
	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)
	// SyncDir makes the directory's creations, renames and removals durable.
	SyncDir(dir string) error
}

// File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Allocate grows a shorter file to size with zeros, reserving the space
	// where the system can, which makes later syncs much cheaper.
	Allocate(size int64) error
	Truncate(size int64) error
	// Sync makes the file's content and size durable.
	Sync() error
	// Uncache asks the system to drop its clean copy of the file, so that the next
	// read comes from the device.
	Uncache()
}
