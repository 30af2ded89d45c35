package metadata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// A ledger's file is one record for each write. The first holds a whole content, and each later one
// the step to the next. A record starts on a sector, and has two parts:
//
//	header  the file's salt (8 bytes), the length of the sealed body (4), both little-endian
//	body    version, sequence, rebuilt, stable keys, new entries, first index, count, new snapshot if any
//
// Each is sealed as its CRC-32C, itself, and the parity of both. The salt is random, so that nothing
// that a client has stored can pass as a header.
const (
	sectorBytes = 512
	sumBytes    = 4
	headerBytes = sumBytes + 12 + 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A damageError says that a file is not what was written.
type damageError struct{ error }

func damaged(format string, args ...any) error { return damageError{fmt.Errorf(format, args...)} }

func isDamage(err error) bool { return errors.As(err, new(damageError)) }

func seal(record []byte) []byte {
	b := append(binary.LittleEndian.AppendUint32(nil, crc32.Checksum(record, castagnoli)), record...)
	parity := make([]byte, disk.ParityBytes(len(b)))
	disk.AddParity(parity, b)
	return append(b, parity...)
}

// unseal checks a record, and may correct it in place.
func unseal(sealed []byte) (record []byte, corrected, ok bool) {
	n := len(sealed)
	for n >= sumBytes && n+disk.ParityBytes(n) > len(sealed) {
		n--
	}
	if n < sumBytes || n+disk.ParityBytes(n) != len(sealed) {
		return nil, false, false
	}
	record = sealed[sumBytes:n:n]
	intact := func() bool {
		ok = crc32.Checksum(record, castagnoli) == binary.LittleEndian.Uint32(sealed)
		return ok
	}
	corrected = !intact() && disk.Correct(sealed[:n], sealed[n:], intact)
	return record, corrected, ok
}

func wholeSectors(bytes int) int { return (bytes + sectorBytes - 1) &^ (sectorBytes - 1) }

func encodeRecord(salt uint64, body []byte) []byte {
	body = seal(body)
	record := make([]byte, wholeSectors(headerBytes+len(body)))
	copy(record, seal(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, salt), uint32(len(body)))))
	copy(record[headerBytes:], body)
	return record
}

// A header is the first part of a record.
type header struct {
	salt      uint64
	bodyBytes uint64
	corrected bool
}

func headerAt(data []byte, offset int) (h header, ok bool) {
	if offset+headerBytes > len(data) {
		return h, false
	}
	b, corrected, ok := unseal(data[offset:][:headerBytes])
	if !ok {
		return h, false
	}
	return header{binary.LittleEndian.Uint64(b), uint64(binary.LittleEndian.Uint32(b[8:])), corrected}, true
}

// decodeFile replays a file's records, and may correct them in place. A bad last one is a torn write,
// unless synced says that its sequence was. It reports whether it corrected one that was not torn.
func decodeFile(data []byte, synced uint64) (c *content, corrected bool, err error) {
	first, _ := headerAt(slices.Clone(data[:min(len(data), headerBytes)]), 0)
	offset, lastCorrected := 0, false
	for {
		h, ok := headerAt(data, offset)
		if !ok || h.salt != first.salt || h.bodyBytes > uint64(len(data)-offset-headerBytes) {
			break
		}
		body, fixed, ok := unseal(data[offset+headerBytes:][:h.bodyBytes])
		if !ok {
			break
		}
		if c, err = c.step(body); err != nil {
			return nil, false, err
		}
		corrected, lastCorrected = corrected || lastCorrected, h.corrected || fixed
		offset += wholeSectors(headerBytes + int(h.bodyBytes))
	}
	if c == nil {
		return nil, false, damaged("its first record is unreadable")
	}
	for later := offset + sectorBytes; later < len(data); later += sectorBytes {
		if h, ok := headerAt(data, later); ok && h.salt == first.salt {
			return nil, false, damaged("write %d is unreadable, and a later one follows", c.sequence+1)
		}
	}
	if c.sequence < synced {
		return nil, false, damaged("it ends at write %d, and write %d had been synced", c.sequence, synced)
	}
	return c, corrected || lastCorrected && c.sequence == synced, nil
}

// encode returns the body of a record that leads to c, given the entries and the snapshot that are new in it.
func (c *content) encode(entries []*raft.Log, s *savedSnapshot) []byte {
	b := codec.AppendUint(nil, formatVersion, c.sequence, c.rebuilt, uint64(len(c.stable)))
	for _, key := range slices.Sorted(maps.Keys(c.stable)) {
		b = codec.AppendBytes(codec.AppendBytes(b, key), c.stable[key])
	}
	b = codec.AppendUint(b, uint64(len(entries)))
	for _, log := range entries {
		b = codec.AppendBytes(codec.AppendUint(b, log.Index, log.Term, uint64(log.Type)), log.Data)
	}
	if b = codec.AppendUint(b, c.first(), uint64(len(c.entries))); s == nil {
		return b
	}
	b = codec.AppendUint(b, uint64(s.meta.Version), s.meta.Index, s.meta.Term, s.meta.ConfigurationIndex, uint64(len(s.meta.Configuration.Servers)))
	for _, server := range s.meta.Configuration.Servers {
		b = codec.AppendBytes(codec.AppendBytes(codec.AppendUint(b, uint64(server.Suffrage)), server.ID), server.Address)
	}
	return append(b, s.state...)
}

// step returns the content that a record's body makes of c, which is nil before the first.
func (c *content) step(body []byte) (*content, error) {
	r := codec.NewReader(body)
	if err := checkVersion(uint32(r.Uint())); err != nil {
		return nil, err
	}
	next := &content{sequence: r.Uint(), rebuilt: r.Uint(), stable: map[string][]byte{}}
	if c != nil {
		if next.sequence != c.sequence+1 {
			return nil, damaged("write %d follows write %d", next.sequence, c.sequence)
		}
		next.entries, next.snapshot = c.entries, c.snapshot
	}
	for range r.Count() {
		key := r.Text()
		next.stable[key] = r.Bytes()
	}
	for range r.Count() {
		next.add(&raft.Log{Index: r.Uint(), Term: r.Uint(), Type: raft.LogType(r.Uint()), Data: r.Bytes()})
	}
	first, count := r.Uint(), r.Uint()
	if uint64(len(next.entries)) != count {
		next.keep(first, first+min(count, math.MaxUint64-first))
	}
	if r.Len() > 0 {
		next.snapshot = decodeSnapshot(r)
	}
	if r.Err() != nil || next.first() != first || uint64(len(next.entries)) != count {
		return nil, damaged("write %d is malformed", next.sequence)
	}
	return next, nil
}

func decodeSnapshot(r *codec.Reader) *savedSnapshot {
	s := &savedSnapshot{meta: raft.SnapshotMeta{Version: raft.SnapshotVersion(r.Uint()), Index: r.Uint(), Term: r.Uint(), ConfigurationIndex: r.Uint()}}
	for range r.Count() {
		server := raft.Server{Suffrage: raft.ServerSuffrage(r.Uint()), ID: raft.ServerID(r.Bytes()), Address: raft.ServerAddress(r.Bytes())}
		s.meta.Configuration.Servers = append(s.meta.Configuration.Servers, server)
	}
	s.state = r.Rest()
	return s
}
