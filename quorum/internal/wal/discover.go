package wal

import (
	"bytes"
	"cmp"
	"log/slog"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

// A discovery finds the log's segments at start-up, and whether synced records have vanished.
type discovery struct {
	files     *files
	logger    *slog.Logger
	mustExist bool

	present     []uint64 // the numbers of the files, ascending
	lossPending bool
	losses      uint64
	err         error // the first failure that is not damage
}

// segments returns those that should exist and can be read, oldest first: the ones back to the latest
// catalog, and the ones that it lists.
func (d *discovery) segments() ([]*segment, error) {
	if err := d.listFiles(); err != nil {
		return nil, err
	}
	head := d.head()
	if d.err != nil {
		return nil, d.err
	}
	found := []*segment{head}
	g := head
	for g.catalog == (location{}) && g.number > 1 {
		previous := d.sealed(g.number - 1)
		if previous == nil {
			break
		}
		g, found = previous, append(found, previous)
	}
	for _, number := range slices.Backward(d.before(g)) {
		if older := d.sealed(number); older != nil {
			found = append(found, older)
		}
	}
	slices.Reverse(found)
	return found, d.err
}

// noteLoss records that synced records are gone. The mark is durable before anything covers up the loss.
func (d *discovery) noteLoss(err error) {
	if d.err != nil {
		return
	}
	if damage := damageIn(err); damage == nil || damage.transient {
		d.err = err
		return
	}
	d.logger.Error("part of the log is lost, so every queue replica on this node is suspect", "error", err)
	d.losses++
	if !d.lossPending {
		d.lossPending, d.err = true, d.files.markLoss()
	}
}

// listFiles lists the files. It syncs what a killed process may have left unsynced, since recovery is
// about to rely on it.
func (d *discovery) listFiles() (err error) {
	f := d.files
	if err := f.fs.MkdirAll(f.dir); err != nil {
		return err
	}
	d.lossPending, err = f.lossMarked()
	if err != nil {
		return err
	}
	d.present, err = f.list(segmentSuffix)
	if err != nil {
		return err
	}
	if d.lossPending { // the start that found the loss may have failed while it sealed segments anew
		for _, number := range d.present {
			if err := f.rewriteTrailer(number); err != nil {
				return err
			}
		}
	}
	for _, number := range d.present[max(len(d.present)-2, 0):] {
		file, err := f.fs.Open(f.path(number, segmentSuffix))
		if err != nil {
			return err
		}
		err = file.Sync()
		_ = file.Close()
		if err != nil {
			return err
		}
	}
	return f.fs.SyncDir(f.dir)
}

// head finds and scans the head, or makes one. It is the newest file, unless that is only prepared: it
// has no record, and the one before it is not sealed.
func (d *discovery) head() *segment {
	if len(d.present) == 0 {
		if d.mustExist {
			d.noteLoss(&DamageError{File: d.files.dir, Reason: "every segment is missing"})
		}
		return d.newHead(1)
	}
	newest := d.present[len(d.present)-1]
	head, err := d.load(newest)
	if d.has(newest-1) && (damageIn(err) != nil || err == nil && !head.trailed && !d.used(head)) {
		// Only a record in the newest would show that the trailer of the one before it was synced.
		d.err = cmp.Or(d.err, d.files.rewriteTrailer(newest-1))
		previous, previousErr := d.load(newest - 1)
		if previousErr == nil && !previous.trailed {
			head.closeFile(errFreed)
			head, previous, err = previous, head, nil
		}
		previous.closeFile(errFreed)
	}
	if err == nil && head.trailed {
		err = d.files.segment(newest+1).damage(0, "the file is missing")
	}
	if err != nil {
		head.closeFile(errFreed)
		d.noteLoss(err)
		return d.newHead(newest + 1)
	}
	if _, err := d.scan(head, true); err != nil {
		d.noteLoss(err)
	}
	return head
}

func (d *discovery) has(number uint64) bool {
	_, ok := slices.BinarySearch(d.present, number)
	return ok
}

func (d *discovery) used(g *segment) bool {
	first := make([]byte, headerBytes)
	err := d.files.readAt(g, first, segmentHeaderBytes)
	if err != nil && damageIn(err) == nil {
		d.noteLoss(err)
	}
	_, _, used := g.correctHeader(first, segmentHeaderBytes)
	return used
}

func (d *discovery) newHead(number uint64) *segment {
	g := d.files.segment(number)
	if d.err == nil {
		g.identity, d.err = d.files.prepare(number)
	}
	return g
}

// before returns the numbers of the segments older than g, by its catalog. If that is lost they are all
// that are there, which is safe: a freed one holds nothing that a later record has not replaced.
func (d *discovery) before(g *segment) (numbers []uint64) {
	listed, err := d.catalogIn(g)
	if err != nil {
		d.noteLoss(err)
	}
	if listed == nil {
		numbers = slices.Clone(d.present)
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

func (d *discovery) catalogIn(g *segment) (catalog, error) {
	if g.catalog == (location{}) {
		return nil, nil
	}
	r, err := d.files.read(g, g.catalog)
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
func (d *discovery) sealed(number uint64) *segment {
	g, err := d.load(number)
	if err != nil {
		g.closeFile(errFreed)
		d.noteLoss(err)
		return nil
	}
	if !g.sealed {
		d.files.reportDamage(g, g.damage(0, "its index is unreadable"))
		before := d.losses
		last, err := d.scan(g, false)
		if err == nil && last != kindDirectory {
			err = g.damage(g.size, "the file's last records are missing")
		}
		g.sealed = true
		if err != nil {
			d.noteLoss(err)
		}
		// Otherwise the next start would find the loss again, and make the replicas made since suspect.
		if d.losses > before && d.err == nil {
			d.err = d.files.reseal(g)
		}
	}
	return g
}

// load reads a segment's header, and its directory if it has one that is readable.
func (d *discovery) load(number uint64) (*segment, error) {
	f := d.files
	g, b := f.segment(number), make([]byte, max(segmentHeaderBytes, headerBytes))
	if err := f.readAt(g, b, 0); err != nil {
		return g, err
	}
	first, second := b[:segmentHeaderBytes/2], b[segmentHeaderBytes/2:segmentHeaderBytes]
	if err := g.parseSegmentHeader(first); err != nil && (damageIn(err) == nil || g.parseSegmentHeader(second) != nil) {
		return g, err
	}
	if !bytes.Equal(first, second) {
		f.reportDamage(g, g.damage(0, "one copy of the segment's header is bad"))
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
		f.reportDamage(g, g.damage(offset, "bits of the trailer have flipped, which its parity undoes"))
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
