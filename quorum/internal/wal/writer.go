package wal

import (
	"errors"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	pageBytes = 4096
	// stagingBytes is the most that one system call writes.
	stagingBytes = 256 << 10
	// A sync of less than smallSyncBytes costs more for being one than for what it writes.
	smallSyncBytes = 32 << 10
)

var zeros [stagingBytes]byte

// A writer puts records into segment files. It belongs to the flusher. Its
// first error sticks, and sync reports it.
type writer struct {
	files   *files
	segment *segment
	file    disk.File
	offset  int64  // the end of what has been put
	synced  int64  // the end of what is durable
	zeroed  int64  // the end of what zeroAhead has written
	staged  []byte // ends at offset
	header  [headerBytes]byte
	parity  []byte
	next    chan prepared // the following segment, once it has been asked for
	err     error
}

type prepared struct {
	identity identity
	err      error
}

// newWriter continues a segment whose records are all durable.
func newWriter(f *files, g *segment) (*writer, error) {
	w := &writer{files: f, staged: make([]byte, 0, stagingBytes)}
	w.enter(g, g.size)
	return w, w.err
}

func (w *writer) enter(g *segment, offset int64) {
	w.segment, w.offset, w.synced, w.zeroed, w.next = g, offset, offset, 0, nil
	g.synced.Store(offset)
	w.file, w.err = w.files.fs.Open(g.path)
}

func (w *writer) put(r *record) {
	h := r.header
	h.synced = uint32(w.synced)
	w.segment.putHeader(w.header[:], h, w.offset)
	w.stage(w.header[:])
	w.stage(r.payload)
	w.stage(zeros[:-w.offset&(recordAlignment-1)])
	w.parity = append(w.parity[:0], make([]byte, disk.ParityBytes(len(r.payload)))...)
	disk.AddParity(w.parity, r.payload)
	w.stage(w.parity)
}

func (w *writer) stage(b []byte) {
	for len(b) > 0 {
		n := min(len(b), int(stagingBytes-w.offset%stagingBytes))
		w.staged, b = append(w.staged, b[:n]...), b[n:]
		w.offset += int64(n)
		if w.offset%stagingBytes == 0 {
			w.drain()
		}
	}
}

// drain writes what is staged, with zeros to the end of its page: a recycled
// page that is only partly overwritten would have to be read from disk first.
func (w *writer) drain() {
	if w.err == nil && len(w.staged) > 0 {
		start := w.offset - int64(len(w.staged))
		_, w.err = w.file.WriteAt(append(w.staged, zeros[:-w.offset&(pageBytes-1)]...), start)
	}
	w.staged = w.staged[:0]
}

// zeroAhead writes the pages that the next small syncs will use. A sync into blocks that are only
// reserved must also write the file's map of them, which about doubles its time.
func (w *writer) zeroAhead() {
	end := min(w.offset-w.offset%stagingBytes+stagingBytes, w.files.segmentBytes)
	if w.err == nil && w.zeroed < end && w.offset < end {
		_, w.err = w.file.WriteAt(zeros[:end-w.offset], w.offset)
		w.zeroed = end
	}
}

// sync makes all that has been put durable. small says that it is little, so that more small syncs are likely.
func (w *writer) sync(small bool) error {
	w.drain()
	if small {
		w.zeroAhead()
	}
	if w.err == nil {
		w.err, w.synced = w.file.Sync(), w.offset
	}
	if w.err == nil {
		w.segment.synced.Store(w.synced)
	}
	// Early enough to be ready in time, and late enough that a quiet node has one file.
	if w.err == nil && w.offset > w.files.segmentBytes/4 {
		w.prepareNext()
	}
	return w.err
}

// mark notes after the last record that it is synced, which no later record
// does yet. Damage to it would otherwise pass for a torn tail.
func (w *writer) mark() error {
	w.put(&record{header: header{kind: kindMark}})
	w.drain()
	w.offset -= headerBytes
	return w.err
}

func (w *writer) prepareNext() {
	if w.next != nil {
		return
	}
	next, number := make(chan prepared, 1), w.segment.number+1
	w.next = next
	go func() {
		id, err := w.files.prepare(number)
		next <- prepared{id, err}
	}()
}

// roll seals the segment and moves on to g. It returns the sealed one's slot blocks.
//
// The trailer is written only when the rest is durable and the next file exists,
// and that file gets records only when the trailer is durable. So a sealed
// segment is whole, and its successor cannot vanish unnoticed.
func (w *writer) roll(g *segment) ([]*record, error) {
	blocks, trailer := w.putIndex()
	if err := w.sync(false); err != nil {
		return nil, err
	}
	w.prepareNext()
	next := <-w.next
	w.next = nil
	if next.err != nil {
		return nil, next.err
	}
	if err := w.writeTrailer(trailer); err != nil {
		return nil, err
	}
	if err := w.close(); err != nil {
		return nil, err
	}
	g.salt = next.identity.salt
	w.enter(g, segmentHeaderBytes)
	return blocks, w.err
}

func (w *writer) putIndex() (blocks []*record, trailer header) {
	blocks, directory := w.segment.buildIndex()
	for _, block := range blocks {
		w.put(block)
	}
	trailer = header{kind: kindTrailer, index: uint64(w.offset), term: uint64(directory.length)}
	w.put(directory)
	return blocks, trailer
}

// reseal gives an old segment an index of the records that are left in it.
func (f *files) reseal(g *segment) error {
	w, err := newWriter(f, g)
	if err != nil {
		return err
	}
	_, trailer := w.putIndex()
	w.drain()
	if w.err == nil {
		w.err = w.file.Sync()
	}
	if w.err == nil {
		w.err = w.writeTrailer(trailer)
	}
	return errors.Join(w.err, w.close())
}

func (w *writer) writeTrailer(trailer header) error {
	size, err := w.file.Size()
	if err != nil {
		return err
	}
	offset := max(size-headerBytes, w.offset)
	trailer.synced = uint32(w.synced)
	w.segment.putHeader(w.header[:], trailer, offset)
	if _, err := w.file.WriteAt(w.header[:], offset); err != nil {
		return err
	}
	return w.file.Sync()
}

func (w *writer) close() (err error) {
	if w.next != nil {
		err = (<-w.next).err
	}
	if w.file != nil {
		err = errors.Join(err, w.file.Close())
	}
	w.next, w.file = nil, nil
	return err
}
