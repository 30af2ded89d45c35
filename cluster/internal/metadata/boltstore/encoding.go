package boltstore

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// Three kinds of record are stored, each sealed by disk.Seal with a CRC-32C in front and parity behind:
//
//	entry     sequence (8 bytes), index (8), term (8), type (1), data; little-endian
//	state     version, sequence, rebuilt, last index, snapshot index, the stable keys and values; varints
//	snapshot  version, Raft's description of it, the state machine's bytes; varints
//
// raft-boltdb stores an entry's index, term, type and data in its own way. The rest of the sealed record,
// which is the checksum, the sequence and the parity, goes in Log.Extensions. The state's version covers
// the entries too.
const (
	formatVersion = 1

	entryPrefixBytes = disk.ChecksumBytes + 8 // the checksum and the sequence
	entryFieldBytes  = 8 + 8 + 1              // the index, the term and the type
)

func checkVersion(file string, version, known uint64) error {
	if version != known {
		return fmt.Errorf("%s has format version %d: this release reads version %d", file, version, known)
	}
	return nil
}

func appendEntryFields(b []byte, entry *raft.Log) []byte {
	b = binary.LittleEndian.AppendUint64(b, entry.Index)
	b = binary.LittleEndian.AppendUint64(b, entry.Term)
	return append(append(b, byte(entry.Type)), entry.Data...)
}

// sealEntry returns the entry as it is given to raft-boltdb.
func sealEntry(entry *raft.Log, sequence uint64) *raft.Log {
	sealed := disk.Seal(appendEntryFields(binary.LittleEndian.AppendUint64(nil, sequence), entry))
	parity := sealed[entryPrefixBytes+entryFieldBytes+len(entry.Data):]
	return &raft.Log{
		Index: entry.Index, Term: entry.Term, Type: entry.Type, Data: entry.Data,
		Extensions: slices.Concat(sealed[:entryPrefixBytes], parity),
	}
}

// unsealEntry checks what raft-boltdb has returned for an index. The result shares no memory with it.
func unsealEntry(index uint64, stored *raft.Log) (entry *raft.Log, sequence uint64, corrected bool, err error) {
	if len(stored.Extensions) < entryPrefixBytes {
		return nil, 0, false, damaged("entry %d has no checksum", index)
	}
	prefix, parity := stored.Extensions[:entryPrefixBytes], stored.Extensions[entryPrefixBytes:]
	record, corrected, ok := disk.Unseal(append(appendEntryFields(slices.Clone(prefix), stored), parity...))
	if !ok || len(record) != 8+entryFieldBytes+len(stored.Data) {
		return nil, 0, false, damaged("entry %d fails its checksum", index)
	}
	sequence, fields := binary.LittleEndian.Uint64(record), record[8:]
	entry = &raft.Log{
		Index: binary.LittleEndian.Uint64(fields),
		Term:  binary.LittleEndian.Uint64(fields[8:]),
		Type:  raft.LogType(fields[16]),
		Data:  fields[entryFieldBytes:],
	}
	if entry.Index != index {
		return nil, 0, false, damaged("entry %d is in the place of entry %d", entry.Index, index)
	}
	return entry, sequence, corrected, nil
}

// A state is the one value in raft-boltdb's stable store. It holds all of Raft's stable values because
// raft-boltdb cannot list its keys: if each had its own, a vote whose key was damaged would read as never cast.
type state struct {
	sequence, rebuilt uint64
	// The log and the snapshot reach at least this far.
	lastIndex, snapshotIndex uint64
	stable                   map[string][]byte
}

func (c *content) state() state {
	return state{sequence: c.sequence, rebuilt: c.rebuilt, lastIndex: c.last(), snapshotIndex: c.snapshotIndex(), stable: c.stable}
}

func (s state) encode() []byte {
	b := codec.AppendUint(nil, formatVersion, s.sequence, s.rebuilt, s.lastIndex, s.snapshotIndex, uint64(len(s.stable)))
	for _, key := range slices.Sorted(maps.Keys(s.stable)) {
		b = codec.AppendBytes(codec.AppendBytes(b, key), s.stable[key])
	}
	return b
}

func decodeState(record []byte) (state, error) {
	r := codec.NewReader(record)
	if err := checkVersion(databaseFile, r.Uint(), formatVersion); err != nil {
		return state{}, err
	}
	s := state{sequence: r.Uint(), rebuilt: r.Uint(), lastIndex: r.Uint(), snapshotIndex: r.Uint(), stable: readStable(r)}
	if r.Err() != nil || r.Len() > 0 {
		return state{}, fmt.Errorf("%s holds a state record that this release cannot read", databaseFile)
	}
	return s, nil
}

func readStable(r *codec.Reader) map[string][]byte {
	stable := map[string][]byte{}
	for range r.Count() {
		key := r.Text()
		stable[key] = r.Bytes()
	}
	return stable
}

func (s *snapshot) encode() []byte {
	servers := s.meta.Configuration.Servers
	b := codec.AppendUint(nil, formatVersion, uint64(s.meta.Version), s.meta.Index, s.meta.Term, s.meta.ConfigurationIndex, uint64(len(servers)))
	for _, server := range servers {
		b = codec.AppendBytes(codec.AppendBytes(codec.AppendUint(b, uint64(server.Suffrage)), server.ID), server.Address)
	}
	return append(b, s.state...)
}

func decodeSnapshot(record []byte) (*snapshot, error) {
	r := codec.NewReader(record)
	if err := checkVersion(snapshotFile, r.Uint(), formatVersion); err != nil {
		return nil, err
	}
	s := readSnapshot(r)
	if r.Err() != nil {
		return nil, fmt.Errorf("%s holds a record that this release cannot read", snapshotFile)
	}
	return s, nil
}

// readSnapshot reads all that follows the version. A ledger has the same layout.
func readSnapshot(r *codec.Reader) *snapshot {
	s := &snapshot{meta: raft.SnapshotMeta{Version: raft.SnapshotVersion(r.Uint()), Index: r.Uint(), Term: r.Uint(), ConfigurationIndex: r.Uint()}}
	for range r.Count() {
		server := raft.Server{Suffrage: raft.ServerSuffrage(r.Uint()), ID: raft.ServerID(r.Bytes()), Address: raft.ServerAddress(r.Bytes())}
		s.meta.Configuration.Servers = append(s.meta.Configuration.Servers, server)
	}
	s.state = r.Rest()
	return s
}
