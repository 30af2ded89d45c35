package metadata

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"path/filepath"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	logFile = "raft.ledger"
	// witnessFile holds the sequence of a write that was synced. Without it, a file that has lost its last
	// records would pass, short of a vote or an entry. It is never synced itself, and so may be behind, torn
	// or absent.
	witnessFile = "raft.sequence"

	scratchSuffix = ".new"
	damagedSuffix = ".damaged"

	// The file grows by growthBytes of zeros at a time. Most syncs then have no new size to record.
	growthBytes = 64 << 10
)

// A ledgerFile keeps a content as records, each of which takes one sync. A file that was found on disk is
// only ever read, so nothing is written after a torn record.
type ledgerFile struct {
	dir   string
	disk  *disk.Reserve
	found func(error) // is told of damage that has been repaired

	records, witness disk.File // nil until the first replace
	salt             uint64
	end, size        int64 // of the records, and of the zeros after them
}

func (f *ledgerFile) path() string { return filepath.Join(f.dir, logFile) }

// load reads the file that an earlier run left.
func (f *ledgerFile) load() (*content, error) {
	var synced uint64
	sealed, _ := f.readFile(filepath.Join(f.dir, witnessFile)) // an unreadable witness says nothing
	if b, _, ok := unseal(sealed); ok && len(b) == 8 {
		synced = binary.LittleEndian.Uint64(b)
	}
	c, corrected, err := f.read(synced)
	if corrected {
		f.found(errFlipped)
	}
	return c, err
}

var errFlipped = damaged("bits of a record have flipped, which its parity undoes")

func (f *ledgerFile) read(synced uint64) (c *content, corrected bool, err error) {
	data, err := f.readFile(f.path())
	if errors.Is(err, fs.ErrNotExist) || disk.Unreadable(err) {
		return nil, false, damageError{err}
	} else if err != nil {
		return nil, false, err
	}
	return decodeFile(data, synced)
}

func (f *ledgerFile) readFile(path string) ([]byte, error) {
	file, err := f.disk.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	file.Uncache()
	return io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
}

// setAside gives up a damaged file, and only then its witness, which would condemn the next one.
func (f *ledgerFile) setAside() error {
	durably := func(err error) error {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return f.disk.SyncDir(f.dir)
	}
	if err := durably(f.disk.Rename(f.path(), f.path()+damagedSuffix)); err != nil {
		return err
	}
	return durably(f.disk.Remove(filepath.Join(f.dir, witnessFile)))
}

// update appends the record that leads to c, or writes the whole file if that meets damage or a full disk.
func (f *ledgerFile) update(c *content, body []byte) error {
	if f.records == nil {
		return errClosed
	}
	if size, err := f.records.Size(); err != nil {
		return err
	} else if size < f.size {
		f.found(damaged("it has been cut short"))
		return f.replace(c)
	}
	record := encodeRecord(f.salt, body)
	end := f.end + int64(len(record))
	if end > f.size {
		record, f.size = append(record, make([]byte, growthBytes)...), end+growthBytes
	}
	if err := writeDurably(f.records, record, f.end); disk.Full(err) {
		return f.replace(c)
	} else if err != nil {
		return err
	}
	f.end = end
	return f.attest(c)
}

func writeDurably(file disk.File, data []byte, offset int64) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return file.Sync()
}

// replace writes a new file, and puts it in the old one's place.
func (f *ledgerFile) replace(c *content) error {
	scratch, salt := f.path()+scratchSuffix, rand.Uint64()
	record := encodeRecord(salt, c.encode(c.entries, c.snapshot))
	err := f.disk.Retry(func() error {
		file, err := f.disk.Create(scratch)
		if err != nil {
			return err
		}
		return errors.Join(writeDurably(file, record, 0), file.Close())
	})
	if err != nil {
		return err
	}
	if err := errors.Join(f.close(), f.disk.Rename(scratch, f.path()), f.disk.SyncDir(f.dir)); err != nil {
		return err
	}
	if f.witness, err = f.disk.Create(filepath.Join(f.dir, witnessFile)); err != nil {
		return err
	}
	if f.records, err = f.disk.Open(f.path()); err != nil {
		return err
	}
	f.salt, f.end, f.size = salt, int64(len(record)), int64(len(record))
	return f.attest(c)
}

func (f *ledgerFile) attest(c *content) error {
	_, err := f.witness.WriteAt(seal(binary.LittleEndian.AppendUint64(nil, c.sequence)), 0)
	return err
}

// scrub replaces the file unless it holds c. A check that could not be made is made next time.
func (f *ledgerFile) scrub(c *content) error {
	_, corrected, err := f.read(c.sequence)
	if corrected {
		err = errFlipped
	}
	if !isDamage(err) {
		return nil
	}
	f.found(err)
	return f.replace(c)
}

func (f *ledgerFile) close() (err error) {
	for _, file := range []disk.File{f.records, f.witness} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	f.records, f.witness = nil, nil
	return err
}
