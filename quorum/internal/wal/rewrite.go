package wal

import (
	"fmt"

	"github.com/warrenmq/warren/internal/disk"
)

// The process before this one may have ended in a failed sync. What that sync covered can still be read, but
// is only in the cache, and syncing again does not write it. So start-up writes again all that it is about to
// rely on, unless something later on the disk shows that it was synced.

// rewriteRecords makes the head's records from an offset on durable.
func (f *files) rewriteRecords(g *segment, from int64) error {
	if from >= g.size {
		return nil
	}
	err := f.use(g, func(file disk.File) error {
		if err := disk.Rewrite(file, from, g.size); err != nil {
			return err
		}
		defer file.Uncache() // so that the check below reads the device
		return file.Sync()
	})
	if err != nil {
		return err
	}
	// The system may have dropped the cached copy between the scan and the rewrite.
	end := from
	if err := f.walk(g, from, g.size, func(h header) { end += recordBytes(h.length) }); err != nil {
		return err
	}
	if end != g.size {
		return fmt.Errorf("%s changed at offset %d while it was read, as an earlier write to it had failed: start the node again", g.path, end)
	}
	return nil
}

// rewriteTrailer makes the last bytes of a segment's file durable, be they a trailer or not.
func (f *files) rewriteTrailer(number uint64) error {
	file, err := f.fs.Open(f.path(number, segmentSuffix))
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return err
	}
	if err := disk.Rewrite(file, max(size-headerBytes, 0), size); err != nil {
		return err
	}
	return file.Sync()
}

// eraseTail durably zeroes what follows the head's records, up to end.
//
// If the sync of those zeros failed, the cache would hide records that the device still has. So a mark
// stands behind them meanwhile, which makes the next start erase up to there again.
func (f *files) eraseTail(g *segment, end int64) error {
	guardAt := (end + headerBytes - 1) / headerBytes * headerBytes // within one sector, so it cannot tear
	guard := make([]byte, headerBytes)
	g.putHeader(guard, header{kind: kindMark}, guardAt)
	return f.use(g, func(file disk.File) error {
		if _, err := file.WriteAt(guard, guardAt); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		if err := erase(file, g.size, guardAt); err != nil {
			return err
		}
		return erase(file, guardAt, guardAt+headerBytes)
	})
}

func erase(file disk.File, from, to int64) error {
	for offset := from; offset < to; offset += pageBytes {
		if _, err := file.WriteAt(zeros[:min(pageBytes, to-offset)], offset); err != nil {
			return err
		}
	}
	return file.Sync()
}
