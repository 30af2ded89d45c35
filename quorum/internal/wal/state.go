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
// dropped, trust, floor, the number of stable keys, each key and value, and then the
// snapshot's description if there is one.
type state struct {
	dropped bool
	trust   trust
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
	b := codec.AppendUint(codec.AppendBool(nil, s.dropped), uint64(s.trust), s.floor, uint64(len(s.stable)))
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

// parseState leaves last and the snapshot's references for the caller to fill in.
func parseState(b []byte) (state, bool) {
	d := codec.NewReader(b)
	s := state{dropped: d.Bool(), trust: trust(min(d.Uint(), uint64(broken))), floor: d.Uint(), stable: make(map[string][]byte)}
	for range d.Count() {
		key := d.Text()
		s.stable[key] = d.Bytes()
	}
	if d.Len() == 0 {
		return s, d.Err() == nil
	}
	s.snapshot = &snapshot{serial: d.Uint(), chunks: d.Uint(), segment: d.Uint()}
	s.snapshot.meta = raft.SnapshotMeta{
		Version:            raft.SnapshotVersion(d.Uint()),
		Index:              d.Uint(),
		Term:               d.Uint(),
		Size:               int64(d.Uint()),
		ConfigurationIndex: d.Uint(),
	}
	configuration := &s.snapshot.meta.Configuration
	for d.Len() > 0 {
		configuration.Servers = append(configuration.Servers, raft.Server{
			Suffrage: raft.ServerSuffrage(d.Uint()),
			ID:       raft.ServerID(d.Bytes()),
			Address:  raft.ServerAddress(d.Bytes()),
		})
	}
	return s, d.Err() == nil
}
