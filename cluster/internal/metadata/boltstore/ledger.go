package boltstore

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// A ledger is the file in which a data folder of version 1 keeps the metadata. It is only ever read, to
// be imported. It has one record for each write: the first holds the whole state, and each later one the
// step to the next. A record starts on a sector, and has two parts, each with a CRC-32C in front and parity behind:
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
	ledgerHeaderBytes = crc32.Size + 12 + 8
)

// A ledger is what such a file holds.
type ledger struct {
	sequence uint64 // of its last write
	stable   stableRecord
	entries  []*raft.Log // consecutive
	snapshot snapshot
}

// importLedger starts afresh for as long as the ledger exists, so a power cut at any step is harmless.
func (s *Store) importLedger() error {
	s.config.Logger.Info("importing the metadata of an earlier release", "file", s.path(ledgerFile))
	data, err := disk.ReadFile(s.config.Disk, s.path(ledgerFile))
	if err != nil {
		return readError(ledgerFile, err)
	}
	var synced uint64
	sealed, _ := disk.ReadFile(s.config.Disk, s.path(ledgerMarkFile)) // it was never synced, so it may be missing or torn
	if record, ok := unsealLedgerPart(sealed); ok && len(record) == 8 {
		synced = binary.LittleEndian.Uint64(record)
	}
	l, err := decodeLedger(data, synced)
	if err != nil {
		return err
	}
	if err := s.writeSnapshot(l.snapshot); err != nil {
		return err
	}
	if err := s.create(l.stable, l.entries); err != nil {
		return err
	}
	return s.checkRecords()
}

// unsealLedgerPart returns what lies between the checksum and the parity, which may correct it in place.
func unsealLedgerPart(part []byte) (record []byte, ok bool) {
	n := len(part)
	for n > 0 && n+disk.ParityBytes(n) > len(part) {
		n--
	}
	if n <= crc32.Size || n+disk.ParityBytes(n) != len(part) {
		return nil, false
	}
	passes := func() bool { return intact(part[:n]) }
	return part[crc32.Size:n:n], passes() || disk.Correct(part[:n], part[n:], passes)
}

func ledgerHeaderAt(data []byte, offset int) (salt, bodyBytes uint64, ok bool) {
	if offset+ledgerHeaderBytes > len(data) {
		return 0, 0, false
	}
	b, ok := unsealLedgerPart(slices.Clone(data[offset:][:ledgerHeaderBytes]))
	return binary.LittleEndian.Uint64(b), uint64(binary.LittleEndian.Uint32(b[8:])), ok
}

func wholeSectors(bytes int) int { return (bytes + sectorBytes - 1) &^ (sectorBytes - 1) }

// decodeLedger replays a ledger's records. A bad last one is a torn write, unless synced says that its
// sequence had been synced.
func decodeLedger(data []byte, synced uint64) (*ledger, error) {
	fileSalt, _, _ := ledgerHeaderAt(data, 0)
	l, offset := new(ledger), 0
	for {
		salt, bodyBytes, ok := ledgerHeaderAt(data, offset)
		if !ok || salt != fileSalt || bodyBytes > uint64(len(data)-offset-ledgerHeaderBytes) {
			break
		}
		body, ok := unsealLedgerPart(data[offset+ledgerHeaderBytes:][:bodyBytes])
		if !ok {
			break
		}
		if err := l.apply(body, offset == 0); err != nil {
			return nil, err
		}
		offset += wholeSectors(ledgerHeaderBytes + int(bodyBytes))
	}
	if offset == 0 {
		return nil, damaged("the first record of %s is unreadable", ledgerFile)
	}
	for later := offset + sectorBytes; later < len(data); later += sectorBytes {
		if salt, _, ok := ledgerHeaderAt(data, later); ok && salt == fileSalt {
			return nil, damaged("write %d of %s is unreadable, and a later one follows", l.sequence+1, ledgerFile)
		}
	}
	if l.sequence < synced {
		return nil, damaged("%s ends at write %d, and write %d had been synced", ledgerFile, l.sequence, synced)
	}
	return l, nil
}

func (l *ledger) apply(body []byte, isFirst bool) error {
	r := codec.NewReader(body)
	if version := r.Uint(); version != ledgerVersion {
		return fmt.Errorf("%s has format version %d: this release reads version %d", ledgerFile, version, ledgerVersion)
	}
	sequence := r.Uint()
	if !isFirst && sequence != l.sequence+1 {
		return damaged("write %d of %s follows write %d", sequence, ledgerFile, l.sequence)
	}
	l.sequence, l.stable = sequence, stableRecord{Rebuilt: r.Uint(), Values: map[string][]byte{}}
	for range r.Count() {
		key := r.Text()
		l.stable.Values[key] = r.Bytes()
	}
	for range r.Count() {
		entry := &raft.Log{Index: r.Uint(), Term: r.Uint(), Type: raft.LogType(r.Uint()), Data: r.Bytes()}
		kept := entry.Index - l.first()
		if entry.Index < l.first() || kept > uint64(len(l.entries)) { // after a gap, a snapshot stands for those before
			kept = 0
		}
		l.entries = append(l.entries[:kept], entry)
	}
	first, count := r.Uint(), r.Uint()
	if uint64(len(l.entries)) != count {
		l.entries = slices.DeleteFunc(l.entries, func(e *raft.Log) bool { return e.Index < first || e.Index-first >= count })
	}
	if r.Len() > 0 {
		meta := raft.SnapshotMeta{Version: raft.SnapshotVersion(r.Uint()), ID: "imported", Index: r.Uint(), Term: r.Uint(), ConfigurationIndex: r.Uint()}
		for range r.Count() {
			server := raft.Server{Suffrage: raft.ServerSuffrage(r.Uint()), ID: raft.ServerID(r.Bytes()), Address: raft.ServerAddress(r.Bytes())}
			meta.Configuration.Servers = append(meta.Configuration.Servers, server)
		}
		l.snapshot = snapshot{meta, r.Rest()}
	}
	if r.Err() != nil || l.first() != first || uint64(len(l.entries)) != count {
		return damaged("write %d of %s is malformed", l.sequence, ledgerFile)
	}
	return nil
}

func (l *ledger) first() uint64 {
	if len(l.entries) == 0 {
		return 0
	}
	return l.entries[0].Index
}
