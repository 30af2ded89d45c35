package wal

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/disk"
)

// scan recovers a segment that has no index by reading its records, and returns the last one's kind.
//
// A bad record is a torn tail unless a later header shows that it was synced. What follows a torn tail
// of the head is erased: new records could otherwise lead up to an old one and make it part of the log.
func (d *discovery) scan(g *segment, head bool) (last kind, err error) {
	size, err := d.files.size(g)
	if err != nil {
		return 0, err
	}
	if size < d.files.segmentBytes {
		d.noteLossIn(g, size, "the file is cut short")
	}
	var later tail
	var unproven int64 // where the whole records begin that no header shows to have been synced
	for searched := false; ; searched = true {
		unproven = max(unproven, g.size)
		err := d.files.walk(g, g.size, size, func(h header) {
			g.add(h)
			last, unproven = h.kind, max(unproven, int64(h.synced))
		})
		if err == nil && !searched {
			later, err = d.files.searchTail(g, size)
		}
		if err != nil {
			return last, err
		}
		if later.synced <= g.size {
			break
		}
		last, err = d.skipBad(g, later)
		if err != nil {
			return last, err
		}
	}
	if !head {
		return last, nil
	}
	err = d.files.rewriteRecords(g, max(unproven, later.synced))
	if err == nil && later.end > g.size {
		err = d.files.eraseTail(g, later.end)
	}
	return last, err
}

// skipBad moves past a bad record that had been synced. If its header tells what it was, it stays in
// the log, to be corrected or fetched when it is read.
func (d *discovery) skipBad(g *segment, later tail) (kind, error) {
	b := make([]byte, headerBytes)
	if err := d.files.readAt(g, b, g.size); err != nil {
		return 0, err
	}
	if h, _, ok := g.correctHeader(b, g.size); ok && h.kind != kindMark {
		if err := g.checkHeader(h, g.size); err != nil {
			return 0, err
		}
		d.files.reportDamage(g, g.damage(g.size, "a record that had been synced fails its checksum"))
		g.add(h)
		return h.kind, nil
	}
	d.noteLossIn(g, g.size, "the header of a record that had been synced is unreadable")
	next, _ := slices.BinarySearch(later.offsets, g.size+1)
	g.size = later.offsets[next] // there is one: the header that tells of the sync
	return 0, nil
}

func (d *discovery) noteLossIn(g *segment, offset int64, reason string) {
	g.damaged.Store(true)
	d.noteLoss(g.damage(offset, reason))
}

// segmentReader reads a segment without keeping its file open between reads.
type segmentReader struct {
	files   *files
	segment *segment
}

func (r segmentReader) ReadAt(b []byte, offset int64) (n int, err error) {
	err = r.files.use(r.segment, func(file disk.File) error {
		n, err = file.ReadAt(b, offset)
		return err
	})
	return n, err
}

// walk calls each for the whole records from one offset on, up to the first that is not or to end.
func (f *files) walk(g *segment, offset, end int64, each func(header)) error {
	records := bufio.NewReaderSize(io.NewSectionReader(segmentReader{f, g}, offset, max(end-offset, 0)), stagingBytes)
	for {
		h, ok, err := g.walkRecord(records, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return g.readFault(offset, err)
		}
		if !ok {
			return nil
		}
		each(h)
		offset += recordBytes(h.length)
	}
}

// walkRecord consumes the record at offset, and reports whether it is whole.
func (g *segment) walkRecord(records *bufio.Reader, offset int64) (header, bool, error) {
	b, err := records.Peek(headerBytes)
	h, ok := g.parseHeader(b, offset)
	if !ok || h.kind == kindMark || h.kind == kindTrailer {
		return h, false, err
	}
	if err := g.checkHeader(h, offset); err != nil {
		return h, false, err
	}
	_, _ = records.Discard(headerBytes) // peeked
	var sum uint32
	for rest := int(h.length); rest > 0; rest -= len(b) {
		b, err = records.Peek(min(rest, records.Size()))
		if err != nil {
			return h, false, err
		}
		sum = crc32.Update(sum, castagnoli, b)
		_, _ = records.Discard(len(b))
	}
	_, err = records.Discard(int(recordBytes(h.length) - headerBytes - int64(h.length)))
	return h, err == nil && sum == h.checksum, err
}

// A tail is the headers that lie beyond a segment's first bad record.
type tail struct {
	offsets []int64
	synced  int64 // the most that any of them says was durable
	end     int64 // of the last, unless that is a mark right behind the records, which may stay
}

func (f *files) searchTail(g *segment, size int64) (t tail, err error) {
	buffer := make([]byte, stagingBytes+headerBytes-recordAlignment)
	for start := g.size; start < size; start += stagingBytes {
		b := buffer[:min(int64(len(buffer)), size-start)]
		if err := f.readAt(g, b, start); err != nil {
			return t, err
		}
		for offset := start; len(b) >= headerBytes; offset, b = offset+recordAlignment, b[recordAlignment:] {
			if !g.numbered(b) {
				continue
			}
			if h, ok := g.parseHeader(b, offset); ok && int64(h.synced) <= offset {
				t.offsets, t.synced = append(t.offsets, offset), max(t.synced, int64(h.synced))
				// Erasing that mark would leave nothing to show that the last record was synced.
				if h.kind != kindMark || offset > max(g.size, t.synced) {
					t.end = offset + headerBytes
				}
			}
		}
	}
	return t, nil
}
