package metadata

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/warrenmq/warren/cluster/internal/mesh"
	"github.com/warrenmq/warren/cluster/internal/metadatapb"
)

const (
	snapshotAfterEntries = 4096
	snapshotAfterBytes   = 1 << 20
)

// growth measures the log since the last snapshot.
type growth struct {
	entries, bytes atomic.Int64
	snapshotBytes  atomic.Int64
}

// due waits for a log as large as the last snapshot, so that a large topology
// is not written again for every few changes.
func (g *growth) due() bool {
	return g.entries.Load() >= snapshotAfterEntries || g.bytes.Load() >= max(snapshotAfterBytes, g.snapshotBytes.Load())
}

type snapshot struct {
	header   *metadatapb.Snapshot
	sections []func(io.Writer) error
	growth   *growth
}

// Snapshot implements raft.FSM.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.broken {
		return nil, errors.New("the metadata state machine has stopped")
	}
	at := m.position.Load()
	s := &snapshot{growth: &m.growth, header: &metadatapb.Snapshot{
		Version:  formatVersion,
		Applied:  at.applied,
		Term:     at.term,
		Commands: m.commands,
		Members:  memberRecords(at.members),
		Origins:  make(map[uint64]*metadatapb.Origin, len(m.origins)),
		Sections: slices.Sorted(maps.Keys(m.sections)),
	}}
	for _, id := range at.replaced {
		s.header.Replaced = append(s.header.Replaced, uint64(id))
	}
	for node, origin := range m.origins {
		s.header.Origins[node] = proto.CloneOf(origin)
	}
	for _, name := range s.header.Sections {
		s.sections = append(s.sections, m.sections[name].Snapshot())
	}
	m.growth.entries.Store(0)
	m.growth.bytes.Store(0)
	return s, nil
}

func memberOf(m *metadatapb.Member) Member { return Member{mesh.NodeID(m.Node), m.Name, m.Rebuilt} }

func memberRecords(members []Member) []*metadatapb.Member {
	var records []*metadatapb.Member
	for _, m := range members {
		records = append(records, &metadatapb.Member{Node: uint64(m.ID), Name: m.Name, Rebuilt: m.rebuilt})
	}
	return records
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *snapshot) write(w io.Writer) error {
	options := protodelim.MarshalOptions{MarshalOptions: proto.MarshalOptions{Deterministic: true}}
	size, err := options.MarshalTo(w, s.header)
	if err != nil {
		return err
	}
	for _, write := range s.sections {
		var section bytes.Buffer
		if err := write(&section); err != nil {
			return err
		}
		size += section.Len()
		if err := binary.Write(w, binary.BigEndian, int64(section.Len())); err != nil {
			return err
		}
		if _, err := section.WriteTo(w); err != nil {
			return err
		}
	}
	s.growth.snapshotBytes.Store(int64(size))
	return nil
}

func (s *snapshot) Release() {}

// Restore implements raft.FSM.
func (m *machine) Restore(source io.ReadCloser) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.restore(bufio.NewReader(source)); err != nil {
		err = fmt.Errorf("restore the metadata snapshot: %w", err)
		m.broken = true
		m.fail(err)
		return err
	}
	m.changed()
	return nil
}

func (m *machine) restore(r *bufio.Reader) error {
	header := new(metadatapb.Snapshot)
	if err := (protodelim.UnmarshalOptions{MaxSize: 1 << 30}).UnmarshalFrom(r, header); err != nil {
		return err
	}
	if err := checkVersion(header.Version); err != nil || header.Applied <= m.position.Load().applied {
		return err
	}
	for _, name := range header.Sections {
		if err := m.restoreSection(name, r); err != nil {
			return err
		}
	}
	next := &position{applied: header.Applied, term: header.Term}
	for _, member := range header.Members {
		next.members = append(next.members, memberOf(member))
	}
	for _, id := range header.Replaced {
		next.replaced = append(next.replaced, mesh.NodeID(id))
	}
	m.commands = header.Commands
	clear(m.origins)
	maps.Copy(m.origins, header.Origins)
	m.position.Store(next)
	return nil
}

func (m *machine) restoreSection(name string, r io.Reader) error {
	section := m.sections[name]
	if section == nil {
		return errUnknownSection(name)
	}
	var size int64
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	content := io.LimitReader(r, size)
	if err := section.Restore(content); err != nil {
		return fmt.Errorf("section %q: %w", name, err)
	}
	_, err := io.Copy(io.Discard, content)
	return err
}
