package wal

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/disk"
)

const (
	// The scrub rests after each file as long as reading it at this rate would take.
	scrubBytesPerSecond = 4 << 20
	// firstScrubAfter leaves the disk to a node that is starting. The passes are scrubPause apart.
	firstScrubAfter = 10 * time.Second
	scrubPause      = time.Minute
)

// scrubLoop reads what nobody else does, so that damage is found while the peers' copies are good.
func (l *Log) scrubLoop() {
	rest := func(d time.Duration) bool {
		select {
		case <-l.reclaimer.quit:
			return false
		case <-time.After(d):
			return true
		}
	}
	for pause := firstScrubAfter; rest(pause); pause = scrubPause {
		l.scrub(rest)
	}
}

// scrub makes one pass, unless rest returns false.
func (l *Log) scrub(rest func(time.Duration) bool) {
	l.mu.Lock()
	segments := slices.Clone(l.segments)
	l.mu.Unlock()
	for _, g := range segments {
		end := g.synced.Load()
		if end == 0 || g.damaged.Load() {
			continue
		}
		err := l.scrubSegment(g, end)
		if errors.Is(err, errFreed) {
			continue
		} else if damage := damageIn(err); damage != nil && l.holds(g) {
			l.reportDamage(g, damage)
		}
		if !rest(time.Duration(end) * time.Second / scrubBytesPerSecond) {
			return
		}
	}
}

func (l *Log) holds(g *segment) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.segments, g)
}

// scrubSegment checks a file up to end. Finding one fault is enough, as all that is live in the file is
// then read to be moved.
func (l *Log) scrubSegment(g *segment, end int64) error {
	f := l.files
	l.mu.Lock()
	sealed := g.sealed
	l.mu.Unlock()
	// A file that is open stays readable without its name, but not past a restart.
	if present, err := f.list(segmentSuffix); err == nil && !slices.Contains(present, g.number) {
		return g.damage(0, "the file is missing")
	}
	b := make([]byte, max(segmentHeaderBytes, headerBytes))
	if err := f.readAt(g, b, 0); err != nil {
		return err
	}
	if !bytes.Equal(b[:segmentHeaderBytes], g.segmentHeader()) {
		return g.damage(0, "bad segment header")
	}
	offset := int64(segmentHeaderBytes)
	if err := f.walk(g, offset, end, func(h header) { offset += recordBytes(h.length) }); err != nil {
		return err
	}
	if offset < end {
		return g.damage(offset, "a record fails its checksum")
	}
	if !sealed {
		return nil
	}
	size, err := f.size(g)
	if err == nil {
		err = f.readAt(g, b, size-headerBytes)
	}
	if err != nil {
		return err
	}
	if trailer, ok := g.parseHeader(b, size-headerBytes); !ok || trailer.kind != kindTrailer {
		return g.damage(size-headerBytes, "bad trailer")
	}
	// Otherwise the scrub itself would keep the file cached, and never see the device's copy.
	return f.use(g, func(file disk.File) error {
		file.Uncache()
		return nil
	})
}
