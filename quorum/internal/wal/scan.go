package wal

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"

	"github.com/warrenmq/warren/internal/disk"
)

// scan recovers the head, which has no index, by reading its records.
//
// The first bad one is a torn tail unless a later header shows that it was
// synced. What follows a torn tail is erased: new records could otherwise lead
// up to an old one and make it part of the log.
func (g *segment) scan(file disk.File) error {
	size, err := file.Size()
	if err != nil {
		return err
	}
	records := bufio.NewReaderSize(io.NewSectionReader(file, g.size, size-g.size), stagingBytes)
	for {
		h, ok, err := g.scanRecord(records)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !ok {
			break
		}
		g.add(h)
	}
	end, err := g.searchTail(file, size)
	if err != nil || end == g.size {
		return err
	}
	for offset := g.size; offset < end; offset += pageBytes {
		if _, err := file.WriteAt(zeros[:min(pageBytes, end-offset)], offset); err != nil {
			return err
		}
	}
	return file.Sync()
}

// scanRecord consumes the record at g.size, and reports whether it is whole.
func (g *segment) scanRecord(records *bufio.Reader) (header, bool, error) {
	b, err := records.Peek(headerBytes)
	h, ok := g.parseHeader(b, g.size)
	if !ok || h.kind == kindMark || h.kind == kindTrailer {
		return h, false, err
	}
	_, _ = records.Discard(headerBytes) // peeked
	var sum uint32
	for rest := int(h.length); rest > 0; rest -= len(b) {
		if b, err = records.Peek(min(rest, records.Size())); err != nil {
			return h, false, err
		}
		sum = crc32.Update(sum, castagnoli, b)
		_, _ = records.Discard(len(b))
	}
	_, err = records.Discard(int(recordBytes(h.length) - headerBytes - int64(h.length)))
	return h, err == nil && sum == h.checksum, err
}

// searchTail looks for headers from g.size on, and returns where the last one
// ends. A mark at g.size itself is no leftover, and may stay.
func (g *segment) searchTail(file disk.File, size int64) (end int64, err error) {
	end = g.size
	buffer := make([]byte, stagingBytes+headerBytes-recordAlignment)
	for start := g.size; start < size; start += stagingBytes {
		b := buffer[:min(int64(len(buffer)), size-start)]
		if _, err := file.ReadAt(b, start); err != nil {
			return 0, err
		}
		for offset := start; len(b) >= headerBytes; offset, b = offset+recordAlignment, b[recordAlignment:] {
			if !g.numbered(b) {
				continue
			}
			h, ok := g.parseHeader(b, offset)
			if ok && int64(h.synced) > g.size {
				return 0, g.damage(g.size, "a record that had been synced is unreadable")
			}
			if ok && (h.kind != kindMark || offset > g.size) {
				end = offset + headerBytes
			}
		}
	}
	return end, nil
}
