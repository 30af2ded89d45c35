package wal

import (
	"errors"
	"fmt"
	"runtime"
)

// maxBatchBytes is where writers start to wait. With a batch in flight, twice
// this may be unflushed, plus the call that crossed the line in each.
const maxBatchBytes = 8 << 20

// A batch is the records that share a sync.
type batch struct {
	records []queued
	bytes   int64 // of the records, whole
	done    chan struct{}
	err     error // set before done is closed
}

type queued struct {
	*record         // whole
	stored  *record // the same, or its short form
	segment *segment
	offset  uint32
}

func (q queued) position() position { return position{q.segment.number, q.offset} }

func newBatch() *batch { return &batch{done: make(chan struct{})} }

// wait returns when the batch, and so all before it, is durable. nil is no batch.
func (b *batch) wait() error {
	if b == nil {
		return nil
	}
	<-b.done
	return b.err
}

// awaitCapacity lets go of the lock while the batch is full. Call it before looking
// at the state that a write depends on.
func (l *Log) awaitCapacity() error {
	for l.err == nil && l.filling.bytes >= maxBatchBytes {
		l.hasCapacity.Wait()
	}
	return l.err
}

// enqueue gives a record its place in the log, at which it can be read at once,
// and adds it to l.filling. The caller holds the lock and has seen l.err nil.
func (l *Log) enqueue(r *record) (*part, *extent) {
	g := l.head()
	if g.size >= l.fullBytes() || g.wholeBytes >= min(maxSharing*l.options.SegmentBytes, maxWholeBytes) || g.ended || g.damaged.Load() {
		g.sources = nil
		g = l.files.segment(g.number + 1)
		l.segments = append(l.segments, g)
	}
	q := queued{record: r, stored: l.share(g, r), segment: g, offset: uint32(g.size)}
	l.unwritten[q.position()] = r
	l.filling.records = append(l.filling.records, q)
	l.filling.bytes += recordBytes(r.length)
	l.hasRecords.Signal()
	return g.add(q.stored.header)
}

// fullBytes is the size at which a segment takes no more records. The margin usually holds the last record and
// the index. If not, the file grows, which wastes less than leaving space for the largest record would.
func (l *Log) fullBytes() int64 { return l.options.SegmentBytes - l.options.SegmentBytes/32 }

// latestBatch returns the batch whose end makes all written so far durable.
func (l *Log) latestBatch() *batch {
	if len(l.filling.records) > 0 {
		return l.filling
	}
	return l.flushing
}

// flush is the flusher: the one goroutine that writes records. It never waits
// for more to arrive; the time that a sync takes gathers the next batch.
func (l *Log) flush(w *writer) {
	var err error
	for {
		b := l.takeBatch()
		if b == nil {
			break
		}
		if err == nil {
			err = l.fail(l.write(w, b))
		}
		if idle := l.finish(b, err); idle && err == nil {
			err = l.fail(w.mark())
		}
	}
	if err == nil {
		err = w.file.Sync() // for the mark
	}
	l.flushed <- errors.Join(err, w.close())
}

// takeBatch returns nil when there will be no more.
func (l *Log) takeBatch() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.filling.records) == 0 {
		if l.err != nil {
			return nil
		}
		l.hasRecords.Wait()
	}
	// A short form is one of many copies, whose other replicas are likely ready to run. Each record is far
	// less than the page that a sync writes, so let them join. With nothing else to run, this takes no time.
	if first := l.filling.records[0]; first.stored != first.record {
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
	l.flushing, l.filling = l.filling, newBatch()
	l.hasCapacity.Broadcast()
	return l.flushing
}

func (l *Log) write(w *writer, b *batch) error {
	for _, q := range b.records {
		if full := w.segment; q.segment != full {
			blocks, err := w.roll(q.segment)
			if err != nil {
				return err
			}
			l.sealed(full, blocks)
		}
		w.put(q.stored)
	}
	return w.sync(b.bytes < smallSyncBytes)
}

// sealed turns lookups in a segment over to its index.
func (l *Log) sealed(g *segment, blocks []*record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, block := range blocks {
		l.blocks.add(position{g.number, g.block(uint32(i) * slotsPerBlock).offset}, block)
	}
	for _, p := range g.parts {
		for _, r := range p.extents {
			r.slots = nil
		}
	}
	g.sealed, g.byKey = true, nil
	l.reclaimer.wake()
}

// finish answers a batch's waiters, and reports whether nothing else is queued.
func (l *Log) finish(b *batch, err error) (idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		for _, q := range b.records {
			delete(l.unwritten, q.position())
			if q.kind == kindEntry { // nothing else is likely to be read soon
				l.records.add(q.position(), q.record)
			}
		}
	}
	b.records, b.err = nil, err
	close(b.done)
	return len(l.filling.records) == 0
}

// fail stops the log for good unless err is nil. A sync is never tried again:
// the system may have dropped the pages that it could not write.
func (l *Log) fail(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("write the log: %w", err)
	l.mu.Lock()
	first := l.refuseWrites(err)
	l.mu.Unlock()
	if first {
		l.options.Fail(err)
	}
	return err
}

func (l *Log) refuseWrites(err error) (first bool) {
	if l.err != nil {
		return false
	}
	l.err = err
	l.hasRecords.Signal()
	l.hasCapacity.Broadcast()
	return true
}
