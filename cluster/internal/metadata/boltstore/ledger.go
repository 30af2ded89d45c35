package boltstore

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// A ledger is the file in which a data folder of version 1 keeps the metadata. It is only ever read, to
// be imported. It has one record for each write: the first holds a whole content, and each later one the
// step to the next. A record starts on a sector, and has two parts, each sealed by disk.Seal:
//
//	header  the file's salt (8 bytes), the length of the sealed body (4), both little-endian
//	body    version, sequence, rebuilt, stable keys, new entries, first index, count, new snapshot if any
//
// The salt is random, so that nothing that a client has stored can pass as a header.
const (
	ledgerFile     = "raft.ledger"
	ledgerMarkFile = "raft.sequence" // its high-water mark, like markFile

	ledgerVersion     = 1
	sectorBytes       = 512
	ledgerHeaderBytes = disk.ChecksumBytes + 12 + 8
)

func (f *files) onlyLedgerExists() (bool, error) {
	names, err := f.disk.List(f.dir)
	return slices.Contains(names, ledgerFile) && !slices.Contains(names, databaseFile), err
}

// readLedger also reports whether parity had to undo damage.
func (f *files) readLedger() (c *content, corrected bool, err error) {
	data, err := f.readFile(ledgerFile)
	if err != nil {
		return nil, false, err
	}
	return decodeLedger(data, f.readMark(ledgerMarkFile))
}

// removeLedger ends an import. It must be durable before the database changes: if the database were lost
// later, a ledger that had come back would be imported again, and take the replica back in time.
func (f *files) removeLedger() error {
	names, err := f.disk.List(f.dir)
	if err != nil {
		return err
	}
	removed := false
	for _, name := range names {
		if name == ledgerFile || name == ledgerFile+disk.ScratchSuffix || name == ledgerMarkFile {
			if err := f.disk.Remove(f.path(name)); err != nil {
				return err
			}
			removed = true
		}
	}
	if !removed {
		return nil
	}
	return f.disk.SyncDir(f.dir)
}

type ledgerHeader struct {
	salt      uint64
	bodyBytes uint64
	corrected bool
}

func ledgerHeaderAt(data []byte, offset int) (h ledgerHeader, ok bool) {
	if offset+ledgerHeaderBytes > len(data) {
		return h, false
	}
	b, corrected, ok := disk.Unseal(slices.Clone(data[offset:][:ledgerHeaderBytes]))
	if !ok {
		return h, false
	}
	return ledgerHeader{binary.LittleEndian.Uint64(b), uint64(binary.LittleEndian.Uint32(b[8:])), corrected}, true
}

func wholeSectors(bytes int) int { return (bytes + sectorBytes - 1) &^ (sectorBytes - 1) }

// decodeLedger replays a ledger's records, and may correct them in place. A bad last one is a torn write,
// unless synced says that its sequence had been synced. It reports whether it corrected one that was not torn.
func decodeLedger(data []byte, synced uint64) (c *content, corrected bool, err error) {
	first, _ := ledgerHeaderAt(data, 0)
	offset, lastCorrected := 0, false
	for {
		h, ok := ledgerHeaderAt(data, offset)
		if !ok || h.salt != first.salt || h.bodyBytes > uint64(len(data)-offset-ledgerHeaderBytes) {
			break
		}
		body, bodyCorrected, ok := disk.Unseal(data[offset+ledgerHeaderBytes:][:h.bodyBytes])
		if !ok {
			break
		}
		if c, err = applyLedgerRecord(c, body); err != nil {
			return nil, false, err
		}
		corrected, lastCorrected = corrected || lastCorrected, h.corrected || bodyCorrected
		offset += wholeSectors(ledgerHeaderBytes + int(h.bodyBytes))
	}
	if c == nil {
		return nil, false, damaged("the first record of %s is unreadable", ledgerFile)
	}
	for later := offset + sectorBytes; later < len(data); later += sectorBytes {
		if h, ok := ledgerHeaderAt(data, later); ok && h.salt == first.salt {
			return nil, false, damaged("write %d of %s is unreadable, and a later one follows", c.sequence+1, ledgerFile)
		}
	}
	if c.sequence < synced {
		return nil, false, damaged("%s ends at write %d, and write %d had been synced", ledgerFile, c.sequence, synced)
	}
	return c, corrected || lastCorrected && c.sequence == synced, nil
}

// applyLedgerRecord returns the content that a record's body makes of c, which is nil before the first.
func applyLedgerRecord(c *content, body []byte) (*content, error) {
	r := codec.NewReader(body)
	if err := checkVersion(ledgerFile, r.Uint(), ledgerVersion); err != nil {
		return nil, err
	}
	next := &content{sequence: r.Uint(), rebuilt: r.Uint(), stable: readStable(r)}
	if c != nil {
		if next.sequence != c.sequence+1 {
			return nil, damaged("write %d of %s follows write %d", next.sequence, ledgerFile, c.sequence)
		}
		next.entries, next.snapshot = c.entries, c.snapshot
	}
	for range r.Count() {
		entry := &raft.Log{Index: r.Uint(), Term: r.Uint(), Type: raft.LogType(r.Uint()), Data: r.Bytes()}
		if entry.Index > next.last()+1 { // a snapshot stands for those before
			next.entries = nil
		} else if entry.Index <= next.last() {
			next.keep(0, entry.Index)
		}
		next.entries = append(next.entries, entry)
	}
	first, count := r.Uint(), r.Uint()
	if uint64(len(next.entries)) != count {
		next.keep(first, first+min(count, math.MaxUint64-first))
	}
	if r.Len() > 0 {
		next.snapshot = readSnapshot(r)
	}
	if r.Err() != nil || next.first() != first || uint64(len(next.entries)) != count {
		return nil, damaged("write %d of %s is malformed", next.sequence, ledgerFile)
	}
	return next, nil
}
