package spill

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

// A file holds entries of one queue, in order of index. Each is its data and then a checksum. No other
// process reads it, so it has no header and no version.
//
// Only Store.Run changes size or adds slots. It does so under Log.mu, like whoever frees one.
type file struct {
	path      string
	slots     []slot // never empty once the file is in a Log
	size      int64
	liveBytes int64
	failed    bool // a write to it has, so it takes no more
}

// A slot is the place of an entry in its file.
type slot struct {
	index  uint64
	offset uint32
	length uint32 // with the checksum; 0 once the entry is freed
}

func (f *file) last() uint64 { return f.slots[len(f.slots)-1].index }

// find returns the slot of a live entry, or nil.
func (f *file) find(index uint64) *slot {
	i, ok := slices.BinarySearchFunc(f.slots, index, func(at slot, index uint64) int { return cmp.Compare(at.index, index) })
	if !ok || f.slots[i].length == 0 {
		return nil
	}
	return &f.slots[i]
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum also covers the index, so that one entry does not pass for another.
func checksum(index uint64, data []byte) uint32 {
	return crc32.Update(uint32(index), castagnoli, data)
}

func appendEntry(b []byte, e entry) []byte {
	return binary.LittleEndian.AppendUint32(append(b, e.data...), checksum(e.index, e.data))
}

func storedBytes(e entry) int64 { return int64(len(e.data)) + crc32.Size }

func (s *Store) newFile() *file {
	s.lastFile++
	return &file{path: filepath.Join(s.options.Dir, fmt.Sprintf("%016x.spill", s.lastFile))}
}

// use opens a file for the length of a call.
func (s *Store) use(open func(string) (disk.File, error), path string, do func(disk.File) error) error {
	s.openFiles <- struct{}{}
	defer func() { <-s.openFiles }()
	handle, err := open(path)
	if err != nil {
		return err
	}
	return errors.Join(do(handle), handle.Close())
}

// write puts b at the end of a file, which it creates if that is new. A new file that fails is deleted.
func (s *Store) write(f *file, b []byte) error {
	open := s.options.FS.Open
	if f.size == 0 {
		open = s.options.FS.Create
	}
	err := s.use(open, f.path, func(handle disk.File) error {
		_, err := handle.WriteAt(b, f.size)
		return err
	})
	if err != nil && f.size == 0 {
		s.toRemove = append(s.toRemove, f)
	}
	return err
}

// read fills b. It leaves zeros for what the file lacks, which then fail their checksums.
func (s *Store) read(path string, b []byte, offset int64) error {
	err := s.use(s.options.FS.Open, path, func(handle disk.File) error {
		_, err := handle.ReadAt(b, offset)
		return err
	})
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Store) readSlot(path string, at slot) ([]byte, error) {
	b := make([]byte, at.length)
	if err := s.read(path, b, int64(at.offset)); err != nil {
		return nil, err
	}
	end := len(b) - crc32.Size
	if binary.LittleEndian.Uint32(b[end:]) != checksum(at.index, b[:end]) {
		return nil, fmt.Errorf("%w: %s at offset %d", ErrLost, path, at.offset)
	}
	return b[:end:end], nil
}
