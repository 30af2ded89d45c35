package wal

import (
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
)

// state is all about a replica that is not looked up by index. It is small, and
// written whole at every change but an append, so only its latest record matters.
//
// The record's header holds last. Its payload is uvarints and counted strings:
// dropped, integrity, floor, the number of stable keys, each key and value, and then the
// snapshot's description if there is one.
type state struct {
	dropped   bool
	integrity integrity
	// The Raft log is exactly the entries above floor, up to last.
	// floor <= the snapshot's index <= last.
	floor, last uint64
	stable      map[string][]byte
	snapshot    *snapshot
}

func (s *state) snapshotIndex() uint64 {
	if s.snapshot == nil {
		return 0
	}
	return s.snapshot.meta.Index
}

func (s *state) encode() []byte {
	b := codec.AppendUint(codec.AppendBool(nil, s.dropped), uint64(s.integrity), s.floor, uint64(len(s.stable)))
	for _, key := range slices.Sorted(maps.Keys(s.stable)) {
		b = codec.AppendBytes(codec.AppendBytes(b, key), s.stable[key])
	}
	if s.snapshot == nil {
		return b
	}
	meta := &s.snapshot.meta
	b = codec.AppendUint(b, s.snapshot.serial, s.snapshot.chunks, s.snapshot.segment,
		uint64(meta.Version), meta.Index, meta.Term, uint64(meta.Size), meta.ConfigurationIndex)
	for _, server := range meta.Configuration.Servers {
		b = codec.AppendUint(b, uint64(server.Suffrage))
		b = codec.AppendBytes(codec.AppendBytes(b, server.ID), server.Address)
	}
	return b
}

// parseState leaves last and the snapshot's references for the caller to fill in. It refuses any
// value that this build does not know.
func parseState(b []byte) (state, bool) {
	d := codec.NewReader(b)
	upTo := func(last uint64) uint64 {
		v := d.Uint()
		if v > last {
			d.Fail()
		}
		return v
	}
	s := state{dropped: upTo(1) == 1, integrity: integrity(upTo(uint64(broken))), floor: upTo(maxIndex), stable: make(map[string][]byte)}
	for range d.Count() {
		key := d.Text()
		s.stable[key] = d.Bytes()
	}
	if d.Len() == 0 {
		return s, d.Err() == nil
	}
	s.snapshot = &snapshot{serial: d.Uint(), chunks: upTo(1 << chunkBits), segment: d.Uint()}
	s.snapshot.meta = raft.SnapshotMeta{
		Version:            raft.SnapshotVersion(upTo(uint64(raft.SnapshotVersionMax))),
		Index:              upTo(maxIndex),
		Term:               d.Uint(),
		Size:               int64(upTo(maxChunkBytes << chunkBits)),
		ConfigurationIndex: d.Uint(),
	}
	configuration := &s.snapshot.meta.Configuration
	for d.Len() > 0 {
		configuration.Servers = append(configuration.Servers, raft.Server{
			Suffrage: raft.ServerSuffrage(upTo(uint64(raft.Nonvoter))),
			ID:       raft.ServerID(d.Bytes()),
			Address:  raft.ServerAddress(d.Bytes()),
		})
	}
	return s, d.Err() == nil
}
