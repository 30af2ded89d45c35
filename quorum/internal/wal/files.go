package wal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	segmentSuffix = ".log"
	spareSuffix   = ".spare" // freed and waiting to be recycled, or being prepared

	maxOpenFiles = 64
	// maxSpares covers what one round of snapshots frees under steady load, less
	// the one that is prepared at once.
	maxSpares = 2
)

// files manages the log's directory: it reads segments through a bounded number
// of open files, prepares new ones and recycles old ones.
type files struct {
	fs           disk.FS
	dir          string
	segmentBytes int64
	reportDamage func(*segment, *DamageError) // called with no lock held

	mu     sync.Mutex
	opened []*segment // oldest first
	spares []string
	closed bool
}

func (f *files) path(number uint64, suffix string) string {
	return filepath.Join(f.dir, fmt.Sprintf("%016x%s", number, suffix))
}

func (f *files) segment(number uint64) *segment {
	return &segment{identity: identity{number: number}, path: f.path(number, segmentSuffix), size: segmentHeaderBytes}
}

// list returns the numbers of the files with a suffix, ascending.
func (f *files) list(suffix string) ([]uint64, error) {
	names, err := f.fs.List(f.dir)
	var numbers []uint64
	for _, name := range names {
		digits, ok := strings.CutSuffix(name, suffix)
		if number, err := strconv.ParseUint(digits, 16, 64); ok && err == nil && len(digits) == 16 {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// use calls do with the segment's file, which stays open meanwhile.
func (f *files) use(g *segment, do func(disk.File) error) error {
	for {
		g.handle.RLock()
		if g.file != nil {
			defer g.handle.RUnlock()
			return do(g.file)
		}
		g.handle.RUnlock()
		if err := f.open(g); err != nil {
			return err
		}
	}
}

func (f *files) open(g *segment) error {
	if opened, err := g.open(f.fs); !opened {
		return err
	}
	f.mu.Lock()
	closed := f.closed
	var evicted *segment
	f.opened = append(f.opened, g)
	if len(f.opened) > maxOpenFiles {
		evicted, f.opened = f.opened[0], f.opened[1:]
	}
	f.mu.Unlock()
	if evicted != nil {
		evicted.closeFile(nil)
	}
	if closed {
		g.closeFile(ErrClosed)
	}
	return nil
}

func (g *segment) open(from disk.FS) (opened bool, err error) {
	g.handle.Lock()
	defer g.handle.Unlock()
	if g.gone != nil || g.file != nil {
		return false, g.gone
	}
	g.file, err = from.Open(g.path)
	return err == nil, err
}

// closeFile waits for the segment's readers. If gone is set, later ones get that.
func (g *segment) closeFile(gone error) {
	g.handle.Lock()
	defer g.handle.Unlock()
	if g.file != nil {
		_ = g.file.Close() // nothing unsynced was written through it
	}
	g.file = nil
	if gone != nil {
		g.gone = gone
	}
}

// readAt fills b from a part of the segment that is known to have been written.
func (f *files) readAt(g *segment, b []byte, offset int64) error {
	return g.readFault(offset, f.use(g, func(file disk.File) error {
		_, err := file.ReadAt(b, offset)
		return err
	}))
}

// readFault tells damage from the failures that say nothing about the file.
func (g *segment) readFault(offset int64, err error) error {
	switch {
	case errors.Is(err, io.EOF):
		return g.damage(offset, "the file is cut short")
	case errors.Is(err, fs.ErrNotExist):
		return g.damage(0, "the file is missing")
	case disk.Unreadable(err):
		damage := g.damage(offset, "the device cannot read it")
		damage.transient = true
		return damage
	}
	return err
}

// read returns the record at a location, checked, and corrected if need be. It reports any damage.
func (f *files) read(g *segment, at location) (*record, error) {
	r, err := f.readRecord(g, at)
	if damage := damageIn(err); damage != nil {
		f.reportDamage(g, damage)
	}
	return r, err
}

func (f *files) readRecord(g *segment, at location) (*record, error) {
	offset := int64(at.offset)
	if at.length&shortBit != 0 {
		b := make([]byte, headerBytes)
		if err := f.readAt(g, b, offset); err != nil {
			return nil, err
		}
		h, _, ok := g.correctHeader(b, offset)
		if !ok || h.slotAt(offset) != at {
			return nil, g.damage(offset, "bad record header")
		}
		at.length = h.length
	}
	if at.length > maxPayloadBytes {
		return nil, g.damage(offset, "the index gives an impossible length")
	}
	b := make([]byte, recordBytes(at.length))
	if err := f.readAt(g, b, offset); err != nil {
		return nil, err
	}
	h, headerCorrected, ok := g.correctHeader(b, offset)
	if !ok || h.length != at.length {
		return nil, g.damage(offset, "bad record header")
	}
	if err := g.checkHeader(h, offset); err != nil {
		return nil, err
	}
	payload, corrected, ok := h.correctPayload(b)
	if !ok {
		damage := g.damage(offset, fmt.Sprintf("bad payload (group %d, index %d, term %d)", h.key.Group, h.index, h.term))
		damage.record = &record{header: h, payload: payload}
		return nil, damage
	}
	if headerCorrected || corrected {
		f.reportDamage(g, g.damage(offset, "bits of a record have flipped, which its parity undoes"))
	}
	return &record{header: h, payload: payload}, nil
}

// prepare makes the file of an empty segment, recycling a spare if there is
// one: syncing over written blocks is cheaper still than into reserved ones.
// The file gets its name last, so a segment always has its header.
func (f *files) prepare(number uint64) (identity, error) {
	id := identity{number: number, salt: rand.Uint64()}
	path, recycled := f.takeSpare()
	open := f.fs.Open
	if !recycled {
		path, open = f.path(number, spareSuffix), f.fs.Create
	}
	file, err := open(path)
	if err != nil {
		return id, err
	}
	if err := errors.Join(f.format(file, id), file.Close()); err != nil {
		return id, err
	}
	if err := f.fs.Rename(path, f.path(number, segmentSuffix)); err != nil {
		return id, err
	}
	return id, f.fs.SyncDir(f.dir)
}

func (f *files) format(file disk.File, id identity) error {
	if err := file.Allocate(f.segmentBytes); err != nil {
		return err
	}
	if err := file.Truncate(f.segmentBytes); err != nil { // a large record may have stretched it
		return err
	}
	if _, err := file.WriteAt(id.segmentHeader(), 0); err != nil {
		return err
	}
	return file.Sync()
}

func (f *files) takeSpare() (string, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.spares) == 0 {
		return "", false
	}
	path := f.spares[0]
	f.spares = f.spares[1:]
	return path, true
}

// retire disposes of a segment that a synced catalog no longer lists. The
// directory need not be synced: start-up removes such a file.
func (f *files) retire(g *segment) error {
	g.closeFile(errFreed)
	f.mu.Lock()
	f.opened = slices.DeleteFunc(f.opened, func(other *segment) bool { return other == g })
	enough := len(f.spares) >= maxSpares
	f.mu.Unlock()
	if enough || g.damaged.Load() {
		return f.remove(g.path)
	}
	spare := f.path(g.number, spareSuffix)
	if err := f.fs.Rename(g.path, spare); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spares = append(f.spares, spare)
	return nil
}

// remove deletes a file, unless it has gone missing.
func (f *files) remove(path string) error {
	if err := f.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *files) removeSpares() error {
	for path, ok := f.takeSpare(); ok; path, ok = f.takeSpare() {
		if err := f.remove(path); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) close() {
	f.mu.Lock()
	opened := f.opened
	f.opened, f.closed = nil, true
	f.mu.Unlock()
	for _, g := range opened {
		g.closeFile(ErrClosed)
	}
}
