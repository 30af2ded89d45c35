package wal

import (
	"bytes"
	"log/slog"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

// A survey finds the log's segments at start-up, and whether synced records have vanished.
type survey struct {
	files     *files
	logger    *slog.Logger
	mustExist bool

	present []uint64 // the numbers of the files, ascending
	inDoubt bool
	losses  uint64
	err     error // the first failure that is not damage
}

// segments returns those that should exist and can be read, oldest first: the ones back to the latest
// catalog, and the ones that it lists.
func (v *survey) segments() ([]*segment, error) {
	if err := v.settle(); err != nil {
		return nil, err
	}
	head := v.head()
	if v.err != nil {
		return nil, v.err
	}
	found := []*segment{head}
	g := head
	for g.catalog == (location{}) && g.number > 1 {
		previous := v.sealed(g.number - 1)
		if previous == nil {
			break
		}
		g, found = previous, append(found, previous)
	}
	for _, number := range slices.Backward(v.before(g)) {
		if older := v.sealed(number); older != nil {
			found = append(found, older)
		}
	}
	slices.Reverse(found)
	return found, v.err
}

// lose records that synced records are gone. The mark is durable before anything covers up the loss.
func (v *survey) lose(err error) {
	if v.err != nil {
		return
	}
	if damage := damageIn(err); damage == nil || damage.passing {
		v.err = err
		return
	}
	v.logger.Error("part of the log is lost, so every queue replica on this node is in doubt", "error", err)
	if v.losses++; !v.inDoubt {
		v.inDoubt, v.err = true, v.files.markDoubt()
	}
}

// settle lists the files. It syncs what a killed process may have left unsynced, since recovery is
// about to rely on it.
func (v *survey) settle() (err error) {
	f := v.files
	if err := f.fs.MkdirAll(f.dir); err != nil {
		return err
	}
	if v.inDoubt, err = f.doubtMarked(); err != nil {
		return err
	}
	if v.present, err = f.list(segmentSuffix); err != nil {
		return err
	}
	for _, number := range v.present[max(len(v.present)-2, 0):] {
		file, err := f.fs.Open(f.path(number, segmentSuffix))
		if err != nil {
			return err
		}
		err = file.Sync()
		if _ = file.Close(); err != nil {
			return err
		}
	}
	return f.fs.SyncDir(f.dir)
}

// head finds and scans the head, or makes one. It is the newest file, unless that is only prepared: it
// has no record, and the one before it is not sealed.
func (v *survey) head() *segment {
	if len(v.present) == 0 {
		if v.mustExist {
			v.lose(&DamageError{File: v.files.dir, Reason: "every segment is missing"})
		}
		return v.newHead(1)
	}
	newest := v.present[len(v.present)-1]
	head, err := v.load(newest)
	if v.has(newest-1) && (damageIn(err) != nil || err == nil && !head.trailed && !v.used(head)) {
		previous, previousErr := v.load(newest - 1)
		if previousErr == nil && !previous.trailed {
			head.closeFile(errFreed)
			head, previous, err = previous, head, nil
		}
		previous.closeFile(errFreed)
	}
	if err == nil && head.trailed {
		err = v.files.segment(newest+1).damage(0, "the file is missing")
	}
	if err != nil {
		head.closeFile(errFreed)
		v.lose(err)
		return v.newHead(newest + 1)
	}
	if _, err := v.scan(head, true); err != nil {
		v.lose(err)
	}
	return head
}

func (v *survey) has(number uint64) bool {
	_, ok := slices.BinarySearch(v.present, number)
	return ok
}

func (v *survey) used(g *segment) bool {
	first := make([]byte, headerBytes)
	err := v.files.readAt(g, first, segmentHeaderBytes)
	if err != nil && damageIn(err) == nil {
		v.lose(err)
	}
	_, _, used := g.correctHeader(first, segmentHeaderBytes)
	return used
}

func (v *survey) newHead(number uint64) *segment {
	g := v.files.segment(number)
	if v.err == nil {
		g.identity, v.err = v.files.prepare(number)
	}
	return g
}

// before returns the numbers of the segments older than g, by its catalog. If that is lost they are all
// that are there, which is safe: a freed one holds nothing that a later record has not replaced.
func (v *survey) before(g *segment) (numbers []uint64) {
	listed, err := v.catalogIn(g)
	if err != nil {
		v.lose(err)
	}
	if listed == nil {
		numbers = slices.Clone(v.present)
		// The walk back has tried the one just before g, unless it stopped for a catalog.
		return slices.DeleteFunc(numbers, func(n uint64) bool { return n >= g.number || err == nil && n == g.number-1 })
	}
	for _, r := range listed {
		for number := r.first; number <= r.last && number < g.number; number++ {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (v *survey) catalogIn(g *segment) (catalog, error) {
	if g.catalog == (location{}) {
		return nil, nil
	}
	r, err := v.files.read(g, g.catalog)
	if err != nil {
		return nil, err
	}
	listed, ok := parseCatalog(r.payload)
	if !ok {
		return nil, g.unknownFormat(int64(g.catalog.offset), "a catalog")
	}
	return listed, nil
}

// sealed returns a segment that is not the head, or nil if it is lost. One whose index cannot be read is
// scanned instead.
func (v *survey) sealed(number uint64) *segment {
	g, err := v.load(number)
	if err != nil {
		g.closeFile(errFreed)
		v.lose(err)
		return nil
	}
	if !g.sealed {
		v.files.found(g, g.damage(0, "its index is unreadable"))
		before := v.losses
		last, err := v.scan(g, false)
		if err == nil && last != kindDirectory {
			err = g.damage(g.size, "the file's last records are missing")
		}
		if g.sealed = true; err != nil {
			v.lose(err)
		}
		// Otherwise the next start would find the loss again, and doubt the replicas made since.
		if v.losses > before && v.err == nil {
			v.err = v.files.reseal(g)
		}
	}
	return g
}

// load reads a segment's header, and its directory if it has one that is readable.
func (v *survey) load(number uint64) (*segment, error) {
	f := v.files
	g, b := f.segment(number), make([]byte, max(segmentHeaderBytes, headerBytes))
	if err := f.readAt(g, b, 0); err != nil {
		return g, err
	}
	first, second := b[:segmentHeaderBytes/2], b[segmentHeaderBytes/2:segmentHeaderBytes]
	if err := g.parseSegmentHeader(first); err != nil && (damageIn(err) == nil || g.parseSegmentHeader(second) != nil) {
		return g, err
	}
	if !bytes.Equal(first, second) {
		f.found(g, g.damage(0, "one copy of the segment's header is bad"))
	}
	size, err := f.size(g)
	if err != nil {
		return g, err
	}
	offset := size - headerBytes
	if err := f.readAt(g, b, offset); err != nil {
		return g, err
	}
	trailer, corrected, ok := g.correctHeader(b, offset)
	if !ok || trailer.kind != kindTrailer {
		return g, nil
	}
	if corrected {
		f.found(g, g.damage(offset, "bits of the trailer have flipped, which its parity undoes"))
	}
	return g, f.loadDirectory(g, location{offset: uint32(trailer.index), length: uint32(trailer.term)})
}

func (f *files) loadDirectory(g *segment, at location) error {
	g.trailed = true
	directory, err := f.read(g, at)
	if damageIn(err) != nil {
		return nil
	} else if err != nil {
		return err
	}
	if !g.parseDirectory(directory.payload) {
		return g.unknownFormat(int64(at.offset), "a directory")
	}
	g.synced.Store(int64(at.offset) + recordBytes(at.length))
	return nil
}

func (f *files) size(g *segment) (size int64, err error) {
	err = f.use(g, func(file disk.File) error {
		size, err = file.Size()
		return err
	})
	return size, g.readFault(0, err)
}
