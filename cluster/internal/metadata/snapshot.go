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

var errStopped = errors.New("the metadata state machine has stopped")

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
		return nil, errStopped
	}
	at := m.position.Load()
	s := &snapshot{growth: &m.growth, header: &metadatapb.Snapshot{
		Version:  formatVersion,
		Applied:  at.applied,
		Term:     at.term,
		Commands: m.commands,
		Sessions: make(map[uint64]*metadatapb.Session, len(m.sessions)),
		Level:    uint32(at.level),
	}}
	for _, member := range at.members {
		s.header.Members = append(s.header.Members, member.record())
	}
	for _, id := range at.replaced {
		s.header.Replaced = append(s.header.Replaced, uint64(id))
	}
	for node, session := range m.sessions {
		s.header.Sessions[node] = proto.CloneOf(session)
	}
	for _, name := range slices.Sorted(maps.Keys(m.sections)) {
		if m.sectionLevels[name] <= at.level {
			s.header.Sections = append(s.header.Sections, name)
			s.sections = append(s.sections, m.sections[name].Snapshot())
		}
	}
	m.growth.entries.Store(0)
	m.growth.bytes.Store(0)
	return s, nil
}

func memberOf(m *metadatapb.Member) Member {
	return Member{ID: mesh.NodeID(m.Node), Name: m.Name, Zone: m.Zone, Level: mesh.LevelOf(m.Level), rebuilt: m.Rebuilt}
}

func (m Member) record() *metadatapb.Member {
	return &metadatapb.Member{Node: uint64(m.ID), Name: m.Name, Zone: m.Zone, Level: uint32(m.Level), Rebuilt: m.rebuilt}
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
	if m.broken {
		return errStopped
	}
	if err := m.restore(bufio.NewReader(source)); err != nil {
		err = fmt.Errorf("restore the metadata snapshot: %w", err)
		m.stop(err)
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
	at, level := m.position.Load(), mesh.LevelOf(header.Level)
	if err := m.checkKnown(header, header.Version, level); err != nil || header.Applied <= at.applied {
		return err
	}
	for _, name := range header.Sections {
		if err := m.restoreSection(name, level, r); err != nil {
			return err
		}
	}
	switch _, err := r.Peek(1); {
	case err == nil:
		return errors.New("there are bytes after the last section")
	case !errors.Is(err, io.EOF):
		return err
	}
	next := &position{applied: header.Applied, term: header.Term, level: at.level}
	if err := m.raiseLevel(next, level); err != nil {
		return err
	}
	for _, member := range header.Members {
		next.members = append(next.members, memberOf(member))
	}
	for _, id := range header.Replaced {
		next.replaced = append(next.replaced, mesh.NodeID(id))
	}
	m.commands = header.Commands
	clear(m.sessions)
	maps.Copy(m.sessions, header.Sessions)
	m.position.Store(next)
	return nil
}

func (m *machine) restoreSection(name string, level mesh.FeatureLevel, r io.Reader) error {
	section, err := m.section(name, level)
	if err != nil {
		return err
	}
	content := &io.LimitedReader{R: r}
	if err := binary.Read(r, binary.BigEndian, &content.N); err != nil {
		return fmt.Errorf("the length of section %q: %w", name, err)
	}
	if err := section.Restore(content); err != nil {
		return fmt.Errorf("section %q: %w", name, err)
	}
	if content.N != 0 {
		return fmt.Errorf("section %q ends %d bytes before its stated length", name, content.N)
	}
	return nil
}
