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

// Bolt checksums only its own two meta pages, so the file vouches for itself. All of it is stored as
// raft-boltdb's log records, which lets one transaction hold entries and the manifest:
//
//	manifest  version, sequence, rebuilt, first index, count, digest of the entries, snapshot's index, stable keys
//	entry     index, term, type, data
//	snapshot  Raft's version, index, term, configuration index, configuration, state
//
// Each is sealed as its CRC-32C, itself, and the parity of both. Records that the manifest does not
// count are left over, and go when the file is next replaced.
const (
	manifestKey = 0
	snapshotKey = math.MaxUint64
	sumBytes    = 4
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

func encodeEntry(log *raft.Log) []byte {
	return append(codec.AppendUint(nil, log.Index, log.Term, uint64(log.Type)), log.Data...)
}

func sumOf(log *raft.Log) uint32 { return crc32.Checksum(encodeEntry(log), castagnoli) }

// digest tells the entries from earlier ones of the same indexes, which a wrong pointer may lead to.
func (c *content) digest() (digest uint64) {
	for _, sum := range c.sums {
		digest += uint64(sum)
	}
	return digest
}

func (c *content) snapshotIndex() uint64 {
	if c.snapshot == nil {
		return 0
	}
	return c.snapshot.meta.Index
}

// records returns the manifest and the given entries, as they are stored.
func (c *content) records(entries []*raft.Log) []*raft.Log {
	b := codec.AppendUint(nil, formatVersion, c.sequence, c.rebuilt, c.first(), uint64(len(c.entries)), c.digest(), c.snapshotIndex())
	for _, key := range slices.Sorted(maps.Keys(c.stable)) {
		b = codec.AppendBytes(codec.AppendBytes(b, key), c.stable[key])
	}
	records := []*raft.Log{{Index: manifestKey, Data: seal(b)}}
	for _, log := range entries {
		records = append(records, &raft.Log{Index: log.Index, Data: seal(encodeEntry(log))})
	}
	return records
}

func (c *content) allRecords() []*raft.Log {
	records := c.records(c.entries)
	if s := c.snapshot; s != nil {
		b := codec.AppendUint(nil, uint64(s.meta.Version), s.meta.Index, s.meta.Term, s.meta.ConfigurationIndex, uint64(len(s.meta.Configuration.Servers)))
		for _, server := range s.meta.Configuration.Servers {
			b = codec.AppendBytes(codec.AppendBytes(codec.AppendUint(b, uint64(server.Suffrage)), server.ID), server.Address)
		}
		records = append(records, &raft.Log{Index: snapshotKey, Data: seal(append(b, s.state...))})
	}
	return records
}

// decodeContent reads a content through get, which returns a record that has passed its checksum.
func decodeContent(get func(key uint64) ([]byte, error)) (*content, error) {
	b, err := get(manifestKey)
	if err != nil {
		return nil, err
	}
	r := codec.NewReader(b)
	if err := checkVersion(uint32(r.Uint())); err != nil {
		return nil, err
	}
	c := &content{sequence: r.Uint(), rebuilt: r.Uint(), stable: map[string][]byte{}}
	first, count, digest, snapshotIndex := r.Uint(), r.Uint(), r.Uint(), r.Uint()
	for r.Len() > 0 {
		key := r.Text()
		c.stable[key] = r.Bytes()
	}
	for index := first; index-first < count; index++ {
		if b, err = get(index); err != nil {
			return nil, err
		}
		e := codec.NewReader(b)
		log := &raft.Log{Index: e.Uint(), Term: e.Uint(), Type: raft.LogType(e.Uint()), Data: e.Rest()}
		if e.Err() != nil || log.Index != index {
			return nil, damaged("another record is in the place of entry %d", index)
		}
		c.entries, c.sums = append(c.entries, log), append(c.sums, sumOf(log))
	}
	if snapshotIndex != 0 {
		if b, err = get(snapshotKey); err != nil {
			return nil, err
		}
		c.snapshot = decodeSnapshot(codec.NewReader(b))
	}
	if r.Err() != nil || c.digest() != digest || c.snapshotIndex() != snapshotIndex {
		return nil, damaged("the records are not those that the manifest lists")
	}
	return c, nil
}

func decodeSnapshot(r *codec.Reader) *savedSnapshot {
	s := &savedSnapshot{meta: raft.SnapshotMeta{Version: raft.SnapshotVersion(r.Uint()), Index: r.Uint(), Term: r.Uint(), ConfigurationIndex: r.Uint()}}
	for range r.Count() {
		server := raft.Server{Suffrage: raft.ServerSuffrage(r.Uint()), ID: raft.ServerID(r.Bytes()), Address: raft.ServerAddress(r.Bytes())}
		s.meta.Configuration.Servers = append(s.meta.Configuration.Servers, server)
	}
	if s.state = r.Rest(); r.Err() != nil {
		return nil
	}
	return s
}
